"""Trains the default recipe for a benchmark. It reads no captions, so that no captioner's knowledge gets in."""

import csv
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from lightning_app.commands.training import train
from lightning_app.recipes import default_recipe
from vqa_enrich.metrics.intervals import mean_credit
from vqa_enrich.metrics.vqa import credit


class Row(NamedTuple):
    image: Path
    question: str
    answer: str
    split: str


def train_default(scratch: Path, *options: str) -> Path:
    """Gives the checkpoint."""
    _run(scratch, "fit", "--config", default_recipe("vqa"), "--model.network.use_caption=false", *options)
    return scratch / "vqa.ckpt"


def answers_to_test_rows(rows: Sequence[Row], scratch: Path, *options: str) -> list[tuple[Row, str]]:
    """Of a model that is trained on the table's other rows, as a user would do it."""
    tested = {row.image for row in rows if row.split == "test"}
    # One table keeps copies of the test photos out of training. A split by question needs two.
    by_question = any(row.image in tested for row in rows if row.split != "test")
    for name, splits in (("train.csv", ("train",) if by_question else ("train", "test")), ("test.csv", ("test",))):
        with (scratch / name).open("w", newline="") as file:
            numbered = ((number, *row) for number, row in enumerate(rows) if row.split in splits)
            csv.writer(file).writerows([("question_id", *Row._fields), *numbered])
    model = train_default(scratch, f"--dataset={scratch / 'train.csv'}", "--data.train_on_val=true", *options)
    _run(scratch, "predict", f"--ckpt_path={model}", f"--dataset={scratch / 'test.csv'}", "--run.name=predicted")
    results = json.loads((scratch / "predicted/results.json").read_text())
    return [(rows[int(result["question_id"])], result["answer"]) for result in results]


def exact_match(given: Sequence[tuple[Row, str]]) -> str:
    credits = [credit(answer, [row.answer], as_typed=True) for row, answer in given]
    return "{:.1f} ({:.1f} to {:.1f}) of {:,}".format(*mean_credit(credits, [row.image for row, _ in given]))


def _run(scratch: Path, *arguments: str) -> None:
    with redirect_stdout(sys.stderr):
        train([*arguments, "--data.download=false", f"--trainer.default_root_dir={scratch}"])
