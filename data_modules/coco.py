"""COCO 2014 captions. The test split has images only."""

from data_modules.archives import Sources
from data_modules.coco_format import read_captioned_images, read_images
from data_modules.official import OfficialDataModule
from data_modules.records import Example


class CocoDataModule(OfficialDataModule[str]):
    dataset = "coco"

    def read(self, sources: Sources) -> list[Example[str]]:
        read = read_images if sources == self.sources()["test"] else read_captioned_images
        return read(sources.listing.path(self.root), sources.images.path(self.root))
