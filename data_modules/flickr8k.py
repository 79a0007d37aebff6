"""Flickr8k: 8,000 photos with five captions each, and official train, dev and test splits."""

import re
from pathlib import Path

from data_modules.downloads.files import DataFile, SplitFiles
from data_modules.formats.files import read_text
from data_modules.formats.image_lists import plain_id, read_image_list
from data_modules.public import PublicDataModule
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.records import Example, Photo, SplitName

_HOST = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
_CAPTION_LINE = re.compile(r'\s*"?([^\s#"]+)#\d+"?[\s,;]+(\S[^\t]*)\s*')


class Flickr8kDataModule(PublicDataModule[str]):
    dataset = "flickr8k"
    task = "captioner"
    has_test_labels = True

    def files(self) -> dict[SplitName, SplitFiles]:
        def split(listing: str) -> SplitFiles:
            return SplitFiles(
                DataFile("flickr8k", "Flicker8k_Dataset", f"{_HOST}/Flickr8k_Dataset.zip"),  # the official spelling
                DataFile("flickr8k", f"Flickr_8k.{listing}Images.txt", f"{_HOST}/Flickr8k_text.zip"),
                DataFile("flickr8k", "Flickr8k.token.txt", f"{_HOST}/Flickr8k_text.zip"),
            )

        return {"train": split("train"), "val": split("dev"), "test": split("test")}

    def read(self, name: SplitName, files: SplitFiles) -> list[Example[str]]:
        assert files.labels
        listing, labels = files.listing.path(self.root), files.labels.path(self.root)
        ids = dict.fromkeys(map(plain_id, read_image_list(listing)))
        examples = _read_captions(labels, files.images.path(self.root))
        if unknown := [image for image in ids if image not in examples]:
            raise UserError(f"{labels} has no caption for {some_of(unknown)} of {listing}. Use the official files.")
        return [examples[image] for image in ids]


def _read_captions(path: Path, images: Path) -> dict[str, Example[str]]:
    examples: dict[str, Example[str]] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if match := _CAPTION_LINE.fullmatch(line):
            image = plain_id(match[1])
            if image not in examples:
                examples[image] = Example(Photo(f"flickr8k:{image}", image, images / match[1]), [])
            examples[image].items.append(match[2].rstrip())
        elif line.strip() and (examples or re.search(r"#\d", line)):  # a title above them is skipped
            raise UserError(
                f"Line {number} of {path} is malformed: '{line[:60]}'. It should be name.jpg#0, a tab and a caption."
            )
    return examples
