"""Generated scenes, written as a data root in the official layouts."""

import json
import random
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from data_modules.coco import CocoDataModule, coco_boxes
from data_modules.downloads.files import SplitFiles
from data_modules.flickr8k import Flickr8kDataModule
from data_modules.synthetic import scenes
from data_modules.vqa import VQADataModule
from vqa_enrich.inputs.records import SplitName

_FIRST_ID = 9_000_000  # above COCO's, so that no scene is taken for a real photo
_Scenes = dict[int, list[scenes.Figure]]


def write_scenes(root: Path, datasets: Iterable[str], sizes: Mapping[SplitName, int], seed: int = 0) -> None:
    """Every data set gets the same scenes, `sizes` of them in each split."""
    for dataset in datasets:
        rng, first = random.Random(seed), _FIRST_ID
        for name, size in sizes.items():
            drawn = {image: scenes.random_scene(rng) for image in range(first, first + size)}
            first += size
            if files := _files_of(dataset).get(name):
                for file in files.all():
                    file.path(root).parent.mkdir(parents=True, exist_ok=True)
                names = _write_images(files.images.path(root), drawn)
                if dataset == "flickr8k":
                    _write_flickr8k(root, files, drawn, names, append=name != next(iter(sizes)))
                elif dataset == "coco":
                    _write_coco(files.listing.path(root), drawn, names, labelled=name != "test")
                else:
                    _write_vqa(root, files, drawn)
                    if name != "test":
                        _write_boxes(coco_boxes(f"{name}2014").path(root), drawn)


def _files_of(dataset: Any) -> Mapping[SplitName, SplitFiles]:
    captions = {"flickr8k": Flickr8kDataModule, "coco": CocoDataModule}
    return captions[dataset]().files() if dataset in captions else VQADataModule(dataset).files()


def _write_images(folder: Path, drawn: _Scenes) -> dict[int, str]:
    folder.mkdir(exist_ok=True)
    is_coco = folder.parent.name == "coco"
    names = {image: f"COCO_{folder.name}_{image:012d}.jpg" if is_coco else f"{image}_5ce2e.jpg" for image in drawn}
    for image, scene in drawn.items():
        scenes.draw(scene).save(folder / names[image], quality=92)
    return names


def _write_flickr8k(root: Path, files: SplitFiles, drawn: _Scenes, names: dict[int, str], append: bool) -> None:
    assert files.labels
    files.listing.path(root).write_text("".join(f"{name}\n" for name in names.values()))
    with files.labels.path(root).open("a" if append else "w") as file:
        for image, scene in drawn.items():
            file.writelines(f"{names[image]}#{turn}\t{text}\n" for turn, text in enumerate(scenes.captions(scene)))


def _write_coco(path: Path, drawn: _Scenes, names: dict[int, str], labelled: bool) -> None:
    content = {"images": [{"id": image, "file_name": name} for image, name in names.items()]}
    if labelled:
        content["annotations"] = [
            {"id": 10 * image + turn, "image_id": image, "caption": text}
            for image, scene in drawn.items()
            for turn, text in enumerate(scenes.captions(scene))
        ]
    path.write_text(json.dumps(content))


def _write_boxes(path: Path, drawn: _Scenes) -> None:
    boxes = [
        {
            "image_id": image,
            "category_id": scenes.SHAPES.index(shape),
            "bbox": [x - radius, y - radius, *[2 * radius] * 2],
        }
        for image, scene in drawn.items()
        for _, shape, x, y, radius in scene
    ]
    images = [{"id": image, "width": scenes.SIDE, "height": scenes.SIDE} for image in drawn]
    categories = [{"id": number, "name": shape} for number, shape in enumerate(scenes.SHAPES)]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))


def _write_vqa(root: Path, files: SplitFiles, drawn: _Scenes) -> None:
    questions, annotations = [], []
    for image, scene in drawn.items():
        for turn, asked in enumerate(scenes.questions(scene, random.Random(image))):
            ids = {"question_id": 100 * image + turn, "image_id": image}
            questions.append({**ids, "question": asked.text})
            annotations.append(
                {
                    **ids,
                    "answer_type": asked.answer_type,
                    "question_type": asked.question_type,
                    "multiple_choice_answer": asked.answer,
                    "answers": [{"answer": asked.answer, "answer_id": number} for number in range(1, 11)],
                }
            )
    files.listing.path(root).write_text(json.dumps({"questions": questions}))
    if files.labels:
        files.labels.path(root).write_text(json.dumps({"annotations": annotations}))
