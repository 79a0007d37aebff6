"""How much better are a captioner's captions of its own training images, and what can captions tell the NMN?

    .venv/bin/python -m benchmarks.caption_gap DATA_ROOT [TEMPERATURE...]

It needs the runs of `flat_0` to `flat_2` and `flat_no_captions_0` to `flat_no_captions_2`, from `make results`.
Yes/no questions are left out, since no caption holds their answer.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.recipes import checkpoint, predictions
from benchmarks.rows import seeds_of
from data_modules.cache.disk import DiskCache
from data_modules.coco import CocoDataModule
from data_modules.vqa import VQADataModule
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.photos import evenly_spaced
from vqa_enrich.inputs.records import Question, Split
from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.nmn.parts.copying import stems
from vqa_enrich.sources.base import Asked
from vqa_enrich.sources.captioner import FrozenCaptioner
from vqa_enrich.text.tokens import tokenize

_TRAINING_IMAGES = 4000


def holding(split: Split[Question], captions: Sequence[str]) -> dict[Question, bool]:
    """Whether each open question's answer is in its image's caption."""
    return {
        question: set() < set(stems(question.answers[0].split())) <= set(stems(tokenize(caption)))
        for example, caption in zip(split.examples, captions, strict=True)
        for question in example.items
        if question.answer_type != "yes/no"
    }


def captions_of(split: Split[Question], temperature: float) -> list[str]:
    captioner = FrozenCaptioner(Checkpoint.read(checkpoint("coco_default")), torch.device("cpu"), temperature)
    asked = Asked.of(split, for_training=True)
    return list(dict(zip(asked.image, captioner.texts(asked, DiskCache()), strict=True)).values())


def main(root: str, temperatures: list[float]) -> None:
    options = {"root": root, "holdout": str(Path(root, "coco/minival.txt")), "download": False}
    vqa, coco = VQADataModule(**options), CocoDataModule(**options)
    references = {e.photo.id: e.items for name in ("train", "val") for e in coco.split(name).examples}

    train, val = vqa.split("train"), vqa.split("val")
    known = [place for place, example in enumerate(train.examples) if example.photo.id in references]
    some = [known[place] for place in evenly_spaced(len(known), _TRAINING_IMAGES)]
    train = train.subset(some)
    for split, temperature in [(val, 0.0), *((train, temperature) for temperature in [0.0, *temperatures])]:
        captions = captions_of(split, temperature)
        cider = caption_scores(captions, [references[example.photo.id] for example in split.examples])["cider"].value
        held = fmean(holding(split, captions).values())
        print(f"{split.name}, temperature {temperature}: CIDEr {cider:.1f}, holds {held:.1%} of the answers")

    sources = {
        "the generated caption": captions_of(val, 0),
        "one person's caption": [references[example.photo.id][0] for example in val.examples],
    }
    for source, captions in sources.items():
        held = [question for question, holds in holding(val, captions).items() if holds]
        print(f"{source} holds the answer of {len(held) / len(val.items):.1%} of all validation questions")
        ids = {str(question.id) for question in held}
        for row in ("flat_no_captions", "flat"):
            lines = (line for seed in seeds_of(row) for line in predictions(seed, "val"))
            share = fmean(float(line["credit"]) for line in lines if line["question_id"] in ids)
            print(f"  {row} gets {share:.1%} of those")


if __name__ == "__main__":
    main(sys.argv[1], [float(value) for value in sys.argv[2:]] or [0.8])
