"""The knowledge index of a VQA fit that names none."""

import logging
from pathlib import Path
from typing import Any

from data_modules.base import PhotoDataModule
from data_modules.downloads.fetching import provide
from data_modules.downloads.files import DBPEDIA_ABSTRACTS, DBPEDIA_TYPES
from data_modules.formats.abstracts import files_in
from data_modules.indexing import build_index, require_indexing_tools
from vqa_enrich.locks import lock_of

log = logging.getLogger(__name__)


def default_index(runs: Path, data: PhotoDataModule[Any]) -> Path:
    """The index among the runs. If there is none, one is built from the data root's knowledge/, or from DBpedia."""
    folder, sources = runs / "index", data.root / "knowledge"
    with lock_of(runs / ".index.lock"):
        if not folder.exists():
            require_indexing_tools()
            data.prepare("fit")  # a fault in the VQA files must not wait for the index
            # The types come first, so that a broken download never leaves the abstracts without them.
            if set(files_in(sources)) <= {DBPEDIA_TYPES.path(data.root)}:
                provide(data.root, [DBPEDIA_TYPES, DBPEDIA_ABSTRACTS], data.download, data.mirror)
            log.info("There is no %s, so it is built from %s first", folder, sources)
            build_index([sources], folder)
    log.info("Articles come from %s", folder)
    return folder.resolve()
