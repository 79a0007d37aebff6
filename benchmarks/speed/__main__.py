"""Times vqa-enrich beside its peers, and through each of its interfaces. Prints the tables of docs/performance.md.

    make bench DATA=DATA_ROOT MODEL=runs/vqa.ckpt [ARGS="encoding search"]

MODEL is of the default VQA recipe. Keep the machine otherwise idle. Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path

import torch
import transformers

from benchmarks.speed import encoding, interfaces, networks, sizes, starting, training
from benchmarks.speed.measuring import BFLOAT16, DEVICE, Bench
from lightning_app.cli.memory import tune_memory
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.errors import UserError

COMPARISONS = [
    *(encoding.encoding, encoding.avx2, encoding.busy_cores),
    *(training.vit_bert, training.epochs, networks.search, networks.modules, networks.scorers, networks.vocabulary),
    *(starting.cold_start, starting.further_question, starting.whole_models, starting.help_and_typos),
]
GROWTHS = [interfaces.commands, interfaces.python, interfaces.http, interfaces.replier]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def main() -> int:
    names = [part.__name__ for part in (*COMPARISONS, sizes.sizes, *GROWTHS)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("parts", nargs="*", default=names, help=f"some of: {', '.join(names)}")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(names):
        parser.error(f"There is no part {unknown.pop()}. Choose from: {', '.join(names)}.")
    Checkpoint.read(options.model, "vqa")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    tune_memory()  # as the command does. The peers in this process gain too.
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    precision = "bfloat16" if BFLOAT16 else "float32"
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{DEVICE}, {torch.get_num_threads()} threads, {precision}, {versions}")

    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.root.resolve(), options.model.resolve(), Path(scratch))
        if comparisons := [part for part in COMPARISONS if part.__name__ in options.parts]:
            header("Work", "Beside", "Ours", "Theirs", "Speed", "Target")
        for line in (line for part in comparisons for line in part(bench)):
            missed |= line.speed < line.target
            target = f"{line.target:.2g}x" + (", missed" if line.speed < line.target else "")
            row(line.work, line.peer, duration(line.ours), duration(line.theirs), f"{line.speed:.2f}x", target)
        if "sizes" in options.parts:
            header("What", "GB", "Target")
            for what, gigabytes, most in sizes.sizes(bench):
                missed |= gigabytes > most
                row(what, f"{gigabytes:.2f}", f"{most}" + (", missed" if gigabytes > most else ""))
        if growths := [part for part in GROWTHS if part.__name__ in options.parts]:
            header("Work", "Items", "Time", "Peak memory, GB")
        for work, counts, seconds, gigabytes in (growth for part in growths for growth in part(bench)):
            peaks = " / ".join(f"{peak:.2f}" for peak in gigabytes)
            row(work, " / ".join(f"{count:,}" for count in counts), " / ".join(map(duration, seconds)), peaks)
    return int(missed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(f"error: {error}")
