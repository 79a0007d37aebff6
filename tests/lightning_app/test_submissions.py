import json
import zipfile
from pathlib import Path

import pytest

from lightning_app.recipes import data_config


def folder_of(outcome):
    return Path(outcome.ok().out.strip()).parent


@pytest.mark.parametrize(("subset", "questions"), [("test", None), ("test-dev", 5)])
def test_the_vqa_zip_holds_exactly_the_subsets_ids(evaluate, own_root, vqa, subset, questions):
    asked = json.loads((own_root / "vqa1/OpenEnded_mscoco_test2015_questions.json").read_text())["questions"]
    (own_root / "vqa1/OpenEnded_mscoco_test-dev2015_questions.json").write_text(json.dumps({"questions": asked[:5]}))
    outcome = evaluate("predict", vqa, f"--data.root={own_root}", f"--data.test_subset={subset}")
    assert str(folder_of(outcome) / "results.zip") in outcome.err
    with zipfile.ZipFile(folder_of(outcome) / "results.zip") as archive:
        assert archive.namelist() == [f"vqa_OpenEnded_mscoco_{subset}2015_vqaenrich_results.json"]
        rows = json.loads(archive.read(archive.namelist()[0]))
    assert [row["question_id"] for row in rows] == [row["question_id"] for row in asked[:questions]]
    assert all(list(row) == ["question_id", "answer"] and isinstance(row["answer"], str) for row in rows)


@pytest.mark.parametrize(("split", "images"), [("val", 17), ("test", 7)])
def test_cocos_two_files_have_the_servers_names(evaluate, captioner, split, images):
    folder = folder_of(evaluate("predict", captioner, "-c", data_config("coco"), f"--data.predict_split={split}"))
    rows = json.loads((folder / f"captions_{split}2014_vqaenrich_results.json").read_text())
    assert [list(row) for row in rows] == [["image_id", "caption"]] * images


def test_a_part_of_a_split_is_no_submission(evaluate, vqa):
    folder = folder_of(evaluate("predict", vqa, "--data.batch_size=2", "--trainer.limit_predict_batches=1"))
    assert len({row["question_id"] // 100 for row in json.loads((folder / "results.json").read_text())}) == 2
    assert not (folder / "results.zip").exists()


def test_a_damaged_photo_is_skipped_by_name_and_keeps_its_ids(evaluate, own_root, vqa, monkeypatch):
    photo = min((own_root / "coco/test2015").iterdir())
    photo.write_bytes(photo.read_bytes()[:900])
    assert photo.name in evaluate("predict", vqa, f"--data.root={own_root}").error()  # one of seven is no few
    monkeypatch.setattr("data_modules.base._DAMAGED_SHARE", 0.2)
    outcome = evaluate("predict", vqa, f"--data.root={own_root}")
    asked = json.loads((own_root / "vqa1/OpenEnded_mscoco_test2015_questions.json").read_text())["questions"]
    answers = {
        row["question_id"]: row["answer"] for row in json.loads((folder_of(outcome) / "results.json").read_text())
    }
    assert [not answers[row["question_id"]] for row in asked] == [str(row["image_id"]) in photo.name for row in asked]
    assert photo.name in outcome.err and (folder_of(outcome) / "results.zip").exists()


def test_a_vqa_v2_file_that_its_server_would_refuse_is_not_written(evaluate, vqa):
    assert "every test question" in evaluate("predict", vqa, "--dataset=vqa2", "--data.test_subset=test-dev").error()
