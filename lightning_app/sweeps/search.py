"""Runs a sweep's file on this machine, with Optuna in the place of W&B's server.

Each trial is a `fit --resume` in a process of its own. So a crash ends one trial only, and a trial that was cut
short goes on from its last checkpoint.
"""

import itertools
import json
import logging
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import optuna
import yaml
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from lightning_app.cli.agent_options import OPTIONS_VARIABLE, shared_options
from lightning_app.output.saving import replace_file
from lightning_app.output.terminal import text_table
from lightning_app.runs.folders import CONFIG, SCORES, locked_folder
from lightning_app.sweeps.sweep_file import SweepFile, read_sweep_file
from vqa_enrich.errors import Stopped, UserError, require_positive
from vqa_enrich.metrics.intervals import cells_of, headline, values_of

log = logging.getLogger(__name__)

_USUAL_TRIALS = 20
_RANDOM_TRIALS_FIRST = 5  # before `bayes` uses what it has learnt
_STOPPED = (130, 143)  # a fit's exit status after Ctrl-C and SIGTERM


def run_sweep(file: Path, folder: Path | None, trials: int | None, options: Sequence[str]) -> None:
    require_positive("sweep", trials=trials)
    sweep, folder = read_sweep_file(file), (folder or Path("runs") / f"sweep-{file.stem}").expanduser()
    if sweep.early_terminate:
        log.info("Every trial runs to its end: early_terminate is for W&B's server")
    with locked_folder(folder):
        search = Search(sweep, folder, [*shared_options(), *options])
        search.run(trials or sweep.run_cap)
        search.report()


class Search:
    def __init__(self, sweep: SweepFile, folder: Path, options: Sequence[str]) -> None:
        self._sweep, self._folder, self._options = sweep, folder, options
        self._parameters = sweep.flat()
        # Optuna picks a place in each list of values, or a quantile, and the file says what that means.
        self._space: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(range(len(parameter.values))) if parameter.values else FloatDistribution(0, 1)
            for name, parameter in self._parameters.items()
        }
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = self._open_study()

    def run(self, trials: int | None) -> None:
        grid = self._sweep.method == "grid"
        places = [range(len(parameter.values or ())) for parameter in self._parameters.values()]
        points = math.prod(map(len, places))
        trials = min(trials or points, points) if grid else trials or _USUAL_TRIALS
        for unfinished in self._trials(TrialState.RUNNING):
            if "values" in unfinished.user_attrs:
                self._train(unfinished.number, unfinished.user_attrs["values"])
            else:  # killed before it had any
                self._study.tell(unfinished.number, state=TrialState.PRUNED)
        for done in range(len(self._trials(TrialState.COMPLETE, TrialState.FAIL)), trials):
            if grid:
                point = next(itertools.islice(itertools.product(*places), done, None))
                fixed = dict(zip(self._space, point, strict=True))
                self._study.sampler = optuna.samplers.PartialFixedSampler(fixed, optuna.samplers.RandomSampler())
            elif self._sweep.method == "random":  # a seed for each trial, or a resumed sweep would repeat its first
                self._study.sampler = optuna.samplers.RandomSampler(seed=done)
            else:
                self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS_FIRST, seed=done)
            trial = self._study.ask(self._space)
            values = {
                name: parameter.values[trial.params[name]] if parameter.values else parameter.at(trial.params[name])
                for name, parameter in self._parameters.items()
            }
            trial.set_user_attr("values", values)
            self._train(trial.number, values)

    def report(self) -> None:
        sign = -1 if self._sweep.metric.goal == "maximize" else 1
        ranked = sorted(self._trials(TrialState.COMPLETE), key=lambda trial: sign * trial.values[0])
        if not ranked:
            raise UserError("No trial gave a score. Fix the fault above, and run the sweep again.")
        score = self._sweep.metric.name.removeprefix("val/")
        rows = [
            [
                self._folder_of(trial.number).name,
                "failed" if trial.value is None else f"{trial.value:.2f}",
                *(str(trial.user_attrs["values"][name]) for name in self._parameters),
                *(
                    ["", ""]
                    if trial.value is None
                    else cells_of({score: trial.value} | self._scores(trial.number), score)[1:]
                ),
            ]
            for trial in [*ranked, *self._trials(TrialState.FAIL)]
        ]
        best = self._folder / "best.yaml"
        replace_file(best, (self._folder_of(ranked[0].number) / CONFIG).read_bytes())
        print(text_table([["trial", self._sweep.metric.name, *self._parameters, "95% interval", "count"], *rows]))
        print(f"Best config: {best}")

    def _open_study(self) -> optuna.Study:
        storage = optuna.storages.RDBStorage(f"sqlite:///{self._folder.resolve() / 'study.db'}")
        settings: dict[str, Any] = {"storage": storage, "study_name": "sweep", "direction": self._sweep.metric.goal}
        study = optuna.create_study(**settings, load_if_exists=True)
        definition = msgspec.json.encode([msgspec.structs.replace(self._sweep, run_cap=None), self._options]).decode()
        same = study.user_attrs.get("definition") == definition
        states = {trial.state for trial in study.trials}
        if TrialState.COMPLETE in states and not same:
            raise UserError(
                f"{self._folder} holds a sweep with another file or other options. Repeat its command to go on with "
                "it, or name a new --folder."
            )
        if TrialState.COMPLETE not in states and not (same and TrialState.RUNNING in states):
            # Nothing has been learnt, and the user may have fixed what made every trial fail.
            optuna.delete_study(study_name="sweep", storage=storage)
            study = optuna.create_study(**settings)
            study.set_user_attr("first_folder", len(list(self._folder.glob("trial-*"))))
            study.set_user_attr("definition", definition)
        return study

    def _train(self, number: int, values: dict[str, Any]) -> None:
        folder = self._folder_of(number)
        log.info("%s: %s", folder, ", ".join(f"{name}={value}" for name, value in values.items()))
        with locked_folder(folder, wait=True):  # the trial of a sweep that was killed may still be running
            pass
        options = self._sweep.fit_options([*self._options, *self._same_captioner()], values)
        options += [f"--resume={folder}", "--run.wandb=false", "--run.link=null"]
        environment = os.environ | {OPTIONS_VARIABLE: ""}  # its options are among ours
        trial = subprocess.Popen([sys.executable, "-m", "lightning_app", "fit", *options], stdout=2, env=environment)
        try:
            status = trial.wait()
        except KeyboardInterrupt:  # it has had the same Ctrl-C, and is saving
            trial.wait()
            raise
        if status in _STOPPED:
            raise Stopped("The sweep has stopped. Run its command again to go on.", status - 128)
        if status == 0:
            self._study.tell(number, self._score(number))
        else:
            log.info("%s failed, and the sweep goes on", folder)
            self._study.tell(number, state=TrialState.FAIL)

    def _same_captioner(self) -> list[str]:
        """That of the first trial to have one, since runs/captioner.ckpt may move on while the sweep runs."""
        if any(name.endswith((".captioner", ".captions")) for name in self._parameters):
            return []
        for trial in self._trials(TrialState.COMPLETE):
            path = self._folder_of(trial.number) / CONFIG
            if path.exists() and (
                captioner := yaml.safe_load(path.read_bytes())["model"]["init_args"].get("captioner")
            ):
                return [f"--model.captioner={captioner}"]
        return []

    def _scores(self, number: int) -> dict[str, float]:
        path = self._folder_of(number) / SCORES
        return json.loads(path.read_bytes()).get("val", {}) if path.exists() else {}

    def _score(self, number: int) -> float:
        name, folder, scores = self._sweep.metric.name, self._folder_of(number), self._scores(number)
        if name.removeprefix("val/") not in scores:
            found = ", ".join(f"val/{score}" for score in values_of(headline(scores)))
            raise UserError(f"{folder} has no score {name}. " + (f"Choose from: {found}." if found else "Validate."))
        return scores[name.removeprefix("val/")]

    def _trials(self, *states: TrialState) -> list[FrozenTrial]:
        return self._study.get_trials(states=states)

    def _folder_of(self, number: int) -> Path:
        return self._folder / f"trial-{self._study.user_attrs['first_folder'] + number + 1}"
