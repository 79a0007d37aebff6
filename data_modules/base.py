"""The base of every data set's DataModule: reading its examples, and splitting them by image."""

import logging
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from data_modules.cache.identities import cached_looks, content_digests
from data_modules.formats.image_lists import read_image_list
from data_modules.loading.module import SplitLoaders
from data_modules.loading.overlaps import without_likenesses, without_scored_images
from data_modules.tables.photo_names import PhotoNames
from vqa_enrich.checkpoints.checkpoint import Task
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.inputs.provenance import Identity, TrainingImages
from vqa_enrich.inputs.records import Example, Origin, Question, Split, SplitName, making_many_records
from vqa_enrich.preprocessing.base import Preprocessor
from vqa_enrich.vision.images import BadPhoto

log = logging.getLogger(__name__)

_DAMAGED_SHARE = 0.01  # of a split's photos. Widely used copies of COCO have one.
_OF_THIS_MACHINE = ("workers", "download", "mirror", "predict_split")  # settings that a checkpoint leaves out


class PhotoDataModule[Item: (str, Question)](SplitLoaders[Item]):
    """A data set of photos, with captions or with questions and answers.

    Args:
        root: The folder that holds flickr8k/, coco/, vqa1/ and the others.
        holdout: A file of image ids to validate on. All other train and val images are then trained on.
        train_on_val: Whether to train on the val split too. Nothing is then validated, and the last epoch is kept.
        batch_size: Images in each device's batch. Each brings all its captions or questions.
        workers: Loader processes. By default none on a CPU, whose cores the model needs, and up to 4 for a GPU.
        predict_split: The split that `predict` works on.
        download: Whether to fetch files that are missing.
        mirror: The address of a folder that has the official zip files, to use instead of their own hosts.
        match_looks: Whether photos that look the same count as one. Switch it off where photos differ in a small
            detail alone, as from a fixed camera.
        photos: Train on only so many of a public set's photos, and score on a fifth as many, or 200. No others of
            COCO's are fetched.
    """

    dataset: str  # its name
    has_test_labels = False

    def __init__(
        self,
        root: str = "data",
        holdout: str | None = None,
        train_on_val: bool = False,
        batch_size: int = 32,
        workers: int | None = None,
        predict_split: SplitName = "test",
        download: bool = True,
        mirror: str | None = None,
        match_looks: bool = True,
        photos: int | None = None,
    ) -> None:
        super().__init__(batch_size, workers, predict_split)
        if holdout and train_on_val:
            raise UserError("HOLDOUT already trains on the val images that it doesn't list. Drop data.train_on_val.")
        require_positive("data", photos=photos)
        self.train_on_val, self.photos = train_on_val, photos
        self.root = Path(root).expanduser()
        self.holdout = Path(holdout).expanduser() if holdout else None
        self.download, self.mirror, self.match_looks = download, mirror, match_looks
        self.trained_on: Sequence[TrainingImages] = ()  # by the model before this stage, and by its text sources
        self.may_cross_validate = False  # whether a fit will be scored by folds where it holds nothing out
        self._listed = read_image_list(self.holdout) if self.holdout else []
        self._groups: dict[str, int] = {}  # by digest
        self._published: dict[SplitName, list[Example[Item]]] = {}
        self._splits: dict[SplitName, Split[Item]] = {}
        self.save_hyperparameters(logger=False)  # which finds a subclass's arguments too
        self._arguments = dict(self.hparams)
        self.hparams.clear()  # Lightning would store a mirror's address, and paths that `weights_only` refuses

    @abstractmethod
    def read_split(self, name: SplitName) -> list[Example[Item]]:
        """The examples of one split, as the files have it."""

    def fetch(self, names: Sequence[SplitName]) -> None:
        """Gets any files that these splits lack."""

    def submission(self, results: bytes) -> dict[str, bytes]:
        """The files that an evaluation server takes, by name, from all of `predict`'s results as JSON."""
        return {}

    @property
    def title(self) -> str:
        return self.dataset

    @property
    def origin(self) -> Origin:
        held_out = f", with {self.holdout.name} held out" if self.holdout else ""
        remark = held_out + ", its val split included" * self.train_on_val
        return Origin(self.title, as_typed=False, remark=remark, settings=self._stored_settings())

    @property
    def validates(self) -> bool:
        """Whether a fit holds out a val split."""
        return not self.train_on_val

    @property
    def is_cross_validated(self) -> bool:
        """Whether a fit trains on all, and is then scored by folds."""
        return False

    @property
    def chooses_an_epoch(self) -> bool:
        """Whether the val split can tell the best epoch."""
        return self.validates

    def use(self, preprocessor: Preprocessor[Any, Any]) -> Self:
        """A split of our own choosing then avoids what its model and text sources were trained on."""
        self.use_for(preprocessor.task)
        self.trained_on = preprocessor.seen_images()
        self.forget_splits()
        return super().use(preprocessor)

    def use_for(self, task: Task) -> None:
        if task != self.task:
            choices = "flickr8k, coco" if task == "captioner" else "vqa1, vqa2, okvqa"
            raise UserError(f"{self.title} is not data for the {task} task. Set DATASET to {choices} or a table.")

    def forget_splits(self) -> None:
        self._splits.clear()

    def splits_for(self, stage: str) -> list[SplitName]:
        """A fit ends by scoring the test split, where that can be done."""
        if stage != "fit":
            return ["val" if stage == "validate" else "test" if stage == "test" else self.predict_split]
        scored: list[SplitName] = ["val", "test"] if self.has_test_labels else ["val"]
        return ["train", *(scored if self.validates else scored[1:])]

    @making_many_records()
    def prepare(self, stage: str) -> None:
        if (stage == "predict") != (self.stage == "predict"):  # it needs no labels, and leaves no image out
            self.forget_splits()
        super().prepare(stage)
        names = self.splits_for(stage)
        needed = self.splits_for("fit") if "train" in names else names  # they decide what is left to train on
        self.fetch([part for name in needed for part in self._parts_of(name)])
        for name in names:
            self.split(name)

    def split(self, name: SplitName) -> Split[Item]:
        if name not in self._splits:
            self._splits[name] = self.make_split(name)
        return self._splits[name]

    def make_split(self, name: SplitName) -> Split[Item]:
        split = self.identified(name, self.examples_of(name))
        if name == "train":
            scored = [self.split(other) for other in self.splits_for("fit") if other != "train"]
            return without_scored_images(split, [other for other in scored if not other.may_share_photos], self.title)
        return (
            split if self.stage == "predict" or split.may_share_photos else without_likenesses(split, self.trained_on)
        )

    def examples_of(self, name: SplitName) -> list[Example[Item]]:
        examples = [example for part in self._parts_of(name) for example in self.as_published(part)]
        return self._side_of_holdout(examples, name, self.holdout) if self.holdout and name != "test" else examples

    def identified(self, name: SplitName, examples: Sequence[Example[Item]]) -> Split[Item]:
        paths = [photo.path for photo, _ in examples]
        digests = content_digests(paths)
        looks = cached_looks(paths, digests)
        faults = [look for look in looks if isinstance(look, BadPhoto)]
        if len(faults) > _DAMAGED_SHARE * len(examples):
            raise faults[0]
        for fault in faults:
            log.warning("Skipped, in the %s split: %s", name, fault)
        intact, skipped, identities = [], [], []
        for example, digest, look in zip(examples, digests, looks, strict=True):
            if isinstance(look, BadPhoto):
                skipped.append(example)
            else:
                intact.append(example)
                identities.append(Identity(digest, example.photo.public_name, look if self.match_looks else None))
        groups = [self._groups.setdefault(identity.digest, len(self._groups)) for identity in identities]
        split = Split(name, intact, identities, groups, self.origin)
        split.skipped = skipped
        return split

    def _parts_of(self, name: SplitName) -> Sequence[SplitName]:
        pooled = (self.holdout and name != "test") or (self.train_on_val and name == "train")
        return ["train", "val"] if pooled else [name]

    def as_published(self, name: SplitName) -> list[Example[Item]]:
        if name not in self._published:
            self._published[name] = self.read_split(name)
        return self._published[name]

    def _side_of_holdout(self, examples: list[Example[Item]], name: SplitName, file: Path) -> list[Example[Item]]:
        names = PhotoNames(self.origin.photos or (photo for photo, _ in examples))
        listed = {names.find(listed, file) for listed in self._listed}
        side = [example for example in examples if (example.photo in listed) == (name == "val")]
        if not side:
            raise UserError(
                f"{file} lists {'none' if name == 'val' else 'all'} of the train and val images of "
                f"{self.title}. List the ids to validate on, such as {examples[0].photo.id}."
            )
        if name == "val":
            log.info("%s has %s of the %s images in %s", self.title, len(side), len(self._listed), file)
        return side

    def _stored_settings(self) -> dict[str, Any] | None:
        """For the checkpoint. Paths are absolute, so that they hold in any working folder."""
        arguments = {
            name: str(kept.absolute()) if isinstance(kept := getattr(self, name, None), Path) else value
            for name, value in self._arguments.items()
            if name not in _OF_THIS_MACHINE
        }
        if not all(isinstance(value, int | float | str | None) for value in arguments.values()):
            return None
        return {"class_path": f"{type(self).__module__}.{type(self).__qualname__}", "init_args": arguments}
