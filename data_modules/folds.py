"""A data set's training split, parted once more."""

from collections.abc import Sequence
from typing import Any

from data_modules.base import PhotoDataModule
from data_modules.photo_names import PhotoNames
from data_modules.records import Example, Split, SplitName


class Fold(PhotoDataModule[Any]):
    """Validates on the photos of some groups, and trains on all others without validating."""

    validates = False

    def __init__(self, data: PhotoDataModule[Any], groups: set[int]) -> None:
        super().__init__(batch_size=data.batch_size, workers=data.workers)
        self.dataset, self.task, self.answers_as_typed = data.dataset, data.task, data.answers_as_typed
        self._data, self._scored = data, groups

    def photo_names(self, examples: Sequence[Example[Any]]) -> PhotoNames:
        return self._data.photo_names(examples)

    def read_split(self, name: SplitName) -> list[Example[Any]]:
        return list(self.split(name).examples)

    def make_split(self, name: SplitName) -> Split[Any]:
        train = self._data.split("train")
        ours = [place for place, group in enumerate(train.groups) if (group in self._scored) == (name == "val")]
        return train.subset(ours, name)
