"""What all DataModules share: splitting by image, and loaders."""

import gc
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic

from lightning import LightningDataModule
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Sampler

from data_modules.batches import ByImage
from data_modules.features import content_digests
from data_modules.identities import cached_looks
from data_modules.image_lists import read_image_list
from data_modules.overlaps import without_likenesses, without_scored_images
from data_modules.photo_names import PhotoNames
from data_modules.records import Example, Item, Split, SplitName, making_many_records
from data_modules.steps import StepSampler, TrainingSteps, WholeBatches
from vqa_enrich.checkpoint import Task
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.provenance import Identity, TrainingImages
from vqa_enrich.vision.images import BadPhoto

log = logging.getLogger(__name__)


class PhotoDataModule(LightningDataModule, ABC, Generic[Item]):
    """Reads a data set into splits. The LightningModule supplies `datasets`, since tensors depend on its
    encoder and vocabularies.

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
    """

    dataset: str
    task: Task = "captioner"  # what its items train
    has_test_labels = False
    answers_as_typed = False  # or else they are compared by VQA's rules
    datasets: Mapping[SplitName, ByImage]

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
    ) -> None:
        super().__init__()
        require_positive("data", batch_size=batch_size)
        if workers is not None and workers < 0:
            raise UserError(f"data.workers must be at least 0, but is {workers}.")
        if holdout and train_on_val:
            raise UserError("HOLDOUT already trains on the val images that it doesn't list. Drop data.train_on_val.")
        self.train_on_val = train_on_val
        self.root = Path(root).expanduser()
        self.holdout = Path(holdout).expanduser() if holdout else None
        self.batch_size, self.workers, self.predict_split = batch_size, workers, predict_split
        self.download, self.mirror, self.match_looks = download, mirror, match_looks
        self.trained_on: Sequence[TrainingImages] = ()
        self.may_cross_validate = False
        self._listed = read_image_list(self.holdout) if self.holdout else []
        self._groups: dict[str, int] = {}  # by digest
        self._published: dict[SplitName, list[Example[Item]]] = {}
        self._splits: dict[SplitName, Split[Item]] = {}

    @abstractmethod
    def read_split(self, name: SplitName) -> list[Example[Item]]:
        """The examples of one split, as the files have it."""

    def fetch(self, names: Sequence[SplitName]) -> None:
        """Gets any files that these splits lack."""

    @property
    def title(self) -> str:
        return self.dataset

    @property
    def fingerprint(self) -> str:
        """Of labels that a user may edit."""
        return ""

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

    def keep_apart(self, trained_on: Sequence[TrainingImages], may_cross_validate: bool = False) -> None:
        """Takes what the model and its captioner were trained on, so that a split of our own choosing avoids it."""
        self.trained_on, self.may_cross_validate = trained_on, may_cross_validate
        self._splits.clear()

    def photo_names(self, examples: Sequence[Example[Item]]) -> PhotoNames:
        """For finding these examples by the names in another file."""
        return PhotoNames(photo for photo, _ in examples)

    def use_for(self, task: Task) -> None:
        if task != self.task:
            choices = "flickr8k, coco" if task == "captioner" else "vqa1, vqa2, okvqa"
            raise UserError(f"{self.title} is not data for the {task} task. Set DATASET to {choices} or a table.")

    def splits_for(self, stage: str) -> list[SplitName]:
        """A fit ends by scoring the test split, where that can be done."""
        if stage != "fit":
            return ["val" if stage == "validate" else "test" if stage == "test" else self.predict_split]
        scored: list[SplitName] = ["val", "test"] if self.has_test_labels else ["val"]
        return ["train", *(scored if self.validates else scored[1:])]

    @property
    def stage(self) -> str:
        """`fit`, `validate`, `test` or `predict`."""
        return self.trainer.state.fn.value if self.trainer and self.trainer.state.fn else "fit"

    def prepare_data(self) -> None:
        self.setup(self.stage)

    def setup(self, stage: str) -> None:
        """Lightning calls `prepare_data` in one process a node. The others read the files here."""
        if self.trainer:
            self.use_for(self.trainer.lightning_module.task)  # type: ignore[arg-type]
        self.prepare(self.stage)

    @making_many_records()
    def prepare(self, stage: str) -> None:
        """Fetch, read and check all the files that a stage needs."""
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
        examples = [example for part in self._parts_of(name) for example in self.as_published(part)]
        if self.holdout and name != "test":
            examples = self._side_of_holdout(examples, name, self.holdout)
        split = self.identified(name, examples)
        if name == "train":
            scored = [self.split(other) for other in self.splits_for("fit") if other != "train"]
            return without_scored_images(split, scored, self.title)
        return split if self.stage == "predict" else without_likenesses(split, self.trained_on)

    def identified(self, name: SplitName, examples: Sequence[Example[Item]]) -> Split[Item]:
        paths = [photo.path for photo, _ in examples]
        digests, identities = content_digests(paths), []
        looks = cached_looks(paths, digests) if self.match_looks else [None] * len(paths)
        for (photo, _), digest, look in zip(examples, digests, looks, strict=True):
            if isinstance(look, BadPhoto):
                raise look
            identities.append(Identity(digest, photo.public_name, look))
        return Split(name, examples, identities, [self._groups.setdefault(d, len(self._groups)) for d in digests])

    def describe_training(self) -> str:
        held_out = f", with {self.holdout.name} held out" if self.holdout else ""
        with_val = ", its val split included" if self.train_on_val else ""
        return f"{len(self.split('train').examples):,} images of {self.title}{held_out}{with_val}"

    def describe(self, split: Split[Any], called: str = "") -> str:
        described = f"{called or f'the {split.name} split'} of {self.title}: {len(split.examples):,} images"
        if self.task == "captioner":
            return described
        single = all(len(question.answers) == 1 for question in split.items)
        return f"{described} and {len(split.items):,} questions, by {'exact match' if single else 'VQA accuracy'}"

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer
        images = self.datasets["train"]
        steps = TrainingSteps(images, self.batch_size, self.trainer.global_rank, self.trainer.world_size, run_seed())
        loop: Any = self.trainer.fit_loop  # a checkpoint may have set it to the middle of an epoch
        epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress.current
        done = batches.processed if epochs.ready > epochs.processed else 0
        return self._loader(steps, StepSampler(steps, epochs.processed, done))

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        return self._scoring_loader("val") if "val" in self.splits_for(self.stage) else []

    def test_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader(self.predict_split)

    def _parts_of(self, name: SplitName) -> Sequence[SplitName]:
        pooled = (self.holdout and name != "test") or (self.train_on_val and name == "train")
        return ["train", "val"] if pooled else [name]

    def as_published(self, name: SplitName) -> list[Example[Item]]:
        if name not in self._published:
            self._published[name] = self.read_split(name)
        return self._published[name]

    def _side_of_holdout(self, examples: list[Example[Item]], name: SplitName, file: Path) -> list[Example[Item]]:
        names = self.photo_names(examples)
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

    def _scoring_loader(self, name: SplitName) -> DataLoader[Any]:
        """The sampler repeats batches until all ranks have as many. Scores and results count each id once."""
        assert self.trainer
        batches = WholeBatches(self.datasets[name], self.batch_size)
        ranks, rank = self.trainer.world_size, self.trainer.global_rank
        return self._loader(batches, DistributedSampler(batches, ranks, rank, shuffle=False))

    def _loader(self, batches: Dataset[Any], sampler: Sampler[int]) -> DataLoader[Any]:
        assert self.trainer
        on_gpu, workers = self.trainer.strategy.root_device.type == "cuda", self.workers
        if workers is None:
            workers = min(4, suggested_max_num_workers(self.trainer.num_devices)) if on_gpu else 0
        return DataLoader(
            batches,
            batch_size=None,
            sampler=sampler,
            num_workers=workers,
            collate_fn=_already_batched,
            worker_init_fn=_start_worker,
            pin_memory=on_gpu,
            persistent_workers=workers > 0,
        )


def run_seed() -> int:
    """That of `seed_everything`, which all ranks share."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def _already_batched(batch: Any) -> Any:
    return batch


def _start_worker(_: int) -> None:
    gc.freeze()  # a collection writes to every object, and would so copy all the records that the fork shares
    if os.name == "posix":
        os.setpgrp()  # Ctrl-C must leave the workers alive until the step is saved
