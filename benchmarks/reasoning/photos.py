"""Paired questions on minival's photos: our model on all, and beside two peers on a sample.

.venv/bin/python -m benchmarks.reasoning.photos DATA_ROOT MODEL [--peers] [--mirror]

With `left-out` in MODEL's place, it trains one whose boxes lack ten categories, and asks about those.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean

from PIL import Image, ImageOps

import vqa_enrich
from benchmarks.reasoning import peers
from benchmarks.reasoning.box_questions import KINDS, Item, items_of
from benchmarks.reasoning.training import train_default
from data_modules.coco import coco_boxes
from data_modules.formats.boxes import read_boxes
from vqa_enrich.inputs.records import Box
from vqa_enrich.metrics.answers import normalize_answer

LEFT_OUT = {"bus", "bench", "dog", "zebra", "umbrella", "surfboard", "cup", "pizza", "couch", "laptop"}
_SAMPLE, _MIRRORED = 20, 100  # items of each kind


def minival(root: Path) -> dict[Path, list[Box]]:
    boxes = read_boxes(coco_boxes("val2014").path(root))
    ids = map(int, (root / "coco/minival.txt").read_text().split())
    return {root / f"coco/val2014/COCO_val2014_{i:012d}.jpg": boxes.get(f"coco:{i}", []) for i in ids}


def answered(ask: peers.Ask, items: Sequence[Item]) -> dict[Item, list[str]]:
    given = {}
    for photo, group in groupby(sorted(items, key=lambda item: item.photo), lambda item: item.photo):
        own = list(group)
        answers = iter(ask(photo, tuple(question for item in own for question in item.questions)))
        given |= {item: [normalize_answer(next(answers)) for _ in item.questions] for item in own}
    return given


def row(name: str, given: dict[Item, list[str]]) -> str:
    def is_right(item: Item) -> bool:
        """A peer may answer "left side" or "yes there is"."""
        return all(f"{ours} ".startswith(f"{true} ") for ours, true in zip(given[item], item.answers, strict=True))

    scores = [100 * fmean(is_right(item) for item in given if item.kind == kind) for kind in KINDS]
    return f"| {name} | {' | '.join(f'{score:.0f}' for score in scores)} | {fmean(scores):.1f} |"


def sample(items: Sequence[Item], kinds: Sequence[str], size: int) -> list[Item]:
    of_kinds = ([item for item in items if item.kind == kind] for kind in kinds)
    return [item for own in of_kinds for item in random.Random(0).sample(own, min(size, len(own)))]


def flips_in_a_mirror(ask: peers.Ask, given: dict[Item, list[str]], scratch: Path) -> float:
    items = sample(list(given), ["Left/right", "Which side"], _MIRRORED)
    for photo in {item.photo for item in items}:
        ImageOps.mirror(Image.open(photo)).save(scratch / f"{photo.stem}.png")
    mirrored = {item: item._replace(photo=scratch / f"{item.photo.stem}.png") for item in items}
    theirs = answered(ask, list(mirrored.values()))
    return fmean(given[item][0] != theirs[other][0] for item, other in mirrored.items())


def without_categories(source: Path, root: Path) -> Path:
    """A data root whose boxes lack LEFT_OUT."""
    (root / "coco/annotations").mkdir(parents=True)
    for name in ("vqa1", "coco/train2014", "coco/val2014"):
        (root / name).symlink_to(source / name)
    for file in map(coco_boxes, ("train2014", "val2014")):
        content = json.loads(file.path(source).read_text())
        dropped = {category["id"] for category in content["categories"] if category["name"] in LEFT_OUT}
        content["annotations"] = [box for box in content["annotations"] if box["category_id"] not in dropped]
        file.path(root).write_text(json.dumps(content))
    return root


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=lambda path: Path(path).resolve())
    parser.add_argument("model")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--mirror", action="store_true")
    options = parser.parse_args()
    root, path = options.root, options.model
    items = items_of(minival(root), LEFT_OUT if path == "left-out" else set())
    if path == "left-out":
        data = without_categories(root, scratch / "data")
        path = train_default(scratch, f"--data.root={data}", f"--data.holdout={root / 'coco/minival.txt'}")
    model = vqa_enrich.load(path)

    def ask(photo: Path, questions: tuple[str, ...]) -> list[str]:
        return [answer.answer for answer in model.ask(photo, questions)]

    given = answered(ask, items)
    print(f"| | {' | '.join(KINDS)} | Mean |")
    print(f"| Items | {' | '.join(str(sum(item.kind == kind for item in items)) for kind in KINDS)} | |")
    print(row("Ours", given), flush=True)
    opposites = [
        answers for item, answers in given.items() if item.kind in ("Left/right", "Above/below", "Size", "More")
    ]
    print(
        f"The opposite question flips {fmean(one != other for one, other in opposites):.1%} of {len(opposites)} answers"
    )
    if options.mirror:
        print(f"A mirror flips {flips_in_a_mirror(ask, given, scratch):.1%} of the answers on left and right")
    if options.peers:
        some = sample(items, KINDS, _SAMPLE)
        print(row("Ours, on the sample", {item: given[item] for item in some}))
        for name, load in (("BLIP-VQA base", peers.blip), ("SmolVLM-256M", peers.smolvlm)):
            print(row(name, answered(load(), some)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
