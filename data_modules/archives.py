"""The data sets' official downloads, and where their content goes under the data root."""

from pathlib import Path
from typing import Literal, NamedTuple

from data_modules.records import SplitName

Dataset = Literal["flickr8k", "coco", "vqa1", "vqa2", "okvqa"]

_FLICKR8K = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
_COCO = "http://images.cocodataset.org"
_VQA = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
_OKVQA = "https://okvqa.allenai.org/static/data"
_DBPEDIA = "http://downloads.dbpedia.org/2016-10/core-i18n/en"


class Source(NamedTuple):
    """A file or folder of a data set, and the zip that holds it. A file in no zip has its own address."""

    folder: str  # under the data root; the zip is unpacked here
    member: str  # its path in the zip
    url: str

    def path(self, root: Path) -> Path:
        return root / self.folder / self.member


DBPEDIA_TYPES, DBPEDIA_ABSTRACTS = (
    Source("knowledge/dbpedia", name, f"{_DBPEDIA}/{name}")
    for name in ("instance_types_en.ttl.bz2", "long_abstracts_en.ttl.bz2")
)


class Sources(NamedTuple):
    """All that one official split is made of."""

    images: Source
    listing: Source  # which images or questions it has
    labels: Source | None = None  # captions or answers, where they have a file of their own

    def files(self) -> list[Source]:
        return [source for source in (self.listing, self.labels, self.images) if source]


def official_splits(
    dataset: Dataset, full_test: bool = True, multiple_choice: bool = False
) -> dict[SplitName, Sources]:
    """VQA's test split is test-dev unless `full_test`. OK-VQA has none."""
    if dataset == "flickr8k":
        return {"train": _flickr8k("train"), "val": _flickr8k("dev"), "test": _flickr8k("test")}
    if dataset == "coco":
        listing = Source("coco", "annotations/image_info_test2014.json", f"{_COCO}/annotations/image_info_test2014.zip")
        return {"train": _coco("train"), "val": _coco("val"), "test": Sources(_coco_images("test2014"), listing)}
    if dataset == "okvqa":
        return {"train": _okvqa("train"), "val": _okvqa("val")}
    prefix = "v2_" if dataset == "vqa2" else ""
    form = "MultipleChoice" if multiple_choice else "OpenEnded"
    name = f"{prefix}{form}_mscoco_{'test' if full_test else 'test-dev'}2015_questions.json"
    test = Sources(_coco_images("test2015"), Source(dataset, name, f"{_VQA}/{prefix}Questions_Test_mscoco.zip"))
    return {"train": _vqa(dataset, prefix, form, "train"), "val": _vqa(dataset, prefix, form, "val"), "test": test}


def _flickr8k(split: str) -> Sources:
    text = f"{_FLICKR8K}/Flickr8k_text.zip"
    return Sources(
        Source("flickr8k", "Flicker8k_Dataset", f"{_FLICKR8K}/Flickr8k_Dataset.zip"),  # the official spelling
        Source("flickr8k", f"Flickr_8k.{split}Images.txt", text),
        Source("flickr8k", "Flickr8k.token.txt", text),
    )


def _coco_images(subset: str) -> Source:
    return Source("coco", subset, f"{_COCO}/zips/{subset}.zip")


def _coco(split: str) -> Sources:
    url = f"{_COCO}/annotations/annotations_trainval2014.zip"
    return Sources(_coco_images(f"{split}2014"), Source("coco", f"annotations/captions_{split}2014.json", url))


def _vqa(folder: str, prefix: str, form: str, split: str) -> Sources:
    questions, annotations = _question_files(prefix, form, split)
    return Sources(
        _coco_images(f"{split}2014"),
        Source(folder, questions, f"{_VQA}/{prefix}Questions_{split.title()}_mscoco.zip"),
        Source(folder, annotations, f"{_VQA}/{prefix}Annotations_{split.title()}_mscoco.zip"),
    )


def _okvqa(split: str) -> Sources:
    files = (Source("okvqa", name, f"{_OKVQA}/{name}.zip") for name in _question_files("", "OpenEnded", split))
    return Sources(_coco_images(f"{split}2014"), *files)


def _question_files(prefix: str, form: str, split: str) -> tuple[str, str]:
    return f"{prefix}{form}_mscoco_{split}2014_questions.json", f"{prefix}mscoco_{split}2014_annotations.json"
