"""Each fault gets a short error that names its cause, before an image is encoded or a run is begun."""

import subprocess
import sys

import pytest
import torch


@pytest.fixture
def refused(fit, cold_cache, tmp_path):
    def run(*args):
        error = fit(*args).error()
        assert len(error) < 700 and len(error.splitlines()) <= 3
        assert not (cold_cache / "features").exists()
        assert list((tmp_path / "runs").glob("*")) == []
        return error

    return run


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--trainer.max_epoch=3", "no option --trainer.max_epoch. Did you mean --trainer.max_epochs?"),
        ("--model.network.widht=3", "Did you mean --model.network.width?"),
        ("--data.batchsize=3", "Did you mean --data.batch_size?"),
        ("--trainer.max_epochs=many", "trainer.max_epochs"),
        ("--trainer.max_epochs=-1", "trainer.max_epochs"),
        ("--trainer.accelerator=gpuu", "gpuu"),
        ("--trainer.precision=bf16-true", "Choose from ('32-true'"),
        ("--model.network.fusion=product", "'sum', 'sum_tanh', 'gated'"),
        ("--model.network.knowledge.articles=0", "knowledge.articles must be above 0"),
        ("--model.captions=absent.json", "absent.json"),
        ("--model.network.dropout=1.5", "network.dropout must be"),
        ("--model.network.encoder.name=nobody/nothing", "nobody/nothing"),
        ("--model.network.sentence.name=nobody/nothing", "nobody/nothing"),
        ("--model.caption_temperature=-1", "caption_temperature must be at least 0"),
        ("--length.epochs=0", "length.epochs must be above 0"),
        ("--data.batch_size=0", "data.batch_size must be above 0"),
        ("--data.holdout=absent.txt", "absent.txt"),
        ("--checkpoint.monitor=val/acc", "Choose from: val/accuracy"),
        ("--config=conf/data/vqa3.yaml", "no config file conf/data/vqa3.yaml"),
        ("--data=data_modules.coco.CocoDataModule", "coco is not data for the vqa task"),
        ("--model.captioner=absent.ckpt", "no checkpoint file absent.ckpt"),
    ],
)
def test_a_mistyped_option(refused, option, cause):
    assert cause in refused("vqa1", option)


ANNOTATION_FILES = [
    ("flickr8k", "flickr8k/Flickr8k.token.txt"),
    ("flickr8k", "flickr8k/Flickr_8k.testImages.txt"),
    ("coco", "coco/annotations/captions_val2014.json"),
    ("vqa1", "vqa1/OpenEnded_mscoco_val2014_questions.json"),
    ("vqa1", "vqa1/mscoco_train2014_annotations.json"),
]


@pytest.mark.parametrize("content", [None, b"", b"{}", b'{"images": [1], "annotations": [1], "questions": [1', b"\xff"])
@pytest.mark.parametrize(("dataset", "name"), ANNOTATION_FILES)
def test_a_missing_or_malformed_annotation_file(refused, own_root, dataset, name, content):
    (own_root / name).unlink()
    if content is not None:
        (own_root / name).write_bytes(content)
    assert str(own_root / name) in refused(dataset, f"--data.root={own_root}")


def test_annotations_of_another_split(refused, own_root):
    (own_root / "vqa1/mscoco_val2014_annotations.json").write_bytes(
        (own_root / "vqa1/mscoco_train2014_annotations.json").read_bytes()
    )
    assert "doesn't answer question_id 900009600" in refused("vqa1", f"--data.root={own_root}")


@pytest.mark.parametrize(
    ("dataset", "name"),
    [
        ("flickr8k", "flickr8k/Flicker8k_Dataset/9000119_5ce2e.jpg"),
        ("coco", "coco/train2014/COCO_train2014_000009000095.jpg"),
        ("vqa1", "coco/val2014/COCO_val2014_000009000112.jpg"),
    ],
)
def test_a_missing_image(refused, own_root, dataset, name):
    (own_root / name).unlink()
    assert str(own_root / name) in refused(dataset, f"--data.root={own_root}")


def test_the_wrong_kind_of_checkpoint(captioner, vqa, refused, cli, photos):
    assert "holds a VQA model, but a captioner is needed" in refused("vqa1", f"--model.captioner={vqa}")
    assert "holds a VQA model, but a captioner is needed" in refused("coco", f"--ckpt_path={vqa}")
    assert "holds a captioner, but a VQA model is needed" in refused("vqa1", f"--ckpt_path={captioner}")
    assert "answers no questions" in cli("ask", captioner, photos[0], "Why?").error()


def test_files_that_are_no_checkpoint_of_ours(vqa, refused, cli, photos, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes(vqa.read_bytes()[:5000])
    torch.save({"state_dict": {}}, tmp_path / "foreign.ckpt")
    for path in (tmp_path / "cut.ckpt", tmp_path / "foreign.ckpt", photos[0]):
        assert str(path) in refused("vqa1", f"--ckpt_path={path}")
        assert str(path) in cli("caption", path, photos[0]).error()


def test_a_missing_photo_at_inference(cli, vqa, photos, tmp_path):
    assert "absent.jpg" in cli("caption", vqa, "absent.jpg").error()
    assert "absent.jpg" in cli("ask", vqa, "absent.jpg", "Why?").error()
    assert "has no images" in cli("caption", vqa, tmp_path).error()


def test_score_does_not_import_torch(root, tmp_path):
    (tmp_path / "results.json").write_text('[{"question_id": 900009600, "answer": "2"}]')
    args = ["score", "vqa", str(tmp_path / "results.json"), str(root / "vqa1/mscoco_val2014_annotations.json")]
    code = f"import sys, lightning_app.main as m; sys.exit(m.main({[*args, '--subset']}) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("args", [["--help"], ["fit", "--config", "vqa/default", "-h"], ["aks"], ["ask"]])
def test_help_and_a_mistyped_command_do_not_import_torch(args):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "lightning_app", *args], capture_output=True)
    assert b"usage: vqa-enrich" in done.stdout + done.stderr and b" torch\n" not in done.stderr
