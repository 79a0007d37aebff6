"""Keeps the photos that are trained on apart from those that are scored."""

import logging
from collections.abc import Sequence

from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.provenance import TrainingImages
from vqa_enrich.inputs.records import Question, Split

log = logging.getLogger(__name__)

_CHANCE_LIKENESSES = 0.01  # the share of a split that may look like training images before it is a leak


def without_scored_images[Item: (str, Question)](
    train: Split[Item], scored: Sequence[Split[Item]], title: str
) -> Split[Item]:
    """Data sets hold a few photos twice, under two ids."""
    images = TrainingImages.of("", [identity for split in scored for identity in split.identities])
    taken = train.groups_among(images).union(*(split.groups for split in scored))
    kept = [position for position, group in enumerate(train.groups) if group not in taken]
    if not kept:
        raise UserError(
            f"Every training image of {title} is also scored on, itself or by a copy or its `group`. "
            "Give the splits other images, or set --data.match_looks=false if these merely look alike."
        )
    if dropped := len(train.examples) - len(kept):
        log.info("Left out of training: %s images that the val or test split has a copy or the group of", dropped)
    return train.subset(kept)


def without_likenesses[Item: (str, Question)](split: Split[Item], trained_on: Sequence[TrainingImages]) -> Split[Item]:
    """Among thousands of photos, a few may merely look like a model's. Any more, or the very files, are a leak."""
    alike: set[int] = set()
    for images in trained_on:
        found = zip(images.among(split.identities), images.named_among(split.identities), strict=True)
        alike.update(position for position, (seen, named) in enumerate(found) if seen and not named)
    if not 0 < len(alike) <= _CHANCE_LIKENESSES * len(split.examples):
        return split
    paths = some_of([split.paths[position] for position in sorted(alike)])
    log.info("Not scored, since they look like images that the model or its captioner was trained on: %s", paths)
    return split.subset([position for position in range(len(split.examples)) if position not in alike])
