"""The base of a public data set: files in their official layout, fetched where they are missing."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from data_modules.base import PhotoDataModule
from data_modules.downloads.fetching import provide
from data_modules.downloads.files import DataFile, SplitFiles
from data_modules.downloads.photos import provide_photos
from vqa_enrich.digests import digest
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.records import Example, Question, SplitName

_LEAST_SCORED = 200  # photos


class PublicDataModule[Item: (str, Question)](PhotoDataModule[Item]):
    """A subclass sets `dataset` and `task`, and has its own addresses, reader and any `submission`."""

    @abstractmethod
    def files(self) -> Mapping[SplitName, SplitFiles]:
        """Each split's files, with their addresses."""

    @abstractmethod
    def read(self, name: SplitName, files: SplitFiles) -> list[Example[Item]]:
        """The examples in one split's files, which are there by now."""

    def extra_files(self) -> list[DataFile]:
        """Those that training uses if it can have them."""
        return []

    def read_split(self, name: SplitName) -> list[Example[Item]]:
        files = self.files()[name]
        return self.read(name, files._replace(images=files.images.sample) if self._fetches_singly(name) else files)

    def examples_of(self, name: SplitName) -> list[Example[Item]]:
        examples: list[Example[Any]] = super().examples_of(name)
        if not self.photos or not self._is_sampled(name):
            return examples
        # By a photo's name alone, so that both tasks take the same photos, and a larger sample holds a smaller one.
        photos = sorted((photo for photo, _ in examples), key=lambda p: digest([str(p.public_name or p.id).encode()]))
        chosen = set(photos[: self.photos if name == "train" else max(_LEAST_SCORED, self.photos // 5)])
        folders = (files.images for files in self.files().values())
        hosts = {folder.sample.path(self.root): folder.photos_on(self.mirror) for folder in folders}
        paths = (photo.path for photo in chosen if photo.path.parent in hosts)
        provide_photos({path: f"{hosts[path.parent]}/{path.name}" for path in sorted(paths)}, self.download)
        return [example for example in examples if example.photo in chosen]

    def splits_for(self, stage: str) -> list[SplitName]:
        names = super().splits_for(stage)
        if absent := [name for name in names if name not in self.files()]:
            raise UserError(f"{self.dataset} has no {absent[0]} split. Use `validate`, or --data.predict_split=val.")
        if stage == "test" and not self.has_test_labels:
            raise UserError(
                f"The test split of {self.dataset} has no public labels. Use `validate`, or `predict` to write "
                "a file for the evaluation server."
            )
        return names

    def fetch(self, names: Sequence[SplitName]) -> None:
        splits = {name: self.files()[name] for name in names}
        for name, files in splits.items():
            if all(file.path(self.root).exists() for file in files.all() if file != files.images):
                self.as_published(name)  # a fault in these must not wait for gigabytes of images
        singly = {splits[name].images for name in splits if self._fetches_singly(name)}
        needed = [file for files in splits.values() for file in files.all() if file not in singly]
        provide(self.root, needed, self.download, self.mirror)

    def _is_sampled(self, name: SplitName) -> bool:
        """An evaluation server takes a whole test split only."""
        return bool(self.photos) and (name != "test" or self.has_test_labels)

    def _fetches_singly(self, name: SplitName) -> bool:
        images = self.files()[name].images
        if not (self._is_sampled(name) and images.photos_url):
            return False
        whole_zip = self.root / images.folder / Path(images.url).name
        return not (any(images.path(self.root).glob("*")) or whole_zip.exists())
