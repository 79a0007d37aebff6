"""Whether mirrored photos help the default captioner: a part of Flickr8k, for as many steps with them as without.

.venv/bin/python -m benchmarks.flips DATA_ROOT PHOTOS
"""

import csv
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageOps

from data_modules.flickr8k import Flickr8kDataModule
from lightning_app.commands.training import train


def main(scratch: Path, root: str, photos: str) -> None:
    def table(name: str, examples: Iterable[tuple[Path, Sequence[str]]]) -> Path:
        with (scratch / name).open("w", newline="") as file:
            rows = ((path.resolve(), caption) for path, captions in examples for caption in captions)
            csv.writer(file).writerows([("image", "caption"), *rows])
        return scratch / name

    data = Flickr8kDataModule(root, download=False)
    plain, dev = ([(photo.path, texts) for photo, texts in data.read_split(name)] for name in ("train", "val"))
    plain, mirrored = plain[:: len(plain) // int(photos)], []
    for path, captions in plain:
        ImageOps.mirror(Image.open(path)).save(copy := scratch / f"{path.stem}.png")
        mirrored.append((copy, captions))
    shared = [f"--data.val_file={table('dev.csv', dev)}", f"--trainer.default_root_dir={scratch}"]
    for name, examples, epochs in (("plain", plain, 16), ("mirrored", plain + mirrored, 8)):
        length = [f"--trainer.{setting}={epochs}" for setting in ("max_epochs", "check_val_every_n_epoch")]
        print(name, flush=True)
        train(["fit", "--config=captioner/default", f"--dataset={table(f'{name}.csv', examples)}", *shared, *length])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
