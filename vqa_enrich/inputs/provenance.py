"""Which images a model was trained on, so that it is never scored on them."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from vqa_enrich.vision.looks import copies_among


class Identity(NamedTuple):
    """All that an image is known by."""

    digest: str  # of its file, under any name
    public_name: str | None  # such as coco:42, however it was edited
    look: bytes | None  # of any resized or re-saved copy


class TrainingImages(msgspec.Struct, frozen=True):
    """The images that a model was trained on, by name, content and look."""

    description: str  # for people: "6,000 images of flickr8k"
    # One a line. One string loads far quicker than a list of 240,000.
    names: str  # public names and digests
    looks: str = ""  # in base 64
    table: str = ""  # the fingerprint of a user's table, if that was the latest data

    @classmethod
    def of(cls, description: str, images: Sequence[Identity], table: str = "") -> "TrainingImages":
        names = (name for image in images for name in (image.digest, image.public_name) if name)
        looks = (b64encode(image.look).decode() for image in images if image.look)
        return cls(description, _lines(names), _lines(looks), table)

    def merged_with(self, later: "TrainingImages") -> "TrainingImages":
        ours, theirs = set(self.names.split()), set(later.names.split())
        both = f"{self.description}, then {later.description}"
        description = self.description if theirs <= ours else later.description if ours <= theirs else both
        return TrainingImages(
            description, _lines(ours | theirs), _lines(f"{self.looks} {later.looks}".split()), later.table
        )

    def named_among(self, images: Sequence[Identity]) -> list[bool]:
        """Whether each is a training image by its file's content or its public name."""
        names = set(self.names.split())
        return [image.digest in names or image.public_name in names for image in images]

    def among(self, images: Sequence[Identity]) -> list[bool]:
        """Whether each is a training image, or looks like one."""
        seen = self.named_among(images)
        unsure = {place: image.look for place, image in enumerate(images) if image.look and not seen[place]}
        if unsure:
            places = list(unsure)
            for row, _ in copies_among(list(unsure.values()), list(map(b64decode, self.looks.split()))):
                seen[places[row]] = True
        return seen


def _lines(texts: Iterable[str]) -> str:
    return "\n".join(sorted(set(texts)))
