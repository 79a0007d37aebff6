"""spaCy's English pipeline, fetched from conda-forge on first use, since pip's index doesn't carry it."""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
from filelock import FileLock

from vqa_enrich.errors import UserError, first_line

if TYPE_CHECKING:
    from spacy.language import Language

NAME, VERSION = "en_core_web_sm", "3.8.0"

log = logging.getLogger(__name__)


@cache
def load_pipeline() -> Language:
    import spacy  # takes seconds, which a run with cached layouts is spared

    return spacy.load(pipeline_folder(), exclude=["ner", "senter"])


def pipeline_folder() -> Path:
    name = f"{NAME}-{VERSION}"
    if (package := find_spec(NAME)) and package.origin and Path(package.origin).with_name(name).is_dir():
        return Path(package.origin).with_name(name)
    tools = Path(os.environ.get("VQA_ENRICH_TOOLS") or platformdirs.user_data_dir("vqa-enrich")).expanduser()
    folder = tools / name
    if not folder.is_dir():
        tools.mkdir(parents=True, exist_ok=True)
        with FileLock(tools / f"{name}.lock"):
            if not folder.is_dir():
                _fetch(folder)
    return folder


def _fetch(folder: Path) -> None:
    log.info("Fetching spaCy's %s into %s", folder.name, folder.parent)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            with ThreadPoolExecutor(1) as thread:  # a notebook's thread already runs an event loop
                thread.submit(asyncio.run, _download(Path(scratch))).result()
        except Exception as error:  # rattler's errors share no other base
            raise UserError(
                f"Cannot fetch spaCy's {NAME} from conda-forge ({first_line(error)}). Connect and try again, "
                f"install its {VERSION} wheel, or copy the folder {folder.name} to {folder.parent}."
            ) from error
        next(Path(scratch).rglob(folder.name)).rename(folder)


async def _download(destination: Path) -> None:
    from rattler import Client, Gateway
    from rattler.package_streaming import download_and_extract

    wanted = f"spacy-model-{NAME} =={VERSION}"
    (builds,) = await Gateway().query(["conda-forge"], ["noarch"], [wanted], recursive=False)
    newest = max(builds, key=lambda build: build.build_number)
    await download_and_extract(Client(), newest.url, destination, newest.sha256)
