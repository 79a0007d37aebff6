"""VQA 1.0, VQA v2 and OK-VQA: questions on COCO's photos, in one schema."""

from typing import Any, Literal

from data_modules.archives import Sources, official_splits
from data_modules.official import OfficialDataModule
from data_modules.records import Example, Photo, Question, SplitName
from data_modules.vqa_format import read_questions
from vqa_enrich.errors import UserError


class VQADataModule(OfficialDataModule[Question]):
    """Questions and answers.

    Args:
        dataset: Which set of questions to use.
        test_subset: Which of the evaluation server's two sets of questions is the test split.
        multiple_choice: Whether to read VQA 1.0's multiple-choice files, and answer with the best of the choices.
    """

    task = "vqa"

    def __init__(
        self,
        dataset: Literal["vqa1", "vqa2", "okvqa"] = "vqa1",
        test_subset: Literal["test", "test-dev"] = "test",
        multiple_choice: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if multiple_choice and dataset != "vqa1":
            raise UserError(f"{dataset} has no multiple-choice questions. Use vqa1, or data.multiple_choice=false.")
        self.dataset, self.test_subset, self.multiple_choice = dataset, test_subset, multiple_choice

    def sources(self) -> dict[SplitName, Sources]:
        return official_splits(self.dataset, self.test_subset == "test", self.multiple_choice)

    def read(self, sources: Sources) -> list[Example[Question]]:
        labels = sources.labels.path(self.root) if sources.labels else None
        images = sources.images.path(self.root)
        return [
            Example(Photo(f"coco:{image}", image, images / f"COCO_{images.name}_{image:012d}.jpg"), questions)
            for image, questions in read_questions(
                sources.listing.path(self.root), labels, self.multiple_choice
            ).items()
        ]
