"""Flickr8k: 8,000 photos with five captions each, and official train, dev and test splits."""

import re
from pathlib import Path

from data_modules.archives import Sources
from data_modules.files import read_text
from data_modules.image_lists import plain_id, read_image_list
from data_modules.official import OfficialDataModule
from data_modules.records import Example, Photo
from vqa_enrich.errors import UserError, some_of

_CAPTION_LINE = re.compile(r'\s*"?([^\s#"]+)#\d+"?[\s,;]+(\S[^\t]*)\s*')


class Flickr8kDataModule(OfficialDataModule[str]):
    dataset = "flickr8k"
    has_test_labels = True

    def read(self, sources: Sources) -> list[Example[str]]:
        assert sources.labels
        listing, labels = sources.listing.path(self.root), sources.labels.path(self.root)
        ids = dict.fromkeys(map(plain_id, read_image_list(listing)))
        examples = _read_captions(labels, sources.images.path(self.root))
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
        elif line.strip() and (examples or re.search(r"#\d", line)):  # a title above them is passed over
            raise UserError(
                f"Line {number} of {path} is malformed: '{line[:60]}'. It should be name.jpg#0, a tab and a caption."
            )
    return examples
