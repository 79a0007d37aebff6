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


class Row(NamedTuple):
    image: Path
    question: str
    answer: str
    split: str


def train_default(scratch: Path, *options: str) -> Path:
    """Gives the checkpoint."""
    _run(scratch, "fit", "--config", default_recipe("vqa"), "--model.network.use_caption=false", *options)
    return scratch / "vqa.ckpt"


def answers_to_test_rows(rows: Sequence[Row], scratch: Path, *options: str) -> dict[Row, str]:
    """Of a model that is trained on the table's other rows, as a user would do it."""
    with (table := scratch / "questions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("question_id", *Row._fields), *((i, *row) for i, row in enumerate(rows))])
    model = train_default(scratch, f"--dataset={table}", "--data.train_on_val=true", *options)
    _run(scratch, "predict", f"--ckpt_path={model}", "--run.name=predicted")
    results = json.loads((scratch / "predicted/results.json").read_text())
    return {rows[int(result["question_id"])]: result["answer"] for result in results}


def _run(scratch: Path, *arguments: str) -> None:
    with redirect_stdout(sys.stderr):
        train([*arguments, "--data.download=false", f"--trainer.default_root_dir={scratch}"])
