"""Modules and data with a run's own settings, for the work beside it: its folds, and its starting model."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

from data_modules.base import PhotoDataModule
from data_modules.loading.module import GivenSplits
from lightning_app.runs.trainers import Trainers
from lightning_app.training.task import TaskModule
from vqa_enrich.preprocessing.questions import QuestionPreprocessor


class SideRuns(NamedTuple):
    untrained: TaskModule  # a copy of `model` from before it had a network
    model: TaskModule
    data: PhotoDataModule[Any]
    trainers: Trainers

    def module(self, with_captions: bool) -> TaskModule:
        """With no network yet, and the run's text sources."""
        preprocessor = self.model.preprocessor.unfitted()
        preprocessor.is_quiet = True
        if isinstance(preprocessor, QuestionPreprocessor):
            preprocessor.sources = replace(preprocessor.sources, mutes_captions=not with_captions)
        return copy.deepcopy(self.untrained, {id(self.untrained.preprocessor): preprocessor})

    def fold(self, groups: set[int]) -> GivenSplits:
        """The training split, parted once more: it validates on the photos of these groups, and trains on the rest."""
        train = self.data.split("train")
        scored = [place for place, group in enumerate(train.groups) if group in groups]
        others = [place for place, group in enumerate(train.groups) if group not in groups]
        splits: Any = {"train": train.subset(others), "val": train.subset(scored, "val")}
        return GivenSplits(splits, self.data.batch_size, self.data.workers)

    def given_val(self) -> GivenSplits:
        return GivenSplits({"val": self.data.split("val")}, self.data.batch_size, self.data.workers)
