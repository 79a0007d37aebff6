"""Scores a model that was trained on all of a small table, by training others like it on all but a part."""

import logging
from typing import Any, NamedTuple

import torch

from data_modules.base import PhotoDataModule, run_seed
from data_modules.folds import Fold
from lightning_app.measured import Measured
from lightning_app.side_runs import SideRuns
from lightning_app.task import TaskModule
from vqa_enrich.checkpoint import Checkpoint

log = logging.getLogger(__name__)

_FOLDS = 5


class Scorable(NamedTuple):
    """The groups of training photos that a score may rest on."""

    groups: set[int]
    with_captions: bool


def scorable(data: PhotoDataModule[Any], start: Checkpoint | None, captioner: Checkpoint | None) -> Scorable:
    """None that the starting model has seen. Where the captioner has seen most, its captions are left out instead."""
    train = data.split("train")
    groups = set(train.groups) - (train.groups_among(start.manifest.trained_on) if start else set())
    unseen = groups - (train.groups_among(captioner.manifest.trained_on) if captioner else set())
    return Scorable(unseen, True) if 2 * len(unseen) >= len(groups) else Scorable(groups, False)


def cross_validate(runs: SideRuns, model: TaskModule[Any, Any], photos: Scorable, start: Checkpoint | None) -> Measured:
    """Each photo is scored by a model that never saw it. Those answers calibrate `model` too."""
    data = model.data
    in_order = sorted(zip(data.split("train").digests, data.split("train").groups, strict=True))
    groups = list(dict.fromkeys(group for _, group in in_order if group in photos.groups))
    folds = min(_FOLDS, len(groups))
    if not photos.with_captions:
        log.info("The captioner was trained on these photos, so the folds are trained and scored without captions")
    for number in range(folds):
        log.info("Cross-validating: fold %s of %s", number + 1, folds)
        fold, trial = Fold(data, set(groups[number::folds])), runs.module(photos.with_captions)
        if start:
            trial.start_from(start)
        trial.be_fold_of(model, is_last=number + 1 == folds)
        torch.manual_seed(run_seed() + number)
        # As many steps as the model had, so that it learns by heart as far, and its temperatures carry over.
        with runs.trainer(max_steps=model.trainer.global_step, limit_val_batches=1.0) as trainer:
            trainer.fit(trial, fold)
            trainer.validate(trial, fold, verbose=False)
    model.take_calibration(trial)
    called = f"{folds} folds{'' if photos.with_captions else ', without captions,'}"
    return on_the_whole_table(trial.measured, data, photos, called)


def on_the_whole_table(measured: Measured, data: PhotoDataModule[Any], photos: Scorable, called: str) -> Measured:
    """The same scores, as those of the table and not of a fold."""
    described = data.describe(Fold(data, photos.groups).split("val"), called)
    return Measured(described, measured.scores, data.split("train").fingerprint)
