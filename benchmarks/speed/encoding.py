"""The image encoder beside its peers, on an older CPU, and on a busy one."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed.measuring import BFLOAT16, COMMAND, DEVICE, Bench, Line, in_turns, run
from data_modules.cache.disk import DiskCache
from data_modules.cache.identities import content_digests
from lightning_app.cli.memory import tune_memory
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.photos import PhotoFiles
from vqa_enrich.streams import in_batches
from vqa_enrich.vision.encoder import FrozenEncoder, images_at_once

_PHOTOS = 32
_WORK = f"{_PHOTOS} JPEG files to cached features"
_ONLY_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def encoding(bench: Bench) -> Iterator[Line]:
    name, paths = Checkpoint.read(bench.model).settings().encoder.name, bench.photos(_PHOTOS)
    processor = transformers.AutoImageProcessor.from_pretrained(name)

    def stock(dtype: torch.dtype) -> Any:
        return transformers.SiglipVisionModel.from_pretrained(name, dtype=dtype).to(DEVICE)

    @torch.inference_mode()
    def theirs(model: Any) -> None:
        for batch in in_batches(paths, max(8, images_at_once(DEVICE))):
            pixels = processor([Image.open(path) for path in batch], return_tensors="pt").pixel_values
            model(pixels.to(DEVICE, model.dtype)).last_hidden_state.cpu()

    exact = stock(torch.float32)
    peers = [("The stock processor and model, float32", partial(theirs, exact), 2.0)]
    peers.append(("As many operations of plain matrix products", _products_of(exact), 0.7))
    if BFLOAT16:
        peers.append(("The stock processor and model, bfloat16", partial(theirs, stock(torch.bfloat16)), 1))
    if DEVICE.type == "cpu":
        peers.append(("OpenVINO", _openvino(exact, processor, paths), 1.4))
    ours = {_WORK: _filling(bench, "auto")} | ({} if BFLOAT16 else {f"{_WORK}, `int8`": _filling(bench, "int8")})
    times = in_turns(*ours.values(), *(work for _, work, _ in peers), rounds=3)
    for work, own in zip(ours, times, strict=False):
        for (peer, _, target), taken in zip(peers, times[len(ours) :], strict=True):
            yield Line(work, peer, own, taken, target)


def _filling(bench: Bench, precision: Any) -> Callable[[], None]:
    settings, paths = Checkpoint.read(bench.model).settings().encoder, bench.photos(_PHOTOS)
    encoder = FrozenEncoder(replace(settings, precision=precision), DEVICE)

    def fill() -> None:
        with bench.cold_cache():
            PhotoFiles(paths, content_digests(paths)).features(encoder, DiskCache())

    return fill


def _products_of(model: Any) -> Callable[[], object]:
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # whose products are counted
        model(torch.zeros(1, 3, 224, 224, device=DEVICE))
    left, right = torch.randn(2, 2048, 2048, device=DEVICE, dtype=torch.bfloat16 if BFLOAT16 else torch.float32)
    products = round(_PHOTOS * counter.get_total_flops() / (2 * 2048**3))
    return lambda: [(left @ right.T).shape for _ in range(products)]


def _openvino(model: Any, processor: Any, paths: Sequence[Path]) -> Callable[[], None]:
    """Tuned for throughput, in the precision that it picks for this CPU."""
    import openvino

    converted = openvino.convert_model(torch.export.export(model, (torch.zeros(1, 3, 224, 224),)))
    queue = openvino.AsyncInferQueue(openvino.compile_model(converted, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"}))

    def encode() -> None:
        for path in paths:
            queue.start_async(processor(Image.open(path), return_tensors="np").pixel_values)
        queue.wait_all()

    return encode


def avx2(bench: Bench) -> Iterator[Line]:
    """In a process of its own, since the libraries choose their instructions as they load."""
    if DEVICE.type == "cpu":
        command = [sys.executable, "-m", __name__, bench.root, bench.model, bench.scratch]
        times = json.loads(subprocess.check_output(command, env=os.environ | _ONLY_AVX2))
        yield Line(f"{_WORK}, `int8`, held to AVX2", "Our float32, held alike", *times, 2)


def busy_cores(bench: Bench) -> Iterator[Line]:
    command = [COMMAND, "caption", bench.model, bench.photos(_PHOTOS)[0].parent]
    with ExitStack() as others:
        for _ in os.sched_getaffinity(0):
            others.callback(others.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        times = in_turns(partial(run, *command), partial(run, "env", "OMP_NUM_THREADS=1", *command), rounds=1)
    yield Line(f"`caption` of {_PHOTOS} photos, with a busy process on each core", "One thread", *times, 1 / 1.1)


if __name__ == "__main__":
    tune_memory()
    held = Bench(*map(Path, sys.argv[1:]))
    print(json.dumps(in_turns(_filling(held, "int8"), _filling(held, "float32"), rounds=2)))
