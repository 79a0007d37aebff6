"""Accuracy among four choices, of which the model never learnt at least one, on the slice's validation questions.

    .venv/bin/python -m benchmarks.choices DATA_ROOT MODEL

The wrong choices are answers to other questions of the same type. Yes/no and number questions are left out.
"""

import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import vqa_enrich
from data_modules.vqa import VQADataModule
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.metrics.vqa import credit
from vqa_enrich.nmn.choices import offer_of


def main(root: Path, path: str) -> None:
    val = VQADataModule(root=str(root), holdout=str(root / "coco/minival.txt")).split("val")
    asked = [(photo.path, q) for photo, questions in val.examples for q in questions if q.answer_type == "other"]
    by_type = defaultdict(list)
    for _, question in asked:
        by_type[question.question_type].append(question.answers[0])

    network, rng, cases = Checkpoint.read(path).network(), random.Random(0), []
    for photo, question in asked:
        choices, others = {question.answers[0]}, by_type[question.question_type]
        while len(set(others)) > 8 and len(choices) < 4:
            choices.add(rng.choice(others))
        if len(choices) == 4 and (new := offer_of(network.classes, sorted(choices), as_typed=True).new):
            cases.append((photo, question, sorted(choices), question.answers[0] in new))

    answers = vqa_enrich.load(path).stream_answers((photo, q.text, choices) for photo, q, choices, _ in cases)
    rows = [
        (is_new, credit(answer.answer, question.answers), answer.confidence)
        for answer, (_, question, _, is_new) in zip(answers, cases, strict=True)
    ]
    for name, kept in {"All": (True, False), "The right one is new": (True,), "It is known": (False,)}.items():
        _, credits, confidences = zip(*(row for row in rows if row[0] in kept), strict=True)
        print(f"{name}: {fmean(credits):.1%} of {len(credits)}, at a mean confidence of {fmean(confidences):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
