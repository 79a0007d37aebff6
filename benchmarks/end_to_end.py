"""Run the documented make commands on real data, and print each one's scores, time and peak memory.

    .venv/bin/python benchmarks/end_to_end.py DATA_ROOT flickr8k|vqa

Each benchmark starts from an empty cache, which is deleted afterwards unless --cache names its place.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
FROZEN_WORK = ("Encoding images", "Captioning images", "Parsing questions", "Encoding answers")


def make(target: str, *variables: str) -> Path:
    """Gives the run's best checkpoint."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.monotonic()
        command = ["make", target, *variables, "ARGS=--data.download=false"]
        process = subprocess.Popen(command, cwd=CHECKOUT, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        minutes = (time.monotonic() - start) / 60
        output.seek(0)
        log = output.read()
    if status:
        raise SystemExit(log[-2000:])
    checkpoint = Path(log.rpartition("Best checkpoint: ")[2].strip())
    scores = json.loads((checkpoint.parents[1] / "scores.json").read_text())
    report = {
        "command": " ".join(command),
        "minutes": round(minutes, 1),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),  # Linux counts mapped features too, and in KiB
        "frozen_work": [work for work in FROZEN_WORK if work in log],
    }
    for split, values in scores.items():
        report[split] = {name: round(value, 2) for name, value in values.items() if "question_type" not in name}
    print(json.dumps(report), flush=True)
    return checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("benchmark", choices=["flickr8k", "vqa"])
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    data = f"DATA={options.root.resolve()}"
    with tempfile.TemporaryDirectory() as empty:
        os.environ["VQA_ENRICH_CACHE"] = str(options.cache.resolve() if options.cache else empty)
        if options.benchmark == "flickr8k":
            make("train-captioner", data)
        else:
            holdout = f"HOLDOUT={options.root.resolve() / 'coco/minival.txt'}"
            captioner = make("train-captioner", "DATASET=coco", data, holdout)
            for _ in ("first", "again"):
                make("train-vqa", data, holdout, f"CAPTIONER={captioner}")


if __name__ == "__main__":
    main()
