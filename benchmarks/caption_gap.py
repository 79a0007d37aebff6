"""How much better are a captioner's captions of its own training images, and what can captions tell the NMN?

    .venv/bin/python -m benchmarks.caption_gap DATA_ROOT [TEMPERATURE...]

Run `make results` first. Yes/no questions are left out, since no caption holds their answer.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.recipes import RUNS, checkpoint
from data_modules.coco import CocoDataModule
from data_modules.features import evenly_spaced
from data_modules.frozen_text import cached_captions
from data_modules.records import Question, Split
from data_modules.vqa import VQADataModule
from data_modules.vqa_format import read_answer_results
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.metrics.vqa import credit
from vqa_enrich.nmn.copying import stems
from vqa_enrich.tokens import tokenize

_TRAINING_IMAGES = 4000


def holding(split: Split[Question], captions: Sequence[str]) -> dict[Question, bool]:
    """Whether each open question's answer is in its image's caption."""
    return {
        question: set() < set(stems(question.answers[0].split())) <= set(stems(tokenize(caption)))
        for example, caption in zip(split.examples, captions, strict=True)
        for question in example.items
        if question.answer_type != "yes/no"
    }


def main(root: str, temperatures: list[float]) -> None:
    options = {"root": root, "holdout": str(Path(root, "coco/minival.txt")), "download": False}
    vqa, coco = VQADataModule(**options), CocoDataModule(**options)
    references = {e.photo.id: e.items for name in ("train", "val") for e in coco.split(name).examples}
    captioner = FrozenCaptioner(Checkpoint.read(checkpoint("coco_default")), torch.device("cpu"))

    train, val = vqa.split("train"), vqa.split("val")
    known = [place for place, example in enumerate(train.examples) if example.photo.id in references]
    some = [known[place] for place in evenly_spaced(len(known), _TRAINING_IMAGES)]
    train = train.subset(some)
    for split, temperature in [(val, 0.0), *((train, temperature) for temperature in [0.0, *temperatures])]:
        captions = cached_captions(captioner, split.paths, split.digests, temperature)
        cider = caption_scores(captions, [references[example.photo.id] for example in split.examples])["cider"].value
        held = fmean(holding(split, captions).values())
        print(f"{split.name}, temperature {temperature}: CIDEr {cider:.1f}, holds {held:.1%} of the answers")

    sources = {
        "the generated caption": cached_captions(captioner, val.paths, val.digests),
        "one person's caption": [references[example.photo.id][0] for example in val.examples],
    }
    for source, captions in sources.items():
        held = [question for question, holds in holding(val, captions).items() if holds]
        print(f"{source} holds the answer of {len(held) / len(val.items):.1%} of all validation questions")
        for row in ("no_captions", "default"):
            runs = map(read_answer_results, RUNS.glob(f"{row}_?/predict/results.json"))
            if credits := [credit(answers[q.id], q.answers) for answers in runs for q in held]:
                print(f"  {row} gets {fmean(credits):.1%} of those")


if __name__ == "__main__":
    main(sys.argv[1], [float(value) for value in sys.argv[2:]] or [0.8])
