"""DAQUAR, from its table alone.

.venv/bin/python -m benchmarks.reasoning.daquar DATA_ROOT test|val [OPTIONS OF FIT]

`val` scores every fifth of the official training photos, for choosing settings.
"""

import csv
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.reasoning.training import Row, answers_to_test_rows, exact_match

_PARTS = {"All": "", "Left or right": r"\b(left|right)\b", "Counts": "^how many"}


def rows_of(folder: Path, scored: str) -> list[Row]:
    train, test = ((folder / f"{split}_images_list.txt").read_text().split() for split in ("train", "test"))
    splits = dict.fromkeys(train, "train") | dict.fromkeys(test if scored == "test" else train[::5], "test")
    with (folder / "data.csv").open(newline="") as file:
        return [
            Row(folder / "images" / f"{row['image_id']}.jpg", row["question"], row["answer"], splits[row["image_id"]])
            for row in csv.DictReader(file)
            if row["image_id"] in splits
        ]


def main(scratch: Path, root: str, scored: str, *options: str) -> None:
    rows = rows_of(Path(root).resolve() / "daquar", scored)
    given = answers_to_test_rows(rows, scratch, *options)
    for name, pattern in _PARTS.items():
        part = [(row, answer) for row, answer in given if re.search(pattern, row.question)]
        print(f"{name}: {exact_match(part)}")
    print(f"Always 2: {exact_match([(row, '2') for row, _ in part])}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
