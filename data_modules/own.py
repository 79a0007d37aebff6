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
from data_modules.tables.split_files import with_split
from vqa_enrich.checkpoints.checkpoint import Task
from vqa_enrich.digests import digest
from vqa_enrich.errors import UserError, require_fraction, some_of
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
        file: The table, with `image, caption` or `image, question, answer`; or a folder of Parquet files, or of photos
            with a .txt beside each.
        val_file: The val split, as another table or as a list of this one's photos.
        test_file: The test split, likewise.
        shared_photos: Whether to score splits that share photos with training, as some published ones do.
        columns: Which heading is which column, where they are unusual: question=prompt,answer=truth.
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
        val_file: str | None = None,
        test_file: str | None = None,
        shared_photos: bool = False,
        columns: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        require_fraction("data", val_share=val_share or 0)
        if self.photos:
            raise UserError("PHOTOS (--data.photos) is for public data sets. For fewer of your own, shorten the table.")
        if val_file and self.holdout:
            raise UserError("HOLDOUT and data.val_file each name the val split. Keep one.")
        self.file = Path(file).expanduser()
        self.images, self.val_file, self.test_file = (
            Path(p).expanduser() if p else None for p in (images, val_file, test_file)
        )
        self.val_share, self.drop_bad_rows = val_share, drop_bad_rows
        self.shared_photos, self.columns = shared_photos, columns

    @cached_property
    def task(self) -> Task:  # type: ignore[override]
        """That of the preprocessor, or with none yet, what the table's columns suit."""
        rows = read_table(self.file, ["image"], renamed=self.columns)
        return "vqa" if any(row.text("question") for row in rows) else "captioner"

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
        return self.file.absolute().name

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
        sides = ("val" if group in held_out and side != "test" else side or "train" for group, side in self._sides)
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
        places = {id(example): place for place, example in enumerate(self.whole.examples)}  # two may share a photo
        split = self.whole.subset([places[id(example)] for example in examples], name)
        is_given = name != "train" and any(entry.split == name for entry in self._entries)
        split.may_share_photos = self.shared_photos and is_given and not (name == "val" and self.holdout)
        if file := {"val": self.val_file, "test": self.test_file}.get(name):
            split.origin = split.origin._replace(title=file.name)
        return split

    @cached_property
    def whole(self) -> Split[Any]:
        """All the table's photos."""
        identities = [e.identity if self.match_looks else e.identity._replace(look=None) for e in self._entries]
        groups = group_numbers(identities, [entry.labels for entry in self._entries])
        of_photos = {entry.example.photo: group for entry, group in zip(self._entries, groups, strict=True)}
        if joined := [size for size in Counter(of_photos.values()).values() if size > 1]:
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
        def read(file: Path) -> list[Entry]:
            return read_entries(file, self.images, self.columns, self.task, self.stage != "predict", self.drop_bad_rows)

        entries = read(self.file)
        if self.test_file:
            entries = with_split(entries, "test", self.test_file, read)
        if self.val_file:
            entries = with_split(entries, "val", self.val_file, read)
        if self.stage != "predict":
            self._check_shared_photos(entries)
        return entries

    def _check_shared_photos(self, entries: Sequence[Entry]) -> None:
        if self.shared_photos and self.task != "vqa":
            raise UserError("A captioner can't be scored on photos that it learnt. Leave out data.shared_photos.")
        sides = defaultdict(set)
        for entry in entries:
            sides[entry.example.photo].add(entry.split or "train")
        shared = [photo.id for photo, own in sides.items() if "train" in own and len(own) > 1]
        if shared and not (self.shared_photos or self.drop_bad_rows):
            option = ", or add --data.shared_photos=true to score such a split as it was published" * (
                self.task == "vqa"
            )
            raise UserError(
                f"{len(shared):,} photos of {self.file} are both trained and scored on: {some_of(shared)}. "
                f"That score would say little about new photos. Keep each photo in one split{option}."
            )

    @cached_property
    def _sides(self) -> list[tuple[int, SplitName | None]]:
        """Each photo's group, and the split that the table gives to it or else to its group."""
        given = list(zip(self.whole.groups, (entry.split for entry in self._entries), strict=True))
        has_split_files = self.val_file or self.test_file  # whose splits no other row joins
        of_group = {group: side for group, side in given if side and not has_split_files}
        return [(group, side or of_group.get(group)) for group, side in given]

    @cached_property
    def _chooses_val(self) -> bool:
        return not (self.holdout or self.train_on_val or any(side == "val" for _, side in self._sides))

    @cached_property
    def _untested_groups(self) -> set[int]:
        tested = {group for group, side in self._sides if side == "test" and not self.shared_photos}
        return {group for group, side in self._sides if side != "test"} - tested

    @cached_property
    def _held_out_groups(self) -> set[int]:
        """A group's own content decides, so new rows move no photo and both tasks agree. No model has seen these."""
        unplaced = {group for group, side in self._sides if side is None} & self._untested_groups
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
