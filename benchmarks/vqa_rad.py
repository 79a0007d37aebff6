"""VQA-RAD (Lau et al., 2018), from its table alone.

.venv/bin/python -m benchmarks.vqa_rad DATA_ROOT test|val|new [OPTIONS OF FIT]

Its published split is by question, so every test scan is a training scan too, and `val` likewise scores every seventh
training question. `new` scores every fifth scan, which is then not trained on.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.reasoning.training import Row, answers_to_test_rows, exact_match
from vqa_enrich.metrics.typed_answers import answer_type


def rows_of(folder: Path, scored: str) -> list[Row]:
    def read(name: str) -> list[Row]:
        entries = json.loads((folder / f"{name}set.json").read_text())
        return [Row(folder / "images" / e["image_name"], e["question"], str(e["answer"]), name) for e in entries]

    train = read("train")
    if scored == "test":
        return train + read("test")
    new = set(sorted({row.image for row in train})[::5])
    held_out = [row.image in new if scored == "new" else number % 7 == 0 for number, row in enumerate(train)]
    return [row._replace(split="test") if is_held else row for row, is_held in zip(train, held_out, strict=True)]


def main(scratch: Path, root: str, scored: str, *options: str) -> None:
    given = answers_to_test_rows(rows_of(Path(root).resolve() / "vqa_rad", scored), scratch, *options)
    print(f"All: {exact_match(given)}")
    for name, is_closed in (("Yes or no", True), ("Others", False)):
        print(f"{name}: {exact_match([g for g in given if (answer_type(g[0].answer) == 'yes/no') == is_closed])}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
