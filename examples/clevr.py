"""A data set of your own: CLEVR (Johnson et al., 2017), with its address, its reader and a submission format.

make train-vqa ARGS="--plugin examples/clevr.py --data clevr.ClevrDataModule --model.network.use_caption=false"
"""

import json
from collections import defaultdict

from data_modules.downloads.files import DataFile, SplitFiles
from data_modules.public import PublicDataModule
from vqa_enrich.inputs.records import Example, Photo, Question, SplitName
from vqa_enrich.metrics.typed_answers import answer_type

ZIP = "https://dl.fbaipublicfiles.com/clevr/CLEVR_v1.0.zip"


class ClevrDataModule(PublicDataModule[Question]):
    dataset = "clevr"
    task = "vqa"

    def files(self) -> dict[SplitName, SplitFiles]:
        return {
            name: SplitFiles(
                images=DataFile("clevr", f"CLEVR_v1.0/images/{name}", ZIP),
                listing=DataFile("clevr", f"CLEVR_v1.0/questions/CLEVR_{name}_questions.json", ZIP),
            )
            for name in ("train", "val", "test")
        }

    def read(self, name: SplitName, files: SplitFiles) -> list[Example[Question]]:
        by_image = defaultdict(list)
        for row in json.loads(files.listing.path(self.root).read_bytes())["questions"]:
            answers = (str(row["answer"]),) if "answer" in row else ()  # the test split has none
            # Ids must differ across splits, since HOLDOUT pools them.
            question = Question(f"{name}-{row['question_index']}", row["question"], answers, *map(answer_type, answers))
            by_image[row["image_filename"]].append(question)
        folder = files.images.path(self.root)
        return [Example(Photo(f"clevr:{file}", file, folder / file), asked) for file, asked in by_image.items()]

    def submission(self, results: bytes) -> dict[str, bytes]:
        """An answer a line, in the order of the questions' numbers."""
        rows = sorted(json.loads(results), key=lambda row: int(row["question_id"].partition("-")[2]))
        return {"answers.txt": "".join(f"{row['answer']}\n" for row in rows).encode()}
