import json

import pytest

from lightning_app.recipes import data_config
from vqa_enrich.checkpoint import Checkpoint


@pytest.fixture
def holdout(tmp_path):
    """Three images of the official train split and one of val."""
    (tmp_path / "ids.txt").write_text("9000001\n9000002\n9000003\n9000100\n")
    return f"--data.holdout={tmp_path / 'ids.txt'}"


def test_a_captioner_that_saw_the_evaluation_images_is_refused(fit, captioner, holdout, cold_cache):
    error = fit("vqa1", f"--model.captioner={captioner}", holdout).error()
    assert "captioner was trained on 3 of the 4 val images" in error and "same HOLDOUT" in error
    assert not (cold_cache / "features").exists()


def test_the_same_holdout_is_accepted(fit, holdout):
    fit("coco", holdout).ok()
    assert "accuracy" in fit("vqa1", holdout).scores()["val"]


def test_an_image_is_known_by_its_id_after_it_is_saved_again(fit, captioner, holdout, own_root):
    for path in (own_root / "coco/train2014").iterdir():
        path.write_bytes(path.read_bytes() + b"\0")
    assert "3 of the 4" in fit("vqa1", f"--model.captioner={captioner}", holdout, f"--data.root={own_root}").error()


def test_an_image_is_known_by_its_content_under_another_data_sets_name(fit, holdout):
    fit("flickr8k").ok()  # the same scenes
    assert "3 of the 4" in fit("vqa1", holdout).error()


def test_no_model_is_scored_on_its_own_training_images(evaluate, captioner, vqa, holdout):
    assert "model was trained on 3 of the 4" in evaluate("validate", vqa, holdout).error()
    assert "3 of the 4" in evaluate("validate", captioner, "--config", data_config("coco"), holdout).error()


def test_a_leaking_captioner_cannot_be_swapped_in_later(fit, evaluate, vqa, holdout, tmp_path):
    fit("coco", holdout).ok()
    error = evaluate("validate", vqa, f"--model.captioner={tmp_path / 'runs/captioner.ckpt'}").error()
    assert "captioner was trained on 16 of the 17" in error


def test_a_resumed_model_remembers_all_its_training_images(fit, tmp_path):
    (tmp_path / "ids.txt").write_text("9000100\n")
    link = tmp_path / "runs/captioner.ckpt"
    fit("coco").ok()
    fit("coco", f"--ckpt_path={link}", f"--data.holdout={tmp_path / 'ids.txt'}", "--trainer.max_epochs=2").ok()
    images = [[f"coco:{9_000_000 + number}"] for number in range(113)]
    assert Checkpoint.read(link).manifest.trained_on.count_among(images) == 112


def test_vocabularies_come_from_the_training_split(fit, captioner, own_root, tmp_path):
    for name in ("OpenEnded_mscoco_val2014_questions.json", "mscoco_val2014_annotations.json"):
        path = own_root / "vqa1" / name
        path.write_text(path.read_text().replace("red", "crimson"))
    fit("vqa1", f"--model.captioner={captioner}", f"--data.root={own_root}").ok()
    vocabularies = json.dumps(Checkpoint.read(tmp_path / "runs/vqa.ckpt").manifest.vocabularies)
    assert "red" in vocabularies and "crimson" not in vocabularies
