"""Files that commit 8e71381 stored keep opening, answering alike and resuming. `write.py` says how they were made."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

import vqa_enrich
from vqa_enrich.digests import digest
from vqa_enrich.programs.pipeline import pipeline_folder
from vqa_enrich.programs.rules import FIRST_RULES

STORED = Path(__file__).with_name("format_1")
OUTPUTS, SCORES = (json.loads((STORED / f"{name}.json").read_bytes()) for name in ("outputs", "scores"))


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    shutil.copytree(pipeline_folder(), "export/spacy", copy_function=lambda file, link: Path(link).symlink_to(file))


def assert_gives(path, outputs, tolerance=2e-3):
    model = vqa_enrich.load(path, "cpu", index="index")
    for stored in outputs:
        if "question" not in stored:
            assert model.caption(stored["image"]) == stored["caption"]
            continue
        answer = model.ask(stored["image"], stored["question"])
        for field in ("answer", "layout", "caption", "articles"):
            assert getattr(answer, field) == stored[field]
        assert [other.answer for other in answer.alternatives] == [text for text, _ in stored["alternatives"]]
        if tolerance:
            confidences = [stored["confidence"], *(confidence for _, confidence in stored["alternatives"])]
            given = [answer.confidence, *(other.confidence for other in answer.alternatives)]
            assert given == pytest.approx(confidences, abs=tolerance)


@pytest.mark.parametrize("name", [*SCORES, "export"])
def test_a_stored_model_gives_its_stored_outputs(name):
    assert_gives(name, OUTPUTS[name])


@pytest.mark.parametrize("name", ["vqa.ckpt", "export", "vqa_of_other_scripts.ckpt"])
def test_its_new_export_gives_them_too(cli, name):
    cli("export", name, "again").ok()
    assert_gives("again", OUTPUTS[name])


@pytest.mark.parametrize(
    ("name", "dataset", "score"),
    [
        ("captioner.ckpt", "coco", "cider"),
        ("vqa.ckpt", "vqa1", "accuracy"),
        ("nmn_caption.ckpt", "vqa1", "accuracy"),
        ("vqa_of_other_scripts.ckpt", "other_questions.csv", "accuracy"),
    ],
)
def test_it_validates_to_its_stored_score(cli, name, dataset, score):
    cli("validate", "--ckpt_path", name, "--dataset", dataset, "--data.download=false", "--run.name=v").ok()
    assert json.loads(Path("runs/v/scores.json").read_text())["val"][score] == pytest.approx(SCORES[name][score])


@pytest.mark.parametrize("name", ["stopped_captioner", "stopped_vqa"])
def test_a_stopped_run_resumes_to_the_model_that_it_would_have_been(cli, name):
    assert cli("fit", "--resume", name).run_folder().name == name
    assert_gives(f"{name}/checkpoints/last.ckpt", OUTPUTS[name], tolerance=None)  # temperatures are set anew


@pytest.mark.parametrize("name", ["vqa.ckpt", "export"])
def test_a_new_run_starts_from_it(cli, name):
    Path("new.csv").write_text(Path("questions.csv").read_text().replace("red", "crimson"))
    cli("fit", "--start_from", name, "--dataset", "new.csv", "--data.train_on_val=true", "--trainer.max_epochs=1").ok()
    stored = OUTPUTS[name][0]
    assert vqa_enrich.load("runs/vqa.ckpt").ask(stored["image"], stored["question"]).caption == stored["caption"]


def test_the_stored_index_is_searched(cli):
    assert cli("articles", "index", "Is the circle red?").ok().out == "Circle\n"


def test_the_rules_that_it_parses_by_are_as_they_were():
    assert digest([msgspec.json.encode(FIRST_RULES)]) == "49ccdd5f462dd3d4947122eb52d01f04"


def test_it_names_no_data_and_starts_no_download(cli):
    assert "of vqa1: 3 images" in cli("validate", "--ckpt_path", "vqa.ckpt").ok().err
    assert "Downloading is switched off" in cli("validate", "--ckpt_path", "captioner.ckpt").error()
