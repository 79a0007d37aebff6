"""Index a JSON Lines file of abstracts, then ten times as many, and print each run's time and peak memory.

    .venv/bin/python -m benchmarks.indexing ABSTRACTS.jsonl.bz2 [OPTIONS OF vqa-enrich index]

Each copy of an article gets a title and a word of its own, so the vocabulary grows too. Linux only.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from data_modules.formats.abstracts import read_abstracts


def write_copies(source: Path, copies: int, path: Path) -> None:
    with path.open("w") as file:
        for copy in range(copies):
            for row, (title, text, _) in enumerate(read_abstracts(source)):
                print(json.dumps({"title": f"{copy} {title}", "text": f"{text} w{copy}x{row}"}), file=file)


def measure(command: list[str]) -> str:
    start, process, peaks = time.monotonic(), subprocess.Popen(command), {}
    while process.poll() is None:
        with suppress(OSError, TypeError):  # a process may end at any point
            for pid in [process.pid, *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]:
                peaks[pid] = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    python, *others = peaks.values()
    return f"{time.monotonic() - start:.0f} s; peak MB: Python {python:.0f}, Lucene's process {max(others):.0f}"


if __name__ == "__main__":
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            write_copies(Path(sys.argv[1]), copies, Path(scratch, "copies.jsonl"))
            index = ["index", f"{scratch}/copies.jsonl", "--out", f"{scratch}/index", *sys.argv[2:]]
            print(f"{copies} x: {measure([sys.executable, '-m', 'lightning_app', *index])}", flush=True)
