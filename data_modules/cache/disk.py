"""The cache that a DataModule gives its preprocessor."""

import json
import logging
import shutil
from pathlib import Path

from data_modules.cache.places import cache_root
from data_modules.cache.table import Table
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.cache import Frozen
from vqa_enrich.inputs.photos import Encodings
from vqa_enrich.sizes import readable_size

log = logging.getLogger(__name__)


class DiskCache:
    """Under VQA_ENRICH_CACHE. It keeps its tables open, so that each value's checksum is verified once."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str, str], Table] = {}

    def table(self, kind: str, model: Frozen) -> Table:
        identity = model.identity
        if (key := (kind, json.dumps(identity, sort_keys=True))) not in self._tables:
            self._tables[key] = Table(kind, identity)
        return self._tables[key]

    def require_room(self, encodings: Encodings) -> None:
        """Refuses before any of them is begun, if the features that the cache lacks would overfill its disk."""
        sizes: dict[tuple[Path, str], int] = {}  # two models may share a table, and two splits an image
        each: dict[Path, int] = {}
        for encoder, (paths, digests) in encodings:
            table = self.table("features", encoder)
            if new := table.missing(digests, verify=False):
                if table.folder not in each:
                    each[table.folder] = next(encoder.encode(paths[:1])).nbytes
                sizes |= {(table.folder, digest): each[table.folder] for digest in new}
        if not sizes:
            return
        folder, images, needed = cache_root(), f"{len({digest for _, digest in sizes}):,}", sum(sizes.values())
        if needed > (free := shutil.disk_usage(folder).free):
            raise UserError(
                f"The features of {images} images need {readable_size(needed)}, but {folder} has only "
                f"{readable_size(free)} free. Set VQA_ENRICH_CACHE to a larger disk, or lower encoder.grid."
            )
        log.info("The features of %s new images will take %s in %s", images, readable_size(needed), folder)
