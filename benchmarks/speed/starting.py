"""How soon a command answers."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import vqa_enrich
from benchmarks.reasoning.peers import blip, smolvlm
from benchmarks.speed.measuring import BFLOAT16, COMMAND, DEVICE, Bench, Line, in_turns, run, seconds
from vqa_enrich.checkpoints.checkpoint import Checkpoint

_ONE_PHOTO = f"""
import sys, torch, transformers
from PIL import Image
name, path = sys.argv[1:]
options = {{"local_files_only": True, "dtype": torch.{"bfloat16" if BFLOAT16 else "float32"}}}
model = transformers.SiglipVisionModel.from_pretrained(name, **options).to("{DEVICE}")
processor = transformers.AutoImageProcessor.from_pretrained(name, local_files_only=True)
pixels = processor(Image.open(path), return_tensors="pt").pixel_values
with torch.inference_mode():
    model(pixels.to(model.device, model.dtype)).pooler_output.cpu()
"""


def cold_start(bench: Bench) -> Iterator[Line]:
    name, (photo,) = Checkpoint.read(bench.model).settings().encoder.name, bench.photos(1)
    known, new, theirs = in_turns(
        partial(run, COMMAND, "ask", bench.model, photo, "What color is the dog?"),
        partial(run, COMMAND, "ask", bench.model, photo, "What color is the marmoset?"),
        partial(run, sys.executable, "-c", _ONE_PHOTO, name, photo),
        rounds=3,
    )
    peer = "Importing, loading the encoder and encoding a photo"
    yield Line("`ask`, cold start", peer, known, theirs, 1 / 1.5)
    yield Line("The same with a word that training lacked", peer, new, theirs, 1 / 1.5)


def further_question(bench: Bench) -> Iterator[Line]:
    model, first, further = vqa_enrich.load(bench.model), [], []
    model.load_all_parts()
    for photo, (_, asked) in zip(bench.photos(64), bench.asked, strict=False):
        for turn, question in enumerate(asked):
            (further if turn else first).append(seconds(partial(model.ask, photo, question.text)))
    yield Line(
        "A further question on a photo, mean", "The first, with the model loaded", fmean(further), fmean(first), 4
    )


def whole_models(bench: Bench) -> Iterator[Line]:
    """The peers encode each photo once, as we do."""
    model = vqa_enrich.load(bench.model)
    model.load_all_parts()
    asked = [
        (photo, tuple(question.text for question in questions))
        for photo, (_, questions) in zip(bench.photos(7), bench.asked, strict=False)
    ]

    def asking(ask: Callable[..., object]) -> Callable[[], object]:
        unseen = iter(asked)
        return lambda: ask(*next(unseen))

    ours, *theirs = in_turns(*map(asking, (model.ask, smolvlm(), blip())), rounds=len(asked) - 1)
    for peer, taken, target in zip(("SmolVLM-256M", "BLIP-VQA base"), theirs, (5, 2), strict=True):
        yield Line("A new photo with three questions", peer, ours, taken, target)


def help_and_typos(bench: Bench) -> Iterator[Line]:
    *ours, theirs = in_turns(
        partial(run, COMMAND, "--help"),
        partial(run, COMMAND, "fit", "--help"),
        partial(run, COMMAND, "aks", status=2),
        partial(run, sys.executable, "-c", "import torch"),
        rounds=3,
    )
    for work, taken in zip(("`--help`", "`fit --help`", "A mistyped command"), ours, strict=True):
        yield Line(work, "`import torch`", taken, theirs, 1)
