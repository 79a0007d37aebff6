"""Train every recipe on real data with the documented make commands, and keep each result in benchmarks/results/.

    make results DATA=DATA_ROOT [ARGS="nmn nmn_caption"]

A row whose stored result has today's settings is skipped, unless it is named. The data root needs coco/minival.txt.
"""

import argparse
import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.caption_faults import caption_faults
from benchmarks.report import CHECKOUT, RESULTS, is_stale, write_report
from benchmarks.rows import ROWS, TABLES, Row
from vqa_enrich.hardware import best_device, has_bfloat16
from vqa_enrich.metrics.intervals import headline, values_of

RUNS = CHECKOUT / "runs" / "results"
FROZEN_WORK = (b"Encoding ", b"Captioning images", b"Parsing questions", b"Retrieving articles")


def checkpoint(name: str) -> Path:
    return RUNS / name / "checkpoints" / "best.ckpt"


def measure(row: Row, root: Path) -> dict[str, Any]:
    variables = [f"RECIPE={row.recipe}", f"DATASET={row.dataset}", f"DATA={root}"]
    if row.dataset in TABLES:
        table, test = TABLES[row.dataset]
        variables[1:] = [f"DATASET={root / table}", f"TEST={root / test}"]
    elif row.dataset != "flickr8k":
        variables.append(f"HOLDOUT={root / 'coco/minival.txt'}")
    if row.captioner:
        if not (RUNS / row.captioner / "scores.json").exists():
            run_row(next(other for other in ROWS if other.name == row.captioner), root)
        variables.append(f"CAPTIONER={checkpoint(row.captioner)}")
    args = [*row.args, "--data.download=false", f"--trainer.default_root_dir={RUNS}", f"--run.name={row.name}"]
    command = ["make", f"train-{row.task}", *variables, f"ARGS={' '.join(args)}"]
    cost = timed(command, RUNS / row.name) or timed(command, RUNS / row.name)
    assert cost, "the cache was filled twice"

    folder = RUNS / row.name
    with (folder / "metrics.csv").open() as file:
        monitor = "val/cider" if row.task == "captioner" else "val/accuracy"
        epochs = [round(float(line[monitor]), 2) for line in csv.DictReader(file) if line.get(monitor)][:-1]
    scores = read_scores(folder)
    result = {"recipe": row.recipe, "dataset": row.dataset, "args": row.args, "captioner": row.captioner}
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=CHECKOUT, text=True).strip()
    result |= {"settings": row.settings, "commit": commit}
    result |= {
        "cores": len(os.sched_getaffinity(0)),
        "torch": version("torch"),
        "bfloat16": has_bfloat16(best_device()),
    }
    result |= {**cost, "by_epoch": epochs, **scores}
    if row.also_on:
        result[row.also_on] = read_scores(reuse(row, "validate", f"--data.dataset={row.also_on}"))["val"]
    if row.dataset == "flickr8k":
        result["faults"] = caption_faults([line["caption"] for line in predictions(row, "test")])
    return result | (
        credit_by_image(predictions(row, "test" if row.dataset in TABLES else "val")) if row.task == "vqa" else {}
    )


def read_scores(folder: Path) -> dict[str, dict[str, float]]:
    return {
        split: {name: round(value, 3) for name, value in values_of(headline(values)).items()}
        for split, values in json.loads((folder / "scores.json").read_text()).items()
    }


def reuse(row: Row, command: str, *options: str) -> Path:
    """Runs a command on the row's checkpoint, and gives that run's folder."""
    given = [f"--config={RUNS / row.name / 'config.yaml'}", f"--ckpt_path={checkpoint(row.name)}", *options]
    line = [sys.executable, "-m", "lightning_app", command, *given, f"--run.name={row.name}/{command}"]
    subprocess.run(line, cwd=CHECKOUT, check=True, capture_output=True)
    return RUNS / row.name / command


def predictions(row: Row, split: str) -> list[dict[str, str]]:
    with (RUNS / row.name / f"{split}_predictions.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def timed(command: list[str], folder: Path) -> dict[str, float] | None:
    """The whole command's time and memory. A run that had to fill the cache is ended after that, and gives None."""
    shutil.rmtree(folder, ignore_errors=True)
    log, start = bytearray(), time.monotonic()
    process = subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0)
    assert process.stdout
    try:
        while b"Epoch 0" not in log and (chunk := os.read(process.stdout.fileno(), 2**16)):
            log += chunk
        if b"Epoch 0" in log and any(work in log for work in FROZEN_WORK):
            return None
        log += process.stdout.read()
        _, process.returncode, usage = os.wait4(process.pid, 0)
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if process.returncode:
        raise SystemExit(log[-2000:].decode(errors="replace"))
    peak = usage.ru_maxrss * 1024  # Linux counts mapped features too, and in KiB
    return {"minutes": round((time.monotonic() - start) / 60, 2), "peak_gb": round(peak / 1e9, 2)}


def credit_by_image(results: list[dict[str, str]]) -> dict[str, list[float]]:
    """All that a paired bootstrap needs, so that rows can be compared without their checkpoints."""
    credits = defaultdict(list)
    for result in sorted(results, key=lambda result: result["question_id"].rjust(30)):
        credits[result["image"]].append(float(result["credit"]))
    sums = [json.loads(f"{sum(own):g}") for own in credits.values()]
    return {"credit_by_image": sums, "questions_by_image": list(map(len, credits.values()))}


def run_row(row: Row, root: Path) -> None:
    print(f"Running {row.name}", file=sys.stderr, flush=True)
    result = measure(row, root)
    lines = (f'  "{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in result.items())
    (RESULTS / f"{row.name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(row.name, {key: value for key, value in result.items() if not key.endswith("by_image")}, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("rows", nargs="*", help="rows to run again")
    options, rows = parser.parse_args(), {row.name: row for row in ROWS}
    if unknown := set(options.rows) - set(rows):
        parser.error(f"There is no row {unknown.pop()}. Choose from: {', '.join(rows)}.")
    for name in options.rows or rows:
        if options.rows or is_stale(rows[name]):
            run_row(rows[name], options.root.resolve())
    write_report()


if __name__ == "__main__":
    main()
