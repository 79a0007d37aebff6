"""Which images a model was trained on, so that it is never scored on them."""

from collections.abc import Iterable

import msgspec


class TrainingImages(msgspec.Struct, frozen=True):
    description: str  # for people: "6,000 images of flickr8k"
    # A name a line: data set ids such as coco:42, and content digests. One string loads far quicker than
    # a list of 240,000.
    names: str

    @classmethod
    def of(cls, description: str, names: Iterable[str]) -> "TrainingImages":
        return cls(description, "\n".join(sorted(set(names))))

    def merged_with(self, later: "TrainingImages") -> "TrainingImages":
        ours, theirs = set(self.names.split("\n")), set(later.names.split("\n"))
        if theirs <= ours:
            return self
        return later if ours <= theirs else self.of(f"{self.description}, then {later.description}", ours | theirs)

    def among(self, images: Iterable[Iterable[str]]) -> list[bool]:
        """Whether each of these images, given by all its names, was trained on."""
        seen = set(self.names.split("\n"))
        return [not seen.isdisjoint(names) for names in images]

    def count_among(self, images: Iterable[Iterable[str]]) -> int:
        return sum(self.among(images))
