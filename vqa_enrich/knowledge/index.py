"""A knowledge index: a folder with `index.json`, `vectors.npy` (a row an article) and `lucene/`."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from vqa_enrich.digests import file_digest
from vqa_enrich.errors import UserError, first_line, require_positive
from vqa_enrich.knowledge.lucene import WORKER, LuceneProcess

FORMAT_VERSION = 1
MANIFEST, VECTORS, LUCENE = "index.json", "vectors.npy", "lucene"


class IndexManifest(msgspec.Struct, frozen=True):
    format_version: int
    fingerprint: str  # a digest of the articles and their vectors
    articles: int
    dropped: int
    vectors: str  # "doc2vec", or the sentence encoder's name
    width: int
    lucene: str = ""  # the version that wrote it, which older ones may be unable to read. Early indexes don't say.


class Hit(NamedTuple):
    row: int
    title: str


@dataclass(frozen=True)
class KnowledgeSettings:
    """The articles that seed the question's encoder.

    Args:
        index: A folder that `vqa-enrich index` wrote. By default runs/index, which a fit builds if there is none.
        articles: How many of the best articles are averaged.
        fingerprint: The index's content. Training fills it in, and no other index is then accepted.
        width: The size of its vectors. Training fills it in.
    """

    index: str | None = None
    articles: int = 3
    fingerprint: str | None = None
    width: int = 300

    def __post_init__(self) -> None:
        require_positive("knowledge", articles=self.articles)

    def pinned(self) -> Self:
        if self.index is None:  # a fit is yet to provide one
            return self
        index = KnowledgeIndex(self)
        return replace(
            self, index=str(index.folder), fingerprint=index.manifest.fingerprint, width=index.manifest.width
        )


class KnowledgeIndex:
    """Lucene starts with the first search, so a run whose articles are all cached needs no Java."""

    def __init__(self, settings: KnowledgeSettings) -> None:
        if settings.index is None:
            raise UserError("The model reads articles. Set --model.network.knowledge.index to an index's folder.")
        self.folder, self._count = Path(settings.index).expanduser().resolve(), settings.articles
        self.manifest, self._vectors = _open(self.folder)
        if settings.fingerprint not in (None, self.manifest.fingerprint):
            raise UserError(
                f"The model was trained with another knowledge index ({settings.fingerprint}) than the one in "
                f"{self.folder} ({self.manifest.fingerprint}). {_NAME_IT}"
            )
        self._lucene: LuceneProcess | None = None
        self._lock = threading.Lock()

    @property
    def identity(self) -> dict[str, object]:
        """All that decides a search's result, apart from the nouns."""
        return {"index": self.manifest.fingerprint, "articles": self._count, "rules": file_digest(WORKER)}

    def search(self, nouns: Sequence[str]) -> list[Hit]:
        """The best articles first. A noun with a space in it counts only as a whole title."""
        with self._lock:
            lucene, self._lucene = self._lucene or LuceneProcess("search", self.folder / LUCENE), None
            hits = lucene.ask([nouns, self._count])
            self._lucene = lucene  # not after an interruption, whose late reply would pass for the next one
        return [Hit(*hit) for hit in hits]

    def mean_vector(self, hits: Sequence[Hit]) -> np.ndarray:
        """float16 [width], and zeros for no articles."""
        vectors = self._vectors[[hit.row for hit in hits]]
        return (vectors.sum(0, np.float32) / max(1, len(hits))).astype(np.float16)


_NAME_IT = "Name the right folder with --index (for `ask`) or --model.network.knowledge.index."


def _open(folder: Path) -> tuple[IndexManifest, np.ndarray]:
    if not (folder / MANIFEST).is_file():
        raise UserError(f"There is no knowledge index in {folder}. {_NAME_IT} `vqa-enrich index` builds one.")
    try:
        entries = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict)
        if (version := entries.get("format_version")) != FORMAT_VERSION:
            raise UserError(
                f"{folder} has index format {version}, and this release reads format {FORMAT_VERSION}. "
                "Upgrade vqa-enrich."
            )
        manifest = msgspec.convert(entries, IndexManifest)
        vectors = np.asarray(np.load(folder / VECTORS, mmap_mode="r"))
        if vectors.shape != (manifest.articles, manifest.width):
            raise ValueError(f"{VECTORS} is of another index")
    except (OSError, ValueError, EOFError, msgspec.DecodeError) as error:
        raise UserError(f"The knowledge index in {folder} is damaged ({first_line(error)}). Copy it again.") from error
    return manifest, vectors
