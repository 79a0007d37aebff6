"""COCO 2014 captions. The test split has images only."""

from data_modules.downloads.files import DataFile, SplitFiles
from data_modules.formats.coco import read_captioned_images, read_images
from data_modules.public import PublicDataModule
from vqa_enrich.inputs.records import Example, SplitName

_HOST = "http://images.cocodataset.org"
METHOD_NAME = "vqaenrich"  # in a submission's file name, which the servers split at underscores


def coco_images(subset: str) -> DataFile:
    return DataFile("coco", subset, f"{_HOST}/zips/{subset}.zip", f"{_HOST}/{subset}")


def coco_boxes(subset: str) -> DataFile:
    return DataFile("coco", f"annotations/instances_{subset}.json", f"{_HOST}/annotations/annotations_trainval2014.zip")


class CocoDataModule(PublicDataModule[str]):
    dataset = "coco"
    task = "captioner"

    def files(self) -> dict[SplitName, SplitFiles]:
        def split(subset: str, listing: str, archive: str) -> SplitFiles:
            url = f"{_HOST}/annotations/{archive}.zip"
            return SplitFiles(coco_images(subset), DataFile("coco", f"annotations/{listing}_{subset}.json", url))

        return {
            "train": split("train2014", "captions", "annotations_trainval2014"),
            "val": split("val2014", "captions", "annotations_trainval2014"),
            "test": split("test2014", "image_info", "image_info_test2014"),
        }

    def read(self, name: SplitName, files: SplitFiles) -> list[Example[str]]:
        read = read_images if name == "test" else read_captioned_images
        return read(files.listing.path(self.root), files.images.path(self.root))

    def submission(self, results: bytes) -> dict[str, bytes]:
        is_official = self.predict_split == "test" or (
            self.predict_split == "val" and not (self.holdout or self.photos)
        )
        return {f"captions_{self.predict_split}2014_{METHOD_NAME}_results.json": results} if is_official else {}
