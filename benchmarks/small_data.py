"""Trains a default recipe on 500 photos, for the epochs that large data gets and for more.

.venv/bin/python -m benchmarks.small_data DATA_ROOT captioner|vqa
"""

import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.recipes import checkpoint
from lightning_app.commands.training import train
from lightning_app.recipes import default_recipe

_PHOTOS = 500


def small_flickr8k(source: Path, root: Path) -> list[str]:
    """100 more training photos choose the epoch, and the dev split is scored in the test split's place."""
    source, root = source / "flickr8k", root / "flickr8k"
    root.mkdir()
    for name in ("Flicker8k_Dataset", "Flickr8k.token.txt"):
        (root / name).symlink_to(source / name)
    train, dev = ((source / f"Flickr_8k.{split}Images.txt").read_text().split() for split in ("train", "dev"))
    spread = train[::10]
    for split, names in {"train": spread[:_PHOTOS], "dev": spread[_PHOTOS:], "test": dev}.items():
        (root / f"Flickr_8k.{split}Images.txt").write_text("\n".join(names))
    return []


def small_vqa(source: Path, root: Path) -> list[str]:
    """The first photos of train2014, and the usual validation questions."""
    (root / "coco").symlink_to(source / "coco")
    (root / "vqa1").mkdir()
    held_out = set(map(int, (source / "coco/minival.txt").read_text().split()))
    for path in (source / "vqa1").glob("*2014_*.json"):
        content = json.loads(path.read_text())
        key = "questions" if "questions" in content else "annotations"
        kept = set(sorted({row["image_id"] for row in content[key]})[:_PHOTOS]) if "train" in path.name else held_out
        content[key] = [row for row in content[key] if row["image_id"] in kept]
        (root / "vqa1" / path.name).write_text(json.dumps(content))
    return [f"--model.captioner={checkpoint('coco_default')}"]


def main(source: Path, task: str, root: Path) -> None:
    options = (small_flickr8k if task == "captioner" else small_vqa)(source, root)
    options += [f"--data.root={root}", "--data.download=false", f"--trainer.default_root_dir={root}"]
    for usual_steps in (180 if task == "captioner" else 270, 1):
        start = time.monotonic()
        with redirect_stdout(None):
            run = train(["fit", "--config", default_recipe(task), *options, f"--length.usual_steps={usual_steps}"])
        scores = {name: round(value, 2) for name, value in list(run.scores.values())[-1].items() if "/" not in name}
        print(f"{run.trainer.max_epochs} epochs, {(time.monotonic() - start) / 60:.1f} minutes: {scores}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(scratch))
