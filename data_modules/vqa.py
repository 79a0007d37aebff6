"""VQA 1.0, VQA v2 and OK-VQA: questions on COCO's photos, in one schema."""

import io
import logging
import zipfile
from functools import cached_property
from typing import Any, Literal

from data_modules.coco import METHOD_NAME, coco_boxes, coco_images
from data_modules.downloads.fetching import provide
from data_modules.downloads.files import DataFile, SplitFiles
from data_modules.formats.boxes import read_boxes
from data_modules.formats.vqa import read_questions
from data_modules.public import PublicDataModule
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.records import Boxes, Example, Origin, Photo, Question, SplitName

log = logging.getLogger(__name__)

_VQA_HOST = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
_OKVQA_HOST = "https://okvqa.allenai.org/static/data"


class VQADataModule(PublicDataModule[Question]):
    """Questions and answers.

    Args:
        dataset: Which set of questions to use.
        test_subset: Which of the evaluation server's two sets of questions is the test split.
        multiple_choice: Whether to read VQA 1.0's multiple-choice files, and answer with the best of the choices.
        boxes: Whether COCO's boxes of the training images teach the modules too, if the network has programs.
    """

    task = "vqa"

    def __init__(
        self,
        dataset: Literal["vqa1", "vqa2", "okvqa"] = "vqa1",
        test_subset: Literal["test", "test-dev"] = "test",
        multiple_choice: bool = False,
        boxes: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if multiple_choice and dataset != "vqa1":
            raise UserError(f"{dataset} has no multiple-choice questions. Use vqa1, or data.multiple_choice=false.")
        if (dataset, test_subset) == ("vqa2", "test-dev"):
            raise UserError("VQA v2's server wants every test question, even for test-dev. Set data.test_subset=test.")
        self.dataset, self.test_subset, self.multiple_choice = dataset, test_subset, multiple_choice
        self.boxes = boxes

    @property
    def origin(self) -> Origin:
        return super().origin._replace(boxes=self._read_boxes) if self.boxes else super().origin

    def files(self) -> dict[SplitName, SplitFiles]:
        splits: dict[SplitName, SplitFiles] = {"train": self._labelled("train"), "val": self._labelled("val")}
        if self.dataset != "okvqa":
            questions = self._file(f"{self._form}_mscoco_{self.test_subset}2015_questions.json", "Questions_Test")
            splits["test"] = SplitFiles(coco_images("test2015"), questions)
        return splits

    def extra_files(self) -> list[DataFile]:
        return [coco_boxes("train2014"), coco_boxes("val2014")]

    def read(self, name: SplitName, files: SplitFiles) -> list[Example[Question]]:
        images, labels = files.images.path(self.root), files.labels.path(self.root) if files.labels else None
        by_image = read_questions(files.listing.path(self.root), labels, self.multiple_choice)
        return [
            Example(Photo(f"coco:{image}", image, images / f"COCO_{images.name}_{image:012d}.jpg"), questions)
            for image, questions in by_image.items()
        ]

    def submission(self, results: bytes) -> dict[str, bytes]:
        if (self.dataset, self.predict_split) != ("vqa1", "test"):
            return {}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"vqa_{self._form}_mscoco_{self.test_subset}2015_{METHOD_NAME}_results.json", results)
        return {"results.zip": packed.getvalue()}

    def _read_boxes(self) -> Boxes:
        return self._boxes

    @cached_property
    def _boxes(self) -> Boxes:
        files = [coco_boxes(f"{part}2014") for part in self._parts_of("train")]
        try:
            provide(self.root, files, self.download, self.mirror)
        except UserError as fault:  # the questions alone make a model, if one that knows less of positions and counts
            log.warning("Training without COCO's boxes. To choose that, set --data.boxes=false. %s", fault)
            return {}
        return {name: boxes for file in files for name, boxes in read_boxes(file.path(self.root)).items()}

    @property
    def _form(self) -> str:
        return "MultipleChoice" if self.multiple_choice else "OpenEnded"

    def _labelled(self, split: str) -> SplitFiles:
        return SplitFiles(
            coco_images(f"{split}2014"),
            self._file(f"{self._form}_mscoco_{split}2014_questions.json", f"Questions_{split.title()}"),
            self._file(f"mscoco_{split}2014_annotations.json", f"Annotations_{split.title()}"),
        )

    def _file(self, name: str, archive: str) -> DataFile:
        if self.dataset == "okvqa":  # which has a zip for each file
            return DataFile("okvqa", name, f"{_OKVQA_HOST}/{name}.zip")
        prefix = "v2_" if self.dataset == "vqa2" else ""
        return DataFile(self.dataset, prefix + name, f"{_VQA_HOST}/{prefix}{archive}_mscoco.zip")
