"""How often a caption holds the answer, and how often each named row then gives it. Run `make results` first.

.venv/bin/python -m benchmarks.caption_overlap DATA_ROOT nmn nmn_caption nmn_caption_copied
"""

import sys
from pathlib import Path

import torch

from benchmarks.recipes import RUNS, checkpoint
from data_modules.frozen_text import cached_captions
from data_modules.vqa import VQADataModule
from data_modules.vqa_format import read_answer_results
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.metrics.vqa import credit


def words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in normalize_answer(text).split()}


if __name__ == "__main__":
    data = VQADataModule(root=sys.argv[1], holdout=str(Path(sys.argv[1], "coco/minival.txt")), download=False)
    captioner = FrozenCaptioner(Checkpoint.read(checkpoint("coco_default")), torch.device("cpu"))
    for split in (data.split("train"), data.split("val")):
        captions = cached_captions(captioner, split.paths, split.digests)
        pairs = ((q, caption) for e, caption in zip(split.examples, captions, strict=True) for q in e.items)
        held = [q for q, caption in pairs if set() < words(q.answers[0]) <= words(caption)]
        print(f"{split.name}: the caption holds the answer of {len(held) / len(split.items):.1%} of the questions")
    for row in sys.argv[2:]:
        answers = read_answer_results(RUNS / row / "predict/results.json")
        print(f"{row} gets {sum(credit(answers[q.id], q.answers) for q in held) / len(held):.1%} of those in val")
