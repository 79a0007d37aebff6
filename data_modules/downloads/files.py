"""Where a data set's files come from, and where they go under the data root."""

from pathlib import Path
from typing import NamedTuple


class DataFile(NamedTuple):
    """A file or folder of a data set, and the zip that holds it. A file in no zip has its own address."""

    folder: str  # under the data root; the zip is unpacked here
    member: str  # its path in the zip
    url: str
    photos_url: str | None = None  # of a folder of photos, if each can be fetched alone from under it

    @property
    def sample(self) -> "DataFile":
        """The folder for some of its photos. Under its proper name, it would pass for whole."""
        return self._replace(folder=f"{self.folder}/some_photos")

    def photos_on(self, mirror: str | None) -> str | None:
        return f"{mirror.rstrip('/')}/{self.member}" if mirror else self.photos_url

    def path(self, root: Path) -> Path:
        return root / self.folder / self.member


class SplitFiles(NamedTuple):
    """All that one official split is made of."""

    images: DataFile
    listing: DataFile  # which images or questions it has
    labels: DataFile | None = None  # captions or answers, where they have a file of their own

    def all(self) -> list[DataFile]:
        return [file for file in (self.listing, self.labels, self.images) if file]


DBPEDIA_TYPES, DBPEDIA_ABSTRACTS = (
    DataFile("knowledge/dbpedia", name, f"http://downloads.dbpedia.org/2016-10/core-i18n/en/{name}")
    for name in ("instance_types_en.ttl.bz2", "long_abstracts_en.ttl.bz2")
)
