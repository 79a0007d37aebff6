"""A run that is stopped in any way goes on to the weights of one that never was."""

import random
import re
import shutil
import signal
import time
from functools import partial

import pytest
import torch
import yaml

from data_modules.cache.table import Table
from data_modules.coco import CocoDataModule
from data_modules.synthetic.files import write_scenes
from lightning_app.commands.training import train
from lightning_app.runs import folders as runs
from tests.processes import SIGNAL_AT, limit_file_size, logged, note_images_read, places, same_weights, weights_in
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.photos import Features
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.settings import EncoderSettings

# 12 steps an epoch. The captioner's second stage begins at step 27.
THREE_EPOCHS = ["--trainer.max_epochs=3", "--trainer.log_every_n_steps=1", SIGNAL_AT]


@pytest.fixture
def command(fit_args, captioner, tmp_path):
    def args(dataset, name, *overrides):
        own = "--model.self_critical.share=0.25" if dataset == "coco" else f"--model.captioner={captioner}"
        return fit_args(dataset, tmp_path, f"--run.name={name}", own, *THREE_EPOCHS, *overrides)

    return args


def assert_same_run(first, second):
    for name in ("last", "best"):
        assert same_weights(weights_in(first, name), weights_in(second, name))
    assert (first / "scores.json").read_text() == (second / "scores.json").read_text()
    losses = logged(first, "train/loss"), logged(second, "train/loss")
    assert losses[1].items() <= losses[0].items() and len(losses[1]) >= len(losses[0]) - 2  # a stop's own step
    assert sorted(path.name for path in (second / "checkpoints").glob("[!.]*")) == ["best.ckpt", "last.ckpt"]


@pytest.mark.parametrize(
    ("dataset", "stops", "options"),
    [
        ("coco", ["5 SIGTERM", "30 SIGINT"], []),
        ("coco", ["11 SIGTERM", "27 SIGKILL"], ["--last.every_seconds=0"]),
        ("coco", ["3 SIGKILL", "16 SIGINT"], ["--data.workers=1"]),
        ("vqa1", ["17 SIGTERM"], []),
        ("vqa1", ["5 SIGTERM"], ["--trainer.accumulate_grad_batches=5"]),
        ("vqa1", ["11 SIGTERM", "14 SIGTERM"], ["--trainer.max_epochs=null", "--trainer.max_steps=30"]),
        (
            "vqa1",
            ["1 SIGTERM", "3 SIGINT"],
            ["--trainer.max_steps=6", "--trainer.max_epochs=6", "--data.batch_size=96"],
        ),
        ("vqa1", ["4 SIGTERM", "7 SIGTERM"], ["--trainer.limit_train_batches=5"]),
        ("vqa1", ["3 SIGTERM", "17 SIGTERM"], ["--trainer.val_check_interval=4"]),
    ],
)
def test_a_stopped_run_ends_as_an_unbroken_one(cli, start, command, tmp_path, dataset, stops, options):
    unbroken, folder = cli(*command(dataset, "unbroken", *options)).run_folder(), tmp_path / "broken"
    args = command(dataset, "broken", *options)
    for stop in stops:
        number, stopped = signal.Signals[stop.split()[1]], start(*args, env={"STOP_AT": stop}).outcome()
        if number == signal.SIGKILL:
            assert stopped.status == -number
        else:
            assert stopped.status == 128 + number and stopped.err.endswith(f"fit --resume {folder}\n")
        args = ["fit", "--resume", folder]
    assert cli(*args).run_folder() == folder
    assert_same_run(unbroken, folder)
    assert (folder / "config.yaml").read_text() == (unbroken / "config.yaml").read_text().replace("unbroken", "broken")


def test_a_signal_to_one_rank_stops_both_and_they_go_on(start, on_ranks, command, tmp_path):
    unbroken = on_ranks(2, *command("coco", "unbroken"))[0].run_folder()
    first, second = places(2)
    ranks = [start(*command("coco", "broken"), env=env) for env in (first, second | {"STOP_AT": "8 SIGTERM"})]
    assert [rank.outcome().status for rank in ranks] == [143, 0]
    assert_same_run(unbroken, on_ranks(2, "fit", "--resume", tmp_path / "broken")[0].run_folder())


def test_predict_heeds_a_sigterm_and_writes_no_part_of_its_results(start, vqa, tmp_path):
    options = [f"--ckpt_path={vqa}", f"--trainer.default_root_dir={tmp_path}", "--trainer.accelerator=cpu", SIGNAL_AT]
    stopped = start("predict", *options, env={"STOP_AT": "0 SIGTERM"}).outcome()
    assert stopped.status == 143 and "no results written" in stopped.err and not list(tmp_path.rglob("results.*"))


def test_a_run_that_ran_out_of_time_goes_on_in_its_epoch(cli, command):
    unbroken = cli(*command("coco", "unbroken")).run_folder()
    folder = cli(*command("coco", "broken", "--trainer.max_time=00:00:00:00")).run_folder()
    assert len(logged(folder, "train/loss")) < 36
    cli("fit", "--resume", folder, "--trainer.max_time=null").ok()
    assert same_weights(weights_in(unbroken), weights_in(folder))


def test_overrides_win_and_are_kept(cli, start, command, tmp_path):
    folder = tmp_path / "run"
    start(*command("coco", "run", "--model.self_critical.share=0"), env={"STOP_AT": "15 SIGTERM"}).outcome()
    before = (folder / "config.yaml").read_text()
    settings = ["learning_rate=0.0003", "weight_decay=0", "schedule=constant", "grounding_rate=1"]
    overrides = [f"--model.optimization.{setting}" for setting in settings]
    overrides += ["--data.batch_size=16", "--trainer.max_epochs=4", "--early_stopping.patience=77"]
    run = train(["fit", "--resume", str(folder), *overrides, "--model.network.decoder.dropout=0.3"])
    assert {(group["lr"], group["weight_decay"]) for group in run.trainer.optimizers[0].param_groups} == {(0.0003, 0)}
    assert (run.trainer.early_stopping_callback.patience, run.model.network.decoder.dropout.p) == (77, 0.3)
    # 16 steps of 8 images, and then the other 64 images of that epoch and two more epochs in steps of 16.
    moments = torch.load(folder / "checkpoints/last.ckpt")["optimizer_states"][0]["state"]
    assert moments[0]["step"] == 16 + 4 + 2 * 6
    assert (folder / "config-1.yaml").read_text() == before
    assert yaml.safe_load((folder / "config.yaml").read_text())["data"]["init_args"]["batch_size"] == 16
    assert "can't run with 32" in cli("fit", "--resume", folder, "--model.network.decoder.width=32").error()


@pytest.mark.parametrize(
    ("stop", "size", "steps"), [(15, 4, 16 + 16 + 24), (11, 16, 12 + 12), (11, 4, 12 + 48), (22, 48, 26)]
)
def test_another_batch_size_trains_on_each_image_once_an_epoch(cli, start, command, tmp_path, stop, size, steps):
    start(*command("vqa1", "run"), env={"STOP_AT": f"{stop} SIGTERM"}).outcome()
    resumed = cli("fit", "--resume", tmp_path / "run", f"--data.batch_size={size}")
    last = torch.load(resumed.run_folder() / "checkpoints/last.ckpt")
    assert last["global_step"] == steps and "cut short" not in resumed.err
    assert len(logged(tmp_path / "run", "val/accuracy")) == 3 + 1  # each epoch's, and the chosen model's
    assert max(group["lr"] for group in last["optimizer_states"][0]["param_groups"]) < 1e-9


def test_a_moved_run_keeps_its_best_epoch_and_needs_no_captioner_file(cli, command, captioner, tmp_path):
    own = shutil.copy(captioner, tmp_path / "own.ckpt")
    first = cli(*command("vqa1", "first", f"--model.captioner={own}", "--trainer.max_epochs=5"))
    scores, best = first.scores(), weights_in(first.run_folder(), "best")
    own.unlink()
    moved = first.run_folder().rename(tmp_path / "moved")
    ruinous = ["--trainer.max_epochs=6", "--model.optimization.learning_rate=9"]
    assert cli("fit", "--resume", moved, *ruinous).scores() == scores
    assert same_weights(weights_in(moved, "best"), best) and not same_weights(weights_in(moved), best)


@pytest.mark.parametrize("options", [[], ["--early_stopping.min_delta=1000", "--early_stopping.patience=1"]])
def test_the_same_command_starts_a_run_and_leaves_it_alone_once_finished(cli, command, tmp_path, options):
    args = command("coco", "null", "--resume", tmp_path / "job", *options)
    first = cli(*args)
    weights, metrics = weights_in(first.run_folder()), (tmp_path / "job/metrics.csv").read_text()
    again = cli(*args)
    assert again.out == first.out and "Epoch" not in again.err
    assert same_weights(weights_in(tmp_path / "job"), weights)
    assert len((tmp_path / "job/metrics.csv").read_text().splitlines()) == len(metrics.splitlines())


def test_folders_that_cannot_be_resumed(cli, command, tmp_path, monkeypatch):
    assert "absent is no run's folder" in cli("fit", "--resume", tmp_path / "absent").error()
    (tmp_path / "notes.txt").write_text("mine")
    assert "is no run's folder" in cli(*command("coco", "null", "--resume", tmp_path)).error()
    folder = cli(*command("coco", "run", "--trainer.max_epochs=1")).run_folder()
    monkeypatch.setattr(runs, "_SECONDS_TO_DIE", 0)
    with runs.locked_folder(folder):
        assert "Another process is working in" in cli("fit", "--resume", folder).error()


def test_twenty_kills_lose_no_finished_work(cli, start, fit_args, encoder, cold_cache, tmp_path, monkeypatch):
    write_scenes(tmp_path / "data", ["coco"], {"train": 400, "val": 8})
    folder, log, rng = tmp_path / "run", tmp_path / "read.log", random.Random(0)
    options = [f"--data.root={tmp_path / 'data'}", "--last.every_seconds=0", "--model.self_critical.share=0"]
    args = fit_args("coco", tmp_path, *options, "--trainer.max_epochs=2", f"--resume={folder}")
    frozen = FrozenEncoder(EncoderSettings(str(encoder), grid=4), torch.device("cpu"))
    train = CocoDataModule(root=tmp_path / "data").split("train")
    table, last = Table("features", frozen.identity), folder / "checkpoints/last.ckpt"

    def stored():
        return sum(path.stat().st_size for path in table.folder.glob("*.index"))

    for _ in range(10):
        table.refresh()
        missing, size = set(table.missing(train.digests)), stored()
        log.write_text("")
        process = start(*args, prelude=partial(note_images_read, log, 0.02))
        process.wait_until(lambda size=size: stored() > size)
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        read = {line.partition(" ")[2] for line in log.read_text().splitlines()}
        finished = {str(path) for path, key in zip(train.paths, train.digests, strict=True) if key not in missing}
        assert len(read) >= 8 and read & finished <= {str(train.paths[0])}  # it tells the size of the features
    assert not last.exists()

    step, cut_short, unfinished = 0, 0, last.with_name(".last.ckpt.unfinished")
    for _ in range(10):
        before = last.stat().st_mtime_ns if step else 0
        process = start(*args)
        process.wait_until(lambda before=before: last.exists() and last.stat().st_mtime_ns > before)
        process.wait_until(unfinished.exists)
        time.sleep(rng.choice([0, rng.uniform(0, 0.02)]))
        process.kill()
        cut_short += unfinished.exists()
        Checkpoint.read(last)
        earlier, step = step, torch.load(last)["global_step"]
        assert step > earlier
    assert cut_short

    cli(*args).ok()
    table.refresh()
    features = Features(table.arrays(train.digests), 400, frozen.rows).read(range(400))
    torch.testing.assert_close(features, torch.cat(list(frozen.encode(train.paths))), atol=0.05, rtol=0.02)
    assert same_weights(weights_in(cli(*args[:-1]).run_folder()), weights_in(folder))


def test_a_full_disk_stops_a_fill_and_a_save_and_spoils_neither(cli, start, command, cold_cache, tmp_path):
    args, folder = command("coco", "run"), tmp_path / "run"
    error = start(*args, prelude=partial(limit_file_size, 100_000)).outcome().error()
    assert "Cannot write to the cache" in error and "VQA_ENRICH_CACHE" in error
    stopped = start("fit", "--resume", folder, env={"STOP_AT": "5 SIGTERM"}).outcome()
    assert stopped.status == 143
    assert re.search(r"\| 0/3[5-8] ", stopped.err)  # 61 of the 96 photos fitted, and a batch of 4 may be lost

    saved = (folder / "checkpoints/last.ckpt").read_bytes()
    error = start("fit", "--resume", folder, prelude=partial(limit_file_size, len(saved) // 2)).outcome().error()
    assert f"Cannot write {folder}/checkpoints/" in error and "--resume" in error
    assert [path.read_bytes() for path in (folder / "checkpoints").iterdir()] == [saved]
    assert_same_run(cli(*command("coco", "unbroken")).run_folder(), cli("fit", "--resume", folder).run_folder())


def test_a_sigterm_that_reaches_the_loader_workers_too_loses_no_step(start, fit_args, tmp_path):
    args = fit_args("coco", tmp_path, "--run.name=run", "--data.workers=1", SIGNAL_AT)
    assert start(*args, env={"STOP_AT": "3 SIGTERM", "STOP_WORKERS": "1"}).outcome().status == 143
    assert torch.load(tmp_path / "run/checkpoints/last.ckpt")["global_step"] == 4
