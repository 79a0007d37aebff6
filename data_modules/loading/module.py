"""The half of a DataModule that runs splits through a preprocessor, and loads the batches."""

import gc
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self

from lightning import LightningDataModule
from lightning.pytorch.utilities import suggested_max_num_workers
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler

from data_modules.cache.disk import DiskCache
from data_modules.loading.steps import StepSampler, TrainingLoader, TrainingSteps, WholeBatches
from vqa_enrich.captioning.captioner import CaptionerSettings
from vqa_enrich.checkpoints.checkpoint import Task
from vqa_enrich.errors import UserError, require_positive
from vqa_enrich.inputs.records import Question, Split, SplitName, making_many_records
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.preprocessing.base import Preprocessor, Purpose
from vqa_enrich.preprocessing.batches import ByImage
from vqa_enrich.preprocessing.captions import CaptionPreprocessor
from vqa_enrich.preprocessing.questions import QuestionPreprocessor


class SplitLoaders[Item: (str, Question)](LightningDataModule, ABC):
    """Needs no Trainer. In one, it uses the preprocessor of that Trainer's model."""

    task: Task  # what its items train

    def __init__(self, batch_size: int, workers: int | None, predict_split: SplitName = "test") -> None:
        super().__init__()
        require_positive("data", batch_size=batch_size)
        if workers is not None and workers < 0:
            raise UserError(f"data.workers must be at least 0, but is {workers}.")
        self.batch_size, self.workers, self.predict_split = batch_size, workers, predict_split
        self.stage = "fit"  # or `validate`, `test` or `predict`
        self.datasets: dict[SplitName, ByImage[Any]] = {}
        self._preprocessor: Preprocessor[Any, Any] | None = None
        self._is_checked = False
        self._train_loader: TrainingLoader | None = None

    @abstractmethod
    def split(self, name: SplitName) -> Split[Item]: ...

    @abstractmethod
    def splits_for(self, stage: str) -> list[SplitName]:
        """Those that a stage reads."""

    @property
    def preprocessor(self) -> Preprocessor[Any, Any]:
        """That of `use`, or else one with the default settings and no captions."""
        if self._preprocessor is None:
            is_vqa, settings = self.task == "vqa", NMNSettings(use_caption=False)
            self.use(QuestionPreprocessor(settings) if is_vqa else CaptionPreprocessor(CaptionerSettings()))
        assert self._preprocessor
        return self._preprocessor

    def use(self, preprocessor: Preprocessor[Any, Any]) -> Self:
        self._preprocessor, self._is_checked, self.datasets = preprocessor, False, {}
        return self

    def prepare(self, stage: str) -> None:
        """Fetches and reads the files that a stage needs."""
        self.stage = stage

    def check(self, stage: str) -> None:
        """Finds every fault that can be found before the long work of filling the cache."""
        preprocessor = self.preprocessor
        if stage != "fit" and preprocessor.trained_on is None:
            raise UserError(f"`{stage}` needs a trained model. Pass --ckpt_path, or use `load_from_checkpoint`.")
        self.prepare(stage)
        preprocessor.cache = cache = DiskCache()
        splits = [(self.split(name), purpose) for name, purpose in self._purposes().items()]
        for split, purpose in reversed(splits):  # a leak is the likelier fault
            preprocessor.check(split, purpose)
        cache.require_room(encoding for job in splits for encoding in preprocessor.encodings(*job))
        self._is_checked = True

    def setup(self, stage: str) -> None:
        """Every rank runs this, and so they fill the cache together."""
        stage = getattr(stage, "value", stage)  # Lightning passes an enum
        if self.trainer:
            theirs = getattr(self.trainer.lightning_module, "preprocessor", None)
            if theirs and theirs is not self._preprocessor:
                self.use(theirs)
            self.preprocessor.to(self.trainer.strategy.root_device)
        with self._waiting_for_all_ranks(), making_many_records():
            if not (self._is_checked and stage == self.stage):
                self.check(stage)
            if stage == "fit":
                self.preprocessor.fit(self.split("train"))
            for name, purpose in self._purposes().items():
                self.datasets[name] = self.preprocessor.dataset(self.split(name), purpose)
        self._is_checked = False
        self._train_loader = None if stage == "fit" else self._train_loader
        self.preprocessor.unload()
        self.preprocessor.cache = DiskCache()  # without the open tables' lists of keys

    def train_dataloader(self) -> DataLoader[Any]:
        if getattr(self.trainer, "overfit_batches", 0):  # the same first batches in each epoch
            return self._ordered_loader("train", "fit")
        if self._train_loader is None:
            steps = TrainingSteps(self._dataset("train", "fit"), self.batch_size, *self._rank_and_ranks(), run_seed())
            self._train_loader = TrainingLoader(steps, sampler=StepSampler(steps), **self._loader_options())
        return self._train_loader

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        return self._ordered_loader("val", "validate") if "val" in self.splits_for(self.stage) else []

    def test_dataloader(self) -> DataLoader[Any]:
        return self._ordered_loader("test", "test")

    def predict_dataloader(self) -> DataLoader[Any]:
        return self._ordered_loader(self.predict_split, "predict")

    def state_dict(self) -> dict[str, Any]:
        """The loader's too. Lightning takes an epoch's length before it gives the loader its own state back."""
        return self._train_loader.state_dict() if self._train_loader else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.stage == "fit" and isinstance(loader := self.train_dataloader(), TrainingLoader):
            loader.load_state_dict(state_dict)
            if self.trainer and len(loader) != len(loader.dataset):  # this epoch mixes two sizes of step
                self.trainer.reload_dataloaders_every_n_epochs = 1  # type: ignore[attr-defined]

    def _purposes(self) -> dict[SplitName, Purpose]:
        names = self.splits_for(self.stage)
        if self.stage == "predict":
            return dict.fromkeys(names, "predict")
        return {name: "train" if name == "train" else "score" for name in names}

    def _dataset(self, name: SplitName, stage: str) -> ByImage[Any]:
        if name not in self.datasets:
            raise UserError(f"The {name} split is not ready. Call setup('{stage}') first.")
        return self.datasets[name]

    def _ordered_loader(self, name: SplitName, stage: str) -> DataLoader[Any]:
        """The sampler repeats batches until all ranks have as many. Scores and results count each id once."""
        batches, (rank, ranks) = WholeBatches(self._dataset(name, stage), self.batch_size), self._rank_and_ranks()
        sampler: DistributedSampler[int] = DistributedSampler(batches, ranks, rank, shuffle=False)
        return DataLoader(batches, sampler=sampler, **self._loader_options())

    def _loader_options(self) -> dict[str, Any]:
        on_gpu, workers = self.preprocessor.device.type == "cuda", self.workers
        if workers is None:
            workers = usual_workers(self.trainer.num_devices if self.trainer else 1) * on_gpu
        return {
            "batch_size": None,
            "num_workers": workers,
            "collate_fn": _already_batched,
            "worker_init_fn": _start_worker,
            "pin_memory": on_gpu,
            "persistent_workers": workers > 0,
            # Python's own default would give each worker a copy of the data set, and import torch anew.
            "multiprocessing_context": "fork" if workers and sys.platform == "linux" else None,
        }

    def _rank_and_ranks(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    @contextmanager
    def _waiting_for_all_ranks(self) -> Iterator[None]:
        """Ends when all are done, with no time-out: a node with a cold cache may be hours behind the others."""
        if self._rank_and_ranks()[1] == 1:
            yield
            return
        group: Any = distributed.new_group(backend="gloo", timeout=timedelta(days=365))
        yield
        distributed.barrier(group)
        distributed.destroy_process_group(group)


class GivenSplits(SplitLoaders[Any]):
    """Splits that are at hand, such as a fold's. A fit trains on `train`, and doesn't validate."""

    def __init__(self, splits: Mapping[SplitName, Split[Any]], batch_size: int, workers: int | None) -> None:
        super().__init__(batch_size, workers)
        self._splits = splits

    def split(self, name: SplitName) -> Split[Any]:
        return self._splits[name]

    def splits_for(self, stage: str) -> list[SplitName]:
        return ["train"] if stage == "fit" else ["val"]


def usual_workers(devices: int) -> int:
    """Ranks share a node's cores, unless `srun` has given each task its own."""
    has_own_cores = {"SLURM_LOCALID", "SLURM_CPUS_PER_TASK"} <= os.environ.keys() and "LOCAL_RANK" not in os.environ
    return min(4, suggested_max_num_workers(1 if has_own_cores else devices))


def run_seed() -> int:
    """That of `seed_everything`, which all ranks share."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


def _already_batched(batch: Any) -> Any:
    return batch


def _start_worker(_: int) -> None:
    gc.freeze()  # a collection writes to every object, and would so copy all the records that the fork shares
    if os.name == "posix":
        os.setpgrp()  # Ctrl-C must leave the workers alive until the step is saved
    if sys.platform == "linux":  # and so must a scheduler's SIGTERM, which reaches every process of a job
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_end_when_the_parent_says, daemon=True).start()


def _end_when_the_parent_says() -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(0)
