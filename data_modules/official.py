"""What the public data sets share: files in their official layout, fetched where they are missing."""

from abc import abstractmethod
from collections.abc import Sequence

from data_modules.archives import Dataset, Sources, official_splits
from data_modules.base import PhotoDataModule
from data_modules.downloads import provide
from data_modules.records import Example, Item, SplitName
from vqa_enrich.errors import UserError


class OfficialDataModule(PhotoDataModule[Item]):
    dataset: Dataset

    @abstractmethod
    def read(self, sources: Sources) -> list[Example[Item]]: ...

    def sources(self) -> dict[SplitName, Sources]:
        return official_splits(self.dataset)

    def read_split(self, name: SplitName) -> list[Example[Item]]:
        return self.read(self.sources()[name])

    def splits_for(self, stage: str) -> list[SplitName]:
        names = super().splits_for(stage)
        if not set(names) <= self.sources().keys():
            raise UserError(f"{self.dataset} has no test split. Use `validate`, or --data.predict_split=val.")
        if stage == "test" and not self.has_test_labels:
            raise UserError(
                f"The test split of {self.dataset} has no public labels. Use `validate`, or `predict` to write "
                "a file for the evaluation server."
            )
        return names

    def fetch(self, names: Sequence[SplitName]) -> None:
        splits = {name: self.sources()[name] for name in names}
        for name, sources in splits.items():
            if all(file.path(self.root).exists() for file in sources.files() if file != sources.images):
                self.as_published(name)  # a fault in these must not wait for gigabytes of images
        files = [file for sources in splits.values() for file in sources.files()]
        provide(self.root, files, self.download, self.mirror)
