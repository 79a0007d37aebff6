"""Generated scenes, written as a data root in the official layouts."""

import json
import random
from collections.abc import Iterable, Mapping
from pathlib import Path

from data_modules import scenes
from data_modules.archives import Dataset, Sources, official_splits
from data_modules.records import SplitName

_FIRST_ID = 9_000_000  # above COCO's, so that no scene is taken for a real photo
_Scenes = dict[int, list[scenes.Figure]]


def write_scenes(root: Path, datasets: Iterable[Dataset], sizes: Mapping[SplitName, int], seed: int = 0) -> None:
    """Every data set gets the same scenes, `sizes` of them in each split."""
    for dataset in datasets:
        rng, first = random.Random(seed), _FIRST_ID
        for name, size in sizes.items():
            drawn = {image: scenes.random_scene(rng) for image in range(first, first + size)}
            first += size
            if sources := official_splits(dataset).get(name):
                for source in sources.files():
                    source.path(root).parent.mkdir(parents=True, exist_ok=True)
                names = _write_images(sources.images.path(root), drawn)
                if dataset == "flickr8k":
                    _write_flickr8k(root, sources, drawn, names, append=name != next(iter(sizes)))
                elif dataset == "coco":
                    _write_coco(sources.listing.path(root), drawn, names, labelled=name != "test")
                else:
                    _write_vqa(root, sources, drawn)


def _write_images(folder: Path, drawn: _Scenes) -> dict[int, str]:
    folder.mkdir(exist_ok=True)
    is_coco = folder.parent.name == "coco"
    names = {image: f"COCO_{folder.name}_{image:012d}.jpg" if is_coco else f"{image}_5ce2e.jpg" for image in drawn}
    for image, scene in drawn.items():
        scenes.draw(scene).save(folder / names[image], quality=92)
    return names


def _write_flickr8k(root: Path, sources: Sources, drawn: _Scenes, names: dict[int, str], append: bool) -> None:
    assert sources.labels
    sources.listing.path(root).write_text("".join(f"{name}\n" for name in names.values()))
    with sources.labels.path(root).open("a" if append else "w") as file:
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


def _write_vqa(root: Path, sources: Sources, drawn: _Scenes) -> None:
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
    sources.listing.path(root).write_text(json.dumps({"questions": questions}))
    if sources.labels:
        sources.labels.path(root).write_text(json.dumps({"annotations": annotations}))
