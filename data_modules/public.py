"""The base of a public data set: files in their official layout, fetched where they are missing."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from data_modules.base import PhotoDataModule
from data_modules.downloads.fetching import provide
from data_modules.downloads.files import DataFile, SplitFiles
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.records import Example, Question, SplitName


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
        return self.read(name, self.files()[name])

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
        provide(self.root, [file for files in splits.values() for file in files.all()], self.download, self.mirror)
