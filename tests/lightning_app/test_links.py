"""What becomes of runs/vqa.ckpt and runs/captioner.ckpt, and of a run that diverges."""

import json
import shutil
from pathlib import Path

import pytest

from vqa_enrich.checkpoints.checkpoint import Checkpoint

BLIND = ["--model.network.use_caption=false", "--trainer.max_epochs=4"]
HOPELESS = "--model.optimization.learning_rate=1e-9"


@pytest.fixture
def link(tmp_path):
    return tmp_path / "runs/vqa.ckpt"


def test_the_link_follows_a_run_unless_it_is_worse_on_the_same_data(fit, link):
    def follows(*args, saying):
        run = fit(*args, *BLIND)
        assert saying in run.ok().err.splitlines()[-1]
        return run.run_folder() in link.resolve().parents

    link.parent.mkdir()
    link.write_text("mine")
    assert follows("vqa1", HOPELESS, saying="now points at this run")
    assert [path.read_text() for path in link.parent.glob("*-replaced-*/*")] == ["mine"]
    assert follows("vqa1", saying="on the same data")
    assert follows("vqa1", saying="on the same data")  # a tie
    assert not follows("vqa1", HOPELESS, saying="since this run is worse: accuracy")
    assert follows("vqa1", "--trainer.limit_val_batches=2", saying="they share no score")
    assert not follows("vqa1", "--trainer.limit_val_batches=2", HOPELESS, saying="since this run is worse")
    assert not follows("vqa1", "--run.link=null", saying="No link follows")
    assert follows("vqa1", HOPELESS, "--data.train_on_val=true", saying="they share no score")


@pytest.mark.parametrize("limit", ["max_steps=1", "limit_train_batches=2", "max_time=00:00:00:00"])
@pytest.mark.parametrize("epochs", ["null", 4])
def test_a_run_that_was_cut_short_leaves_it_alone_on_any_data(fit, vqa, own, link, limit, epochs):
    link.parent.mkdir()
    link.symlink_to(vqa.resolve())
    options = [*BLIND, f"--trainer.max_epochs={epochs}", "--length.usual_steps=1", f"--trainer.{limit}"]
    run = fit(own / "questions.csv", "--data.val_share=0.2", *options)
    assert link.resolve() == vqa.resolve() and "since this run was cut short" in run.ok().err


def test_a_finished_run_that_goes_on_and_gets_worse_leaves_the_linked_model_as_it_was(cli, fit, own, link):
    folder = fit(own / "questions.csv", *BLIND, "--data.val_share=0.3").run_folder()
    before = link.read_bytes()
    run = cli("fit", "--resume", folder, "--trainer.max_epochs=6", "--model.optimization.learning_rate=9")
    assert "this run is worse" in run.ok().err
    assert link.read_bytes() == before != (folder / "checkpoints/best.ckpt").read_bytes()


def test_a_model_of_the_first_release_is_compared_too(cli, link, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "released/format_1", link.parent))
    options = ["--model.network.encoder.name=tiny/siglip", "--model.network.sentence.name=null", *BLIND, HOPELESS]
    run = cli("fit", "--config", "vqa/default", "--data.download=false", "--trainer.default_root_dir=.", *options)
    assert "against 28.57 on the same data" in run.ok().err and not link.is_symlink()


def spoiling(step, what):
    return "--trainer.callbacks=" + json.dumps(
        {"class_path": "tests.processes.NaNAt", "init_args": {"step": step, "what": what}}
    )


@pytest.mark.parametrize(("dataset", "step"), [("vqa1", 14), ("vqa1", 23), ("coco", 22)])
@pytest.mark.parametrize("what", ["loss", "gradient"])
@pytest.mark.parametrize("saving", [[], ["--last.every_seconds=0"]])
def test_a_run_that_diverges_fails_and_stores_none_of_it(fit, tmp_path, dataset, step, what, saving):
    own = "--model.self_critical.share=0.2" if dataset == "coco" else BLIND[0]
    assert "Training diverged" in fit(dataset, own, "--trainer.max_epochs=2", spoiling(step, what), *saving).error()
    stored = list(tmp_path.glob("runs/*/checkpoints/*"))
    assert stored and all(map(Checkpoint.read, stored)) and not list(tmp_path.glob("runs/*.ckpt"))


def test_all_ranks_stop_when_one_diverges(on_ranks, fit_args, tmp_path):
    for outcome in on_ranks(2, *fit_args("coco", tmp_path, spoiling(2, "loss"))):
        assert "Training diverged" in outcome.error()


def test_where_links_are_refused_the_model_is_copied(fit, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    run = fit("coco")
    assert (tmp_path / "runs/captioner.ckpt").read_bytes() == (run.run_folder() / "checkpoints/best.ckpt").read_bytes()
    assert "Running on 1 x CPU, at precision 32-true" in run.err
