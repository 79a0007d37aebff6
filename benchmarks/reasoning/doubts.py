"""How often a model of the slice doubts its answer: where it should, and where it shouldn't.

.venv/bin/python -m benchmarks.reasoning.doubts DATA_ROOT MODEL
"""

import random
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import vqa_enrich
from benchmarks.reasoning.photos import minival

_PHOTOS = 150
_NONSENSE = ("florp", "quazzle", "wibnit", "grunkel", "snerth")


def main(root: Path, path: Path) -> None:
    model, rng, photos = vqa_enrich.load(path), random.Random(0), minival(root)
    categories, answers = sorted({box.category for boxes in photos.values() for box in boxes}), defaultdict(list)
    for photo in [photo for photo, boxes in photos.items() if boxes][:_PHOTOS]:
        absent = [name for name in categories if name not in {box.category for box in photos[photo]}]
        things = {
            "A thing that is there": rng.choice(photos[photo]).category,
            "One that isn't": rng.choice(absent),
            "A nonsense word": rng.choice(_NONSENSE),
        }
        for case, thing in things.items():
            answers[case].append(model.ask(photo, f"What color is the {thing}?"))
    for scan in vqa_enrich.photos_in(root / "vqa_rad")[:50]:
        answers["A radiology scan"].append(model.ask(scan, "Is it daytime?"))
    for case, given in answers.items():
        doubted, confidence = fmean(bool(a.doubts) for a in given), fmean(a.confidence for a in given)
        print(f"| {case} | {len(given)} | {doubted:.0%} | {confidence:.2f} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
