"""A user's own photos, with a table of captions or of questions and answers."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from data_modules.base import PhotoDataModule
from data_modules.cache.identities import group_numbers
from data_modules.tables.entries import Entry, read_entries
from data_modules.tables.reading import read_table
from vqa_enrich.checkpoints.checkpoint import Task
from vqa_enrich.digests import digest
from vqa_enrich.errors import UserError, require_fraction
from vqa_enrich.inputs.records import Example, Origin, Split, SplitName

log = logging.getLogger(__name__)

_USUAL_SHARE = 0.1
_LEAST_HELD_OUT = 200  # photos. A table that can't spare as many is cross-validated,
_MOST_CROSS_VALIDATED = 30_000  # unless it has more captions or questions than this.
_LEAST_TO_CHOOSE_AN_EPOCH = 100  # photos. Among fewer, the best epoch is the luckiest.
_FROM_THE_ROWS = ("whole", "_entries", "_sides", "_chooses_val", "_untested_groups")  # cached properties


class OwnDataModule(PhotoDataModule[Any]):
    """Your own table.

    Args:
        file: CSV, TSV or JSON Lines with `image, caption` or `image, question, answer`; or captions in COCO's or
            Karpathy's JSON.
        images: The folder that its paths start from, if not the table's own.
        val_share: The share of the photos to validate on, unless a `split` column names some. By default a small
            table is cross-validated, and a large one holds out a tenth.
        drop_bad_rows: Whether to go on without the rows that can't be used.
    """

    dataset = "own"

    def __init__(
        self,
        file: str,
        images: str | None = None,
        val_share: float | None = None,
        drop_bad_rows: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        require_fraction("data", val_share=val_share or 0)
        self.file, self.images = Path(file).expanduser(), Path(images).expanduser() if images else None
        self.val_share, self.drop_bad_rows = val_share, drop_bad_rows

    @cached_property
    def task(self) -> Task:  # type: ignore[override]
        """That of the preprocessor, or with none yet, what the table's columns suit."""
        return "vqa" if any(row.text("question") for row in read_table(self.file, ["image"])) else "captioner"

    def use_for(self, task: Task) -> None:
        if vars(self).get("task") != task:
            self._forget(*_FROM_THE_ROWS)
        self.task = task

    def prepare(self, stage: str) -> None:
        if (stage == "predict") != (self.stage == "predict"):  # it reads no labels
            self._forget(*_FROM_THE_ROWS)
        super().prepare(stage)

    def forget_splits(self) -> None:
        super().forget_splits()
        self._published.clear()
        self._forget("_held_out_groups")

    @property
    def title(self) -> str:
        return self.file.name

    @property
    def origin(self) -> Origin:
        return self.whole.origin

    @property
    def has_test_labels(self) -> bool:  # type: ignore[override]
        return any(entry.split == "test" for entry in self._entries)

    @property
    def is_cross_validated(self) -> bool:
        if not (self.may_cross_validate and self._chooses_val and len(self._untested_groups) > 1):
            return False
        held_out = sum(group in self._held_out_groups for group in self.whole.groups)
        is_small = held_out < _LEAST_HELD_OUT and len(self.whole.items) <= _MOST_CROSS_VALIDATED
        return not held_out or (is_small and self.val_share is None)

    @property
    def validates(self) -> bool:
        return bool(self._held_out_groups) and not self.is_cross_validated if self._chooses_val else super().validates

    @property
    def chooses_an_epoch(self) -> bool:
        return self.validates and len(self.split("val").examples) >= _LEAST_TO_CHOOSE_AN_EPOCH

    def read_split(self, name: SplitName) -> list[Example[Any]]:
        """With no test rows, `test` and `predict` take the whole table."""
        if name == "test" and not self.has_test_labels:
            return list(self.whole.examples)
        held_out = self._held_out_groups if self._chooses_val and self.validates else set()
        sides = ("val" if group in held_out else side or "train" for group, side in self._sides)
        examples = [example for example, side in zip(self.whole.examples, sides, strict=True) if side == name]
        if not examples and name == "val" and self._chooses_val:
            raise UserError(
                f"The model or its captioner was trained on every photo of {self.file} that it could be validated on. "
                "Name other photos, or train it with --data.val_share=0.1 to keep some apart."
            )
        if not examples and not (self.holdout or self.train_on_val):
            raise UserError(
                f"{self.file} leaves no photo for the {name} split. Copies of a photo count as one, and so does a "
                "`group`. Add rows on other photos, or set --data.match_looks=false if these merely look alike."
            )
        return examples

    def identified(self, name: SplitName, examples: Sequence[Example[Any]]) -> Split[Any]:
        places = {photo: place for place, (photo, _) in enumerate(self.whole.examples)}
        return self.whole.subset([places[photo] for photo, _ in examples], name)

    @cached_property
    def whole(self) -> Split[Any]:
        """All the table's photos."""
        identities = [e.identity if self.match_looks else e.identity._replace(look=None) for e in self._entries]
        groups = group_numbers(identities, [entry.labels for entry in self._entries])
        if joined := [size for size in Counter(groups).values() if size > 1]:
            counts = f"{sum(joined):,}", f"{len(joined):,}", f"{max(joined):,}"
            log.info("%s photos are copies or share a group. They stay together, as %s groups of up to %s", *counts)
        whole = Split("train", [entry.example for entry in self._entries], identities, groups, super().origin)
        photos = [photo for photo, _ in whole.examples]
        whole.origin = whole.origin._replace(as_typed=True, table=whole.fingerprint, photos=photos)
        return whole

    def _forget(self, *properties: str) -> None:
        for name in properties:
            vars(self).pop(name, None)

    @cached_property
    def _entries(self) -> list[Entry]:
        return read_entries(self.file, self.images, self.task, self.stage != "predict", self.drop_bad_rows)

    @cached_property
    def _sides(self) -> list[tuple[int, SplitName | None]]:
        """Each photo's group, and the split that the table gives to it or else to its group."""
        given = list(zip(self.whole.groups, (entry.split for entry in self._entries), strict=True))
        of_group = {group: side for group, side in given if side}
        return [(group, side or of_group.get(group)) for group, side in given]

    @cached_property
    def _chooses_val(self) -> bool:
        return not (self.holdout or self.train_on_val or any(side == "val" for _, side in self._sides))

    @cached_property
    def _untested_groups(self) -> set[int]:
        return set(self.whole.groups) - {group for group, side in self._sides if side == "test"}

    @cached_property
    def _held_out_groups(self) -> set[int]:
        """A group's own content decides, so new rows move no photo and both tasks agree. No model has seen these."""
        unplaced = {group for group, side in self._sides if side is None}
        free = (unplaced or self._untested_groups).difference(*map(self.whole.groups_among, self.trained_on))
        members = defaultdict(list)
        for group, entry in zip(self.whole.groups, self._entries, strict=True):
            members[group].append(entry)
        lots = {group: _lot(members[group]) for group in free}
        share = _USUAL_SHARE if self.val_share is None else self.val_share
        return {group for group in free if lots[group] < share} or set(sorted(free, key=lots.__getitem__)[:1])


def _lot(group: Sequence[Entry]) -> float:
    """A fixed number in [0, 1). The least of its photos' numbers would favour large groups."""
    label = min((label for entry in group for label in entry.labels), default="")
    key = digest([label.encode()]) if label else min((entry.identity.digest for entry in group), key=lambda d: d[8:])
    return int(key[:8], 16) / 16**8
