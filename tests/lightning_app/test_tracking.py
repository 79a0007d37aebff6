"""W&B's real client, offline."""

import json
from pathlib import Path

import pytest
from PIL import Image

from tests.processes import SIGNAL_AT
from tests.wandb_logs import offline_runs


def test_by_default_wandb_is_not_touched(captioner_run):
    assert not list(captioner_run.run_folder().glob("wandb*")) and "wandb" not in captioner_run.err


@pytest.mark.parametrize(("dataset", "column", "score"), [("coco", "caption", "cider"), ("vqa1", "answer", "accuracy")])
def test_two_ranks_log_one_run_with_a_table_of_photos(
    cli, on_ranks, fit_args, captioner, tmp_path, dataset, column, score
):
    own = [f"--model.captioner={captioner}"] if dataset == "vqa1" else []
    outcome, _ = on_ranks(2, *fit_args(dataset, tmp_path, "--run.wandb=true", "--trainer.log_every_n_steps=2", *own))
    folder = outcome.run_folder()
    (run,) = offline_runs(folder)
    assert run.logged(f"val/{score}")[-1] == pytest.approx(outcome.scores()["val"][score])
    assert len(run.logged("train/loss")) == 3 and run.exit_code == 0

    (file,) = folder.glob("wandb/offline-run-*/files/media/table/val/samples*")
    table = json.loads(file.read_text())
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    given = ["-c", folder / "config.yaml", "--ckpt_path", folder / "checkpoints/best.ckpt", "--run.wandb=false"]
    with Path(cli("predict", *given, "--data.predict_split=val").ok().out.strip()).open() as results:
        assert [row[column] for row in rows[:8]] == [row[column] for row in json.load(results)][:8]
    photos = [
        Image.open(path).size
        for path in (tmp_path / "wandb-home").rglob("staging/*")
        if b"PNG" in path.read_bytes()[:4]
    ]
    assert len(photos) > 3 and set(photos) == {(224, 224)}


def test_a_resumed_run_keeps_its_id(start, fit_args, tmp_path):
    args = fit_args("coco", tmp_path, "--run.wandb=true", "--run.name=run", SIGNAL_AT)
    assert start(*args, env={"STOP_AT": "3 SIGTERM"}).outcome().status == 143
    start("fit", "--resume", tmp_path / "run").outcome().ok()
    first, second = offline_runs(tmp_path / "run")
    assert first.id == second.id and (first.exit_code, second.exit_code) == (1, 0)


def test_without_a_login_the_run_says_what_to_do(start, fit_args, tmp_path):
    nowhere = {"WANDB_MODE": "online", "WANDB_BASE_URL": "http://127.0.0.1:9", "NETRC": str(tmp_path / "absent")}
    refused = start(*fit_args("coco", tmp_path, "--run.wandb=true"), env=nowhere | {"WANDB_API_KEY": ""}).outcome()
    assert "wandb login" in refused.error() and "WANDB_MODE=offline" in refused.error()
