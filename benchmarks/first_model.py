"""The time of `make train-vqa PHOTOS=N` from an empty cache, with the downloads apart.

.venv/bin/python -m benchmarks.first_model DATA_ROOT PHOTOS

The data root is served on a loopback host, as a mirror. The pretrained models must be on the machine.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from data_modules.coco import CocoDataModule
from data_modules.downloads.fetching import provide
from data_modules.vqa import VQADataModule


class Mirror(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def write_mirror(root: Path, folder: Path) -> None:
    splits = [data.files()[name] for data in (CocoDataModule(), VQADataModule()) for name in ("train", "val")]
    for file in {*(file for split in splits for file in split.all()), *VQADataModule().extra_files()}:
        if file.photos_url:
            (folder / file.member).symlink_to(file.path(root))
        else:
            with zipfile.ZipFile(folder / Path(file.url).name, "a") as archive:
                archive.write(file.path(root), file.member)


def main(scratch: Path, root: str, photos: str) -> None:
    (served := scratch / "mirror").mkdir()
    write_mirror(Path(root).resolve(), served)
    os.environ["VQA_ENRICH_CACHE"], start = str(scratch / "cache of the downloads"), time.monotonic()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=str(served))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        data, mirror = scratch / "data", f"http://127.0.0.1:{server.server_port}"
        for kind in (CocoDataModule, VQADataModule):
            kind(root=str(data), mirror=mirror, photos=int(photos)).prepare("fit")
        provide(data, VQADataModule().extra_files(), mirror=mirror)
        server.shutdown()
    print(f"Fetched {len(list(data.rglob('*.jpg')))} photos in {time.monotonic() - start:.0f} s", flush=True)

    os.environ["VQA_ENRICH_CACHE"], start = str(scratch / "cache"), time.monotonic()
    options = f"--data.download=false --trainer.default_root_dir={scratch / 'runs'}"
    subprocess.run(["make", "-s", "train-vqa", f"PHOTOS={photos}", f"DATA={data}", f"ARGS={options}"], check=True)
    print(f"Both models: {(time.monotonic() - start) / 60:.1f} minutes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), *sys.argv[1:])
