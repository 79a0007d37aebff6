"""Programs and models that pip's index doesn't carry, fetched from conda-forge on first use."""

import asyncio
import logging
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from vqa_enrich.errors import UserError, first_line
from vqa_enrich.locks import lock_of

log = logging.getLogger(__name__)


def tools_folder() -> Path:
    return Path(os.environ.get("VQA_ENRICH_TOOLS") or platformdirs.user_data_dir("vqa-enrich")).expanduser()


def fetched(name: str, package: str, member: str, remedy: str) -> Path:
    """The tools' folder `name`. If there is none, it is made from the package's folder that matches `member`."""
    folder = tools_folder() / name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with lock_of(folder.parent / f"{name}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.is_dir():
                log.info("Fetching %s into %s", name, folder.parent)
                with ThreadPoolExecutor(1) as thread:  # a notebook's thread already runs an event loop
                    thread.submit(asyncio.run, _download(package, Path(scratch))).result()
                next(Path(scratch).glob(member)).rename(folder)
    except Exception as error:  # rattler's errors share no other base
        raise UserError(f"Cannot fetch {name} from conda-forge ({first_line(error)}). {remedy}") from error
    return folder


async def _download(package: str, destination: Path) -> None:
    from rattler import Client, Gateway, Subdir
    from rattler.package_streaming import download_and_extract

    found = await Gateway().query(["conda-forge"], [Subdir.current(), "noarch"], [package], recursive=False)
    newest = max((build for builds in found for build in builds), key=lambda b: (b.version, b.build_number))
    await download_and_extract(Client(), newest.url, destination, newest.sha256)
