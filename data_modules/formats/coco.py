"""COCO's caption files: annotations and results. Ids are compared as text, so 42 equals "42"."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from data_modules.formats.files import read_json, require_unique
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.inputs.records import Example, Photo


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str


class _Caption(msgspec.Struct, gc=False):
    image_id: int | str
    caption: str


class _Images(msgspec.Struct):
    images: list[_Image]


class _Captions(msgspec.Struct):
    annotations: list[_Caption]


class _CaptionedImages(_Images):
    annotations: list[_Caption]


_ANNOTATIONS = 'JSON in COCO\'s format: {"images": [{"id", "file_name"}], "annotations": [{"image_id", "caption"}]}'


def read_captioned_images(path: Path, images: Path) -> list[Example[str]]:
    """Images that have no caption are left out."""
    content = read_json(path, _CaptionedImages, _ANNOTATIONS)
    captions = _by_image(path, content.annotations)
    photos = _photos(path, content, images)
    if unlisted := sorted(captions.keys() - {str(photo.id) for photo in photos}):
        raise UserError(f'{path} has captions for image_id {some_of(unlisted)}. Add those ids to its "images".')
    return [Example(photo, captions[str(photo.id)]) for photo in photos if str(photo.id) in captions]


def read_images(path: Path, images: Path) -> list[Example[str]]:
    return [Example(photo, []) for photo in _photos(path, read_json(path, _Images, _ANNOTATIONS), images)]


def read_references(path: Path) -> dict[str, list[str]]:
    return _by_image(path, read_json(path, _Captions, _ANNOTATIONS).annotations)


def read_caption_results(path: Path) -> dict[str, str]:
    results = read_json(path, list[_Caption], 'JSON in COCO\'s results format: [{"image_id", "caption"}]')
    require_unique(path, "image_id", (str(result.image_id) for result in results))
    return {str(result.image_id): result.caption for result in results}


def caption_records(path: Path, content: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A parsed file's annotations as a table's rows, each with its `image`."""
    names = {str(image.id): image.file_name for image in _listed(path, msgspec.convert(content, _Images))}
    for annotation in msgspec.convert(content["annotations"], list[dict[str, Any]]):
        yield annotation | {"image": names.get(str(annotation.get("image_id")))}


def _photos(path: Path, content: _Images, images: Path) -> list[Photo]:
    return [Photo(f"coco:{image.id}", image.id, images / image.file_name) for image in _listed(path, content)]


def _listed(path: Path, content: _Images) -> list[_Image]:
    require_unique(path, "image id", (str(image.id) for image in content.images))
    return content.images


def _by_image(path: Path, annotations: list[_Caption]) -> dict[str, list[str]]:
    if not annotations:
        raise UserError(f'{path} has no captions. Use a file that has some in its "annotations".')
    captions = defaultdict(list)
    for annotation in annotations:
        captions[str(annotation.image_id)].append(annotation.caption)
    return dict(captions)
