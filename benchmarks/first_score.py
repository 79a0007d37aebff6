"""From an empty cache to a score on all of Flickr8k's test photos. The published BLEU-4 to beat is 21.3.

.venv/bin/python -m benchmarks.first_score DATA_ROOT [OPTIONS OF FIT]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.recipes import read_scores


def main(scratch: Path, root: str, *options: str) -> None:
    def command(*args: str) -> None:
        places = [f"--data.root={root}", "--data.download=false", f"--trainer.default_root_dir={scratch}"]
        subprocess.run([sys.executable, "-m", "lightning_app", *args, *places], stdout=sys.stderr, check=True)

    os.environ["VQA_ENRICH_CACHE"], start = str(scratch / "cache"), time.monotonic()
    command("fit", "--config=captioner/default", *options)
    command("test", f"--ckpt_path={scratch / 'captioner.ckpt'}", "--data.photos=null", "--run.name=whole")
    scores = read_scores(scratch / "whole")["test"]
    print(f"{(time.monotonic() - start) / 60:.1f} minutes: BLEU-4 {scores['bleu4']:.2f}, CIDEr {scores['cider']:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
