"""Core-seconds for a new photo with three questions: ours beside two vision-language models, loading apart.

OMP_NUM_THREADS=1 .venv/bin/python -m benchmarks.peer_times DATA_ROOT MODEL [PHOTOS]
"""

import sys
import time
from statistics import fmean, median

import vqa_enrich
from benchmarks.reasoning.peers import Ask, blip, smolvlm
from data_modules.vqa import VQADataModule


def ours(path: str) -> Ask:
    model = vqa_enrich.load(path, "cpu")
    model.load_all_parts()
    return lambda photo, questions: [answer.answer for answer in model.ask(photo, questions)]


def main(root: str, path: str, photos: str = "12") -> None:
    examples = VQADataModule(root=root, holdout=f"{root}/coco/minival.txt", download=False).split("val").examples
    for name, load in {"Ours": lambda: ours(path), "SmolVLM-256M": smolvlm, "BLIP-VQA base": blip}.items():
        ask, seconds = load(), []
        for photo, questions in examples[: 1 + int(photos)]:
            start = time.process_time()
            ask(photo.path, tuple(question.text for question in questions))
            seconds.append(time.process_time() - start)
        print(f"{name}: mean {fmean(seconds[1:]):.2f}, median {median(seconds[1:]):.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
