"""The server's peak memory under eight uploads at once, each of the largest photo that it takes. Linux only.

.venv/bin/python -m benchmarks.uploads MODEL [PHOTO...]
"""

import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from PIL import Image

_SIDE = 15_780  # 249 megapixels
_UPLOADS = 8
_MOST_GB = 6


def large_photos(folder: Path) -> list[Path]:
    """Plain colours, which pack into a few megabytes."""
    kinds = {"rgb.png": ("RGB", "teal"), "rgba.png": ("RGBA", (0, 99, 99, 128)), "16-bit.png": ("I;16", 3000)}
    for name, (mode, colour) in kinds.items():
        Image.new(mode, (_SIDE, _SIDE), colour).save(folder / name, compress_level=1)
    return [folder / name for name in kinds]


def peak_gb(model: str, photo: Path) -> float:
    command = [sys.executable, "-m", "lightning_app", "serve", model, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().strip()

            def upload(number: int) -> None:
                files = {"image": (photo.name, photo.read_bytes() + bytes(number))}  # so that none is remembered
                requests.post(f"{address}/api/explain", {"question": "What is this?"}, files=files).raise_for_status()

            with ThreadPoolExecutor(_UPLOADS) as clients:
                list(clients.map(upload, range(_UPLOADS)))
            (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            return int(kilobytes) * 1024 / 1e9
        finally:
            server.terminate()


def main(model: str, photos: list[Path]) -> int:
    peaks = []
    for photo in photos:
        start = time.monotonic()
        peaks.append(peak_gb(model, photo))
        size = photo.stat().st_size / 1e6
        print(f"{photo.name}, {size:.1f} MB: {peaks[-1]:.2f} GB, in {time.monotonic() - start:.0f} s", flush=True)
    return int(max(peaks) > _MOST_GB)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(sys.argv[1], list(map(Path, sys.argv[2:])) or large_photos(Path(scratch))))
