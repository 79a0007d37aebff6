"""The sweep files under W&B's own client, offline, and under `vqa-enrich sweep`."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

from lightning_app.commands.training import train
from lightning_app.recipes import CONF
from lightning_app.sweeps.sweep_file import Parameter, read_sweep_file
from tests.processes import PATIENCE, same_weights, weights_in
from tests.wandb_logs import offline_runs
from vqa_enrich.checkpoints.checkpoint import Checkpoint


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(CONF.parent)


@pytest.fixture
def tiny(root, encoder, cnn, vit, bert, captioner, tmp_path):
    """What one machine adds to each trial of a shipped sweep."""

    def options(name):
        network = {"encoder.name": {"cnn_lstm": cnn, "vit_bert": vit}.get(name, encoder)}
        if name == "vqa":
            network |= {"sentence.name": bert, "width": 8}  # the sweep's width must win
        else:
            network |= {"decoder.width": 32, "decoder.heads": 2, "decoder.pretrained": bert, "search.max_words": 8}
        return [
            *(f"--model.network.{setting}={value}" for setting, value in network.items()),
            *([f"--model.captioner={captioner}"] if name == "vqa" else []),
            *(f"--data.root={root}", "--data.download=false", f"--trainer.default_root_dir={tmp_path / 'runs'}"),
            *("--trainer.accelerator=cpu", "--trainer.max_steps=2", "--trainer.max_epochs=3"),
        ]

    return options


def setting(config, name):
    for key in name.split("."):
        config = config.get("init_args", config)[key]
    return config


@pytest.mark.parametrize("path", sorted((CONF / "sweeps").iterdir()), ids=lambda path: path.stem)
def test_an_agents_command_reaches_the_model_and_logs_the_metric(start, tiny, tmp_path, path):
    sweep = yaml.safe_load(path.read_text())
    values = {name: p.values[0] if p.values else p.at(0) for name, p in read_sweep_file(path).flat().items()}
    macros = create_sweep_command_args({"args": {name: {"value": value} for name, value in values.items()}})
    macros |= {"env": ["/usr/bin/env"], "interpreter": ["python"], "program": [sweep["program"]]}
    words = create_sweep_command(sweep["command"])
    command = [part for word in words for part in (macros[word[2:-1]] if word.startswith("${") else [word])]
    assert command[:4] == ["/usr/bin/env", "python", "-m", "lightning_app"]

    env = {"VQA_ENRICH_OPTIONS": " ".join(tiny(path.stem)), "WANDB_RUN_ID": "agents1"}
    outcome = start(*command[4:], env=env).outcome()
    (run,) = offline_runs(outcome.run_folder())
    saved = yaml.safe_load((outcome.run_folder() / "config.yaml").read_text())
    assert {name: setting(saved, name) for name in values} == values and saved.items() <= run.config.items()
    assert saved["trainer"]["max_epochs"] == 3  # the machine's options win over the file's fixed ones
    network = {name: value for name, value in values.items() if name.startswith("model.network.")}
    trained = {"model": {"network": Checkpoint.read(outcome.run_folder() / "checkpoints/last.ckpt").manifest.settings}}
    assert {name: setting(trained, name) for name in network} == network
    assert run.id == "agents1" and not list((tmp_path / "runs").glob("*.ckpt"))
    score = outcome.scores()["val"][sweep["metric"]["name"].removeprefix("val/")]
    assert run.logged(sweep["metric"]["name"])[-1] == pytest.approx(score)


def test_values_in_pythons_spelling_reach_the_optimiser(fit_args, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    values = {
        "model.optimization": {"learning_rate": 1e-05, "schedule": "constant"},
        "model.network.sentence.name": None,
        "model.network.use_caption": False,
        "model.network": {"layout": {"parse": "short"}, "caption_attention": None},
    }
    options = create_sweep_command_args({"args": {name: {"value": value} for name, value in values.items()}})["args"]
    run = train(fit_args("vqa1", tmp_path, "--model.optimization.weight_decay=0.3", *options))
    groups, settings = run.trainer.optimizers[0].param_groups, run.model.network.settings
    assert {(group["lr"], group["weight_decay"]) for group in groups} == {(1e-5, 0.3), (1e-5, 0)}
    assert (settings.sentence.name, settings.use_caption, settings.caption_attention) == (None, False, None)
    assert (settings.layout.parse, settings.width) == ("short", 64) and not (tmp_path / "vqa.ckpt").exists()


@pytest.fixture
def sweep_file(tmp_path):
    def write(**changes):
        path = tmp_path / "search.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load((CONF / "sweeps/captioner.yaml").read_text()) | changes))
        return path

    return write


def test_a_local_sweep_survives_a_failed_trial_and_a_kill_and_ranks_the_rest(cli, sweep_file, tiny, tmp_path):
    grid = {"model": {"parameters": {"optimization.learning_rate": {"values": [-1, 1e-9, 0.02]}}}}
    path = sweep_file(method="grid", parameters=grid, metric={"name": "val/token_accuracy", "goal": "maximize"})
    folder = tmp_path / "sweep"
    args = ["sweep", path, "--folder", folder, *tiny("captioner"), "--trainer.max_steps=20", "--last.every_seconds=0"]
    first = subprocess.Popen([sys.executable, "-m", "lightning_app", *map(str, args)], start_new_session=True)
    try:
        deadline = time.monotonic() + PATIENCE
        while not (folder / "trial-2/checkpoints/last.ckpt").exists():
            assert first.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()

    finished = cli(*args).ok()
    title, *rows, last = (line.split() for line in finished.out.splitlines())
    assert title == ["trial", "val/token_accuracy", "model.optimization.learning_rate", "95%", "interval", "count"]
    assert float(rows[0][3]) < float(rows[0][1]) < float(rows[0][5]) and rows[0][6] == "17"
    assert [(row[0], row[2]) for row in rows] == [("trial-3", "0.02"), ("trial-2", "1e-09"), ("trial-1", "-1")]
    assert float(rows[0][1]) > float(rows[1][1]) and rows[2][1] == "failed"
    assert not list(tmp_path.glob("runs/*.ckpt")) and not list(folder.glob("*/wandb*"))
    assert same_weights(weights_in(cli("fit", "--config", last[-1]).run_folder()), weights_in(folder / "trial-3"))
    assert cli(*args) == finished._replace(err="")
    assert "name a new --folder" in cli(*args, "--seed_everything=1").error()


@pytest.fixture
def quick_trials(monkeypatch):
    """Stands in for `fit`, with a score that peaks at a rate of 0.001. Gives the rates that were tried."""
    tried = []

    class Trial:
        def __init__(self, command, **_):
            options = dict(option.partition("=")[::2] for option in command)
            self.folder, self.fails = Path(options["--resume"]), "--typo" in options
            self.captioner = options.get("--model.captioner", f"the link's target at {self.folder.name}")
            tried.append(float(options["--model.optimization.learning_rate"]))

        def wait(self):
            config = {"model": {"init_args": {"rate": tried[-1], "captioner": self.captioner}}}
            (self.folder / "config.yaml").write_text(yaml.safe_dump(config))
            (self.folder / "scores.json").write_text(json.dumps({"val": {"cider": -abs(math.log10(tried[-1]) + 3)}}))
            return 2 * self.fails

    monkeypatch.setattr("lightning_app.sweeps.search.subprocess.Popen", Trial)
    return tried


@pytest.mark.parametrize("method", ["random", "bayes"])
def test_more_trials_are_new_ones_and_bayes_closes_in(cli, sweep_file, quick_trials, tmp_path, method):
    rate = {"distribution": "log_uniform_values", "min": "1e-8", "max": 1}
    args = ["sweep", sweep_file(method=method, parameters={"model.optimization.learning_rate": rate})]
    args += ["--folder", tmp_path / "sweep"]
    assert "No trial gave a score" in cli(*args, "--trials=2", "--typo").error()
    quick_trials.clear()
    assert [len(cli(*args, f"--trials={count}").ok().out.splitlines()) for count in (4, 30)] == [6, 32]
    assert len(quick_trials) == 30 and len(set(quick_trials)) > 27
    misses = [abs(math.log10(rate) + 3) for rate in quick_trials]
    best = yaml.safe_load((tmp_path / "sweep/best.yaml").read_text())["model"]["init_args"]
    assert best == {"rate": quick_trials[misses.index(min(misses))], "captioner": "the link's target at trial-3"}
    assert (sum(miss < 0.5 for miss in misses[10:]) > 6) == (method == "bayes")  # chance gives 2.5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "grid"}, "a grid needs a list of values"),
        ({"method": "best"}, "'best'"),
        ({"metric": {"name": "test/cider", "goal": "maximize"}}, "must be a validation score"),
        ({"metric": {"name": "val/cider"}}, "`goal`"),
        ({"command": ["${env}", "${program}", "${args}"]}, "needs `fit`"),
        ({"parameters": {"a": {"distribution": "log_uniform_values", "min": 0, "max": 1}}}, "above 0"),
        ({"parameters": {"a": {"distribution": "beta", "min": 0, "max": 1}}}, "no distribution beta"),
        ({"parameters": {"a": {"min": 2, "max": 1}}}, "a max that is no lower"),
        ({"parameters": {"a": {"valeus": [1]}}}, "valeus"),
    ],
)
def test_a_faulty_sweep_file(cli, sweep_file, change, cause):
    error = cli("sweep", sweep_file(**change)).error()
    assert "search.yaml" in error and cause in error


@given(st.floats(0, 1), st.integers(1, 50), st.integers(0, 50))
def test_distributions_keep_to_their_bounds(quantile, low, span):
    high = low + span
    for name in (None, "uniform", "log_uniform_values", "q_log_uniform_values", "inv_log_uniform_values"):
        value = Parameter(distribution=name, min=low, max=high).at(quantile)
        assert low <= value <= high and isinstance(value, int) == (name in (None, "q_log_uniform_values"))


def test_log_uniform_takes_exponents_and_its_values_twin_takes_values():
    assert Parameter(distribution="log_uniform", min=-8, max=-4).at(0.5) == pytest.approx(math.exp(-6), rel=1e-3)
    assert Parameter(distribution="log_uniform_values", min=1e-5, max=0.1).at(0.5) == 0.001
