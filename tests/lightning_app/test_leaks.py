import json

import pytest
from PIL import Image

from data_modules.synthetic.files import write_scenes
from lightning_app.recipes import data_config
from tests.own_files import write_table
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.provenance import Identity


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
    assert "the val split of vqa1: 4 images" in fit("vqa1", holdout).ok().err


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
    images = [Identity("", f"coco:{9_000_000 + number}", None) for number in range(113)]
    assert sum(Checkpoint.read(link).manifest.trained_on.among(images)) == 112


def test_vocabularies_come_from_the_training_split(fit, captioner, own_root, tmp_path):
    for name in ("OpenEnded_mscoco_val2014_questions.json", "mscoco_val2014_annotations.json"):
        path = own_root / "vqa1" / name
        path.write_text(path.read_text().replace("red", "crimson"))
    fit("vqa1", f"--model.captioner={captioner}", f"--data.root={own_root}").ok()
    vocabularies = json.dumps(Checkpoint.read(tmp_path / "runs/vqa.ckpt").manifest.vocabularies)
    assert "red" in vocabularies and "crimson" not in vocabularies


def test_resized_and_renamed_copies_are_a_leak_to_the_model_and_the_captioner(
    fit, evaluate, root, captioner, vqa, tmp_path
):
    rows = []
    for number, path in enumerate(sorted((root / "coco/train2014").iterdir())[:5]):
        Image.open(path).resize((200, 150)).save(tmp_path / f"{number}.webp")
        rows.append([f"{number}.webp", "Why?", "no", "train" if number else "val"])
    table = write_table(tmp_path / "t.csv", ["image", "question", "answer", "split"], rows)
    assert (
        "captioner was trained on 1 of the 1 val images or on copies"
        in fit(table, f"--model.captioner={captioner}").error()
    )
    error = evaluate("test", vqa, "--dataset", table).error()
    assert "model was trained on 5 of the 5 test images or on copies" in error and "0.webp" in error
    evaluate("test", vqa, "--dataset", table, "--data.match_looks=false").ok()


def test_one_likeness_among_many_photos_is_left_out_of_the_score(evaluate, captioner, root, tmp_path):
    write_scenes(tmp_path / "data", ["coco"], {"train": 96, "val": 120})
    trained, scored = (min((tmp_path / "data/coco" / name).iterdir()) for name in ("train2014", "val2014"))
    Image.open(trained).resize((99, 99)).save(scored)
    run = evaluate("validate", captioner, "--dataset=coco", f"--data.root={tmp_path / 'data'}").ok()
    assert f"trained on: {scored}" in run.err and run.out.splitlines()[1].endswith(" 119")
