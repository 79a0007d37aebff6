"""What the comparisons share: their inputs, their clock, and a line of the table."""

import csv
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from data_modules.coco import CocoDataModule
from data_modules.vqa import VQADataModule
from vqa_enrich.hardware import best_device, has_bfloat16
from vqa_enrich.inputs.records import Example, Question

DEVICE = best_device()
BFLOAT16 = has_bfloat16(DEVICE)
COMMAND = str(Path(sys.executable).with_name("vqa-enrich"))
FULL_SIZE, PHONE_SIZE = (640, 480), (4032, 3024)


class Line(NamedTuple):
    work: str
    peer: str
    ours: float  # seconds
    theirs: float
    target: float  # the least that theirs / ours may be

    @property
    def speed(self) -> float:
        return self.theirs / self.ours


@dataclass
class Bench:
    root: Path
    model: Path  # of the default VQA recipe
    scratch: Path

    @cached_property
    def captioned(self) -> list[Example[str]]:
        examples = CocoDataModule(str(self.root), download=False).read_split("val")
        return [example for example in examples if len(example.items) >= 5]

    @cached_property
    def asked(self) -> list[Example[Question]]:
        return VQADataModule(root=str(self.root), download=False).read_split("val")

    def photos(self, count: int, size: tuple[int, int] = FULL_SIZE) -> list[Path]:
        """The photos of `asked`, in a folder of their own at this size. Noise makes a file as dear as a camera's."""
        folder = self.scratch / f"{count}-photos-{size[0]}"
        paths = [folder / f"{number:05d}.jpg" for number in range(count)]
        if not folder.exists():
            folder.mkdir()
            noise = np.random.default_rng(0).integers(-6, 7, (size[1], size[0], 1), np.int16)
            for path, (photo, _) in zip(paths, self.asked, strict=False):
                pixels = np.asarray(Image.open(photo.path).convert("RGB").resize(size, Image.Resampling.BICUBIC))
                Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(path, quality=92)
        return paths

    def table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
        with (self.scratch / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return self.scratch / name

    @contextmanager
    def cold_cache(self) -> Iterator[None]:
        before = os.environ.get("VQA_ENRICH_CACHE", "")
        os.environ["VQA_ENRICH_CACHE"] = str(self.scratch / f"cache-{time.monotonic_ns()}")
        try:
            yield
        finally:
            os.environ["VQA_ENRICH_CACHE"] = before


def now() -> float:
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def in_turns(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's median time after a warm-up. They take turns, so that a slow spell of the machine hits all."""
    times = defaultdict(list)
    for _ in range(1 + rounds):
        for number, work in enumerate(works):
            times[number].append(seconds(work))
    return [median(taken[1:]) for taken in times.values()]


def mixed_precision() -> torch.autocast:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=BFLOAT16)


def run(*command: object, status: int = 0) -> float:
    """Gives the process's peak memory in GB. A small process starts it, since a child counts its parent's."""
    launcher = (
        "import json, resource, subprocess, sys;"
        "done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True);"
        "print(json.dumps([done.returncode, done.stderr, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))"
    )
    code, log, peak = json.loads(subprocess.check_output([sys.executable, "-S", "-c", launcher, *map(str, command)]))
    if code != status:
        raise SystemExit(log[-2000:])
    return peak * 1024 / 1e9
