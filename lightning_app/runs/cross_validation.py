"""Scores a model that was trained on all of a small table, by training others like it on all but a part."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from data_modules.loading.module import run_seed
from lightning_app.runs.side_runs import SideRuns
from lightning_app.training.measured import Measured
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.provenance import TrainingImages
from vqa_enrich.inputs.records import Split
from vqa_enrich.nmn.network import NMN
from vqa_enrich.preprocessing.batches import caveat

log = logging.getLogger(__name__)

_FOLDS = 5


class Scorable(NamedTuple):
    """The groups of training photos that a score may rest on."""

    groups: set[int]
    with_captions: bool


def scorable(train: Split[Any], by_model: Sequence[TrainingImages], by_captioner: TrainingImages | None) -> Scorable:
    """None that a model has seen. Where the captioner has seen most, its captions are left out instead."""
    groups = set(train.groups).difference(*map(train.groups_among, by_model))
    unseen = groups - (train.groups_among(by_captioner) if by_captioner else set())
    return Scorable(unseen, True) if 2 * len(unseen) >= len(groups) else Scorable(groups, False)


def cross_validate(runs: SideRuns, photos: Scorable, start: Checkpoint | None, steps: int) -> Measured:
    """Each photo is scored by a model that never saw it. Those answers calibrate the run's own model too."""
    train = runs.data.split("train")
    in_order = sorted(zip(train.digests, train.groups, strict=True))
    groups = list(dict.fromkeys(group for _, group in in_order if group in photos.groups))
    folds = min(_FOLDS, len(groups))
    if not photos.with_captions:
        log.info("The captioner was trained on these photos, so the folds are trained and scored without captions")
    for number in range(folds):
        log.info("Cross-validating: fold %s of %s", number + 1, folds)
        fold, trial = runs.fold(set(groups[number::folds])), runs.module(photos.with_captions)
        if start:
            trial.start_from(start)
        trial.be_fold_of(runs.model, is_last=number + 1 == folds)
        torch.manual_seed(run_seed() + number)
        # As many steps as the model had, so that it learns by heart as far, and its temperatures carry over.
        with runs.trainers.silent(max_steps=steps, limit_val_batches=1.0) as trainer:
            trainer.fit(trial, fold)
            trainer.validate(trial, fold, verbose=False)
    if isinstance(trial.network, NMN):
        runs.model.network.calibration.load_state_dict(trial.network.calibration.state_dict())
        if trial.network.blend:
            runs.model.network.blend.load_state_dict(trial.network.blend.state_dict())
    called = f"{folds} folds{'' if photos.with_captions else ', without captions,'}"
    return on_the_whole_table(trial.measured, runs, photos, called)


def on_the_whole_table(measured: Measured, runs: SideRuns, photos: Scorable, called: str) -> Measured:
    """The same scores, as those of the table and not of a fold."""
    described = runs.fold(photos.groups).split("val").describe(called)
    described += caveat(runs.model.preprocessor.unchecked_sources())
    return measured._replace(data=described, fingerprint=runs.data.split("train").fingerprint)
