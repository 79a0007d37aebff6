"""Trains the default recipe for a benchmark. It reads no captions, so that no captioner's knowledge gets in."""

import csv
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
    shared = ["--model.network.use_caption=false", "--data.download=false", f"--trainer.default_root_dir={scratch}"]
    with redirect_stdout(sys.stderr):
        train(["fit", "--config", default_recipe("vqa"), *shared, *options])
    return scratch / "vqa.ckpt"


def answers_to_test_rows(rows: Sequence[Row], scratch: Path, *options: str) -> list[tuple[Row, str]]:
    """Of a model that is trained on the table's other rows, as a user would do it."""
    tested = {row.image for row in rows if row.split == "test"}
    shares_photos = any(row.image in tested for row in rows if row.split != "test")
    with (table := scratch / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("question_id", *Row._fields), *((n, *row) for n, row in enumerate(rows))])

    data = [f"--dataset={table}", "--data.train_on_val=true", f"--data.shared_photos={shares_photos}"]
    train_default(scratch, *data, "--run.name=fit", *options)
    with (scratch / "fit/test_predictions.csv").open(encoding="utf-8") as file:
        return [(rows[int(line["question_id"])], line["answer"]) for line in csv.DictReader(file)]


def exact_match(given: Sequence[tuple[Row, str]]) -> str:
    credits = [credit(answer, [row.answer], as_typed=True) for row, answer in given]
    return "{:.1f} ({:.1f} to {:.1f}) of {:,}".format(*mean_credit(credits, [row.image for row, _ in given]))
