"""COCO's instances files: a labelled box for each thing."""

from pathlib import Path

import msgspec

from data_modules.formats.files import read_json
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.records import Box


class _Image(msgspec.Struct, gc=False):
    id: int
    width: float
    height: float


class _Instance(msgspec.Struct, gc=False):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False


class _Category(msgspec.Struct):
    id: int
    name: str


class _Instances(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Instance]
    categories: list[_Category]


_EXPECTED = (
    'JSON in COCO\'s format: {"images": [{"id", "width", "height"}], "categories": [{"id", "name"}], '
    '"annotations": [{"image_id", "category_id", "bbox"}]}'
)


def read_boxes(path: Path) -> dict[str, list[Box]]:
    """By each photo's public name. A crowd's box is left out, since it holds no one thing."""
    content = read_json(path, _Instances, _EXPECTED)
    sides = {
        image.id: (image.width, image.height) * 2 for image in content.images if min(image.width, image.height) > 0
    }
    names = {category.id: category.name for category in content.categories}
    boxes: dict[str, list[Box]] = {f"coco:{image}": [] for image in sides}
    for instance in content.annotations:
        if instance.image_id not in sides or instance.category_id not in names:
            raise UserError(
                f"{path} has a box of image_id {instance.image_id} and category_id {instance.category_id}. List that "
                'image with its size in "images", and that category in "categories".'
            )
        if not instance.iscrowd:
            shares = (measure / side for measure, side in zip(instance.bbox, sides[instance.image_id], strict=True))
            boxes[f"coco:{instance.image_id}"].append(Box(names[instance.category_id], *shares))
    return boxes
