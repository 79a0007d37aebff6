"""How a fit grows with its data: generated annotations of VQA 1.0's and COCO's size, a tenth of it, a tiny encoder.

    python -m benchmarks.scaling FOLDER QUESTIONS

FOLDER gets the data, the cache and the runs (3 GB), and a second call reuses them. QUESTIONS is a gzipped file with
a real question a line, whose words the generated ones are made of. Linux only, since it reads /proc.
"""

import argparse
import gzip
import io
import json
import os
import random
import subprocess
import sys
import time
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
import torch
from lightning import Callback, Trainer
from PIL import Image

from data_modules.coco import CocoDataModule
from data_modules.vqa import VQADataModule
from lightning_app.output.terminal import text_table
from lightning_app.recipes import data_config, default_recipe

IMAGES = {"train": 82_783, "val": 40_504, "test": 81_434}  # with three questions each
SIZES = {"tenth": 0.1, "full": 1}
WARM_UP, STEPS = 10, {"vqa": 200, "captioner": 30}
CASES = [
    *(
        (size, "vqa", setting)
        for setting in ("data.workers=0", "data.workers=2", "trainer.devices=2")
        for size in SIZES
    ),
    *((size, "captioner", "data.workers=0") for size in SIZES),
    ("full", "captioner", "model.network.min_word_count=40"),  # as many words as a tenth has
    ("full", "captioner", "model.self_critical.share=0.9999"),
]


def write_data(root: Path, questions: list[str], share: float) -> None:
    """A third of the questions are real, and the others have a word swapped, so that most are distinct."""
    rng, first = random.Random(0), 0
    words = [word for question in questions for word in question.rstrip("?").split()[3:]]
    answers = ["yes", "no", *map(str, range(20)), *(f"{rng.choice(words)} {n}" for n in range(100_000))]
    zipf = list(accumulate(1 / rank for rank in range(1, len(answers) + 1)))
    picture = io.BytesIO()
    for split, count in IMAGES.items():
        sources, ids = VQADataModule().files()[split], range(first, first := first + int(count * share))
        folder = sources.images.path(root)
        folder.mkdir(parents=True)
        asked, answered = [], []
        for image in ids:
            picture.seek(0)
            Image.frombytes("RGB", (8, 8), rng.randbytes(192)).save(picture, "JPEG")
            (folder / f"COCO_{folder.name}_{image:012d}.jpg").write_bytes(picture.getvalue()[: picture.tell()])
            for turn in range(3):
                text = rng.choice(questions).rstrip("?").split()
                text[-1:] = [rng.choice(words)] if turn else text[-1:]
                both = {"image_id": image, "question_id": 10 * image + turn}
                asked.append(both | {"question": " ".join(text) + "?"})
                given = rng.choices(rng.choices(answers, cum_weights=zipf, k=3), [7, 2, 1], k=10)
                votes = [{"answer": a, "answer_confidence": "yes", "answer_id": n} for n, a in enumerate(given, 1)]
                kinds = {"question_type": " ".join(text[:1]).lower(), "answer_type": "other"}
                answered.append(both | kinds | {"multiple_choice_answer": given[0], "answers": votes})
        sources.listing.path(root).parent.mkdir(exist_ok=True)
        sources.listing.path(root).write_text(json.dumps({"questions": asked}))
        if sources.labels:
            sources.labels.path(root).write_text(json.dumps({"annotations": answered}))


def write_captions(root: Path, questions: list[str]) -> None:
    """Five an image, each a question and the end of another: about COCO's ten words."""
    rng = random.Random(0)
    for split in ("train", "val"):
        sources = CocoDataModule().files()[split]
        names = sorted(path.name for path in sources.images.path(root).iterdir())
        images = [{"id": int(name[-16:-4]), "file_name": name} for name in names]
        captions = [
            {"image_id": image["id"], "caption": " ".join([rng.choice(questions), *rng.choice(questions).split()[-4:]])}
            for image in images
            for _ in range(5)
        ]
        sources.listing.path(root).parent.mkdir(exist_ok=True)
        sources.listing.path(root).write_text(json.dumps({"images": images, "annotations": captions}))


def write_models(folder: Path, questions: list[str]) -> None:
    """Random and tiny, apart from the question vectors, which have MiniLM's width and so its memory."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import (
        BertConfig,
        BertModel,
        PreTrainedTokenizerFast,
        SiglipConfig,
        SiglipImageProcessor,
        SiglipModel,
    )

    words = ["pad", "unknown", *sorted({word for question in questions[:5000] for word in question.lower().split()})]
    tokenizer = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, "unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tower: dict[str, Any] = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    tower |= {"num_attention_heads": 1}
    text = tower | {"vocab_size": len(words), "max_position_embeddings": 16}
    torch.manual_seed(0)
    config = SiglipConfig(vision_config=tower | {"image_size": 14, "patch_size": 2}, text_config=text)
    SiglipModel(config).save_pretrained(folder / "encoder")
    SiglipImageProcessor(size={"height": 14, "width": 14}).save_pretrained(folder / "encoder")
    BertModel(BertConfig(**text | {"hidden_size": 384, "num_hidden_layers": 0})).save_pretrained(folder / "sentence")
    for name in ("encoder", "sentence"):
        PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="pad").save_pretrained(folder / name)


class Probe(Callback):
    """Times the steps, reads the memory of the process and of its workers, and ends the process."""

    def __init__(self) -> None:
        self._ends: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._ends.append(time.time())
        if len(self._ends) < WARM_UP + STEPS[trainer.lightning_module.task]:
            return
        lists = Path("/proc/self/task").glob("*/children") if trainer.world_size == 1 else ()  # ranks are children too
        workers = [pid for path in lists for pid in path.read_text().split()]
        result = {
            "first_step_s": self._ends[0] - float(os.environ["STARTED_AT"]),
            "step_ms": 1000 * fmean(b - a for a, b in pairwise(self._ends[WARM_UP - 1 :])),
            "peak_gb": _gigabytes("self/status", "VmHWM"),
            "worker_own_gb": max((_gigabytes(f"{pid}/smaps_rollup", "Private_Dirty") for pid in workers), default=0),
        }
        os.write(1, msgspec.json.encode(result) + b"\n")
        trainer.strategy.barrier()
        os._exit(0)


def _gigabytes(file: str, field: str) -> float:
    line = next(line for line in Path("/proc", file).read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e9


def run(folder: Path, *args: str) -> str:
    shared = [f"--model.network.encoder.name={folder / 'encoder'}", f"--trainer.default_root_dir={folder / 'runs'}"]
    command = [sys.executable, "-m", "lightning_app", *args, *shared, "--data.download=false"]
    environment = os.environ | {"VQA_ENRICH_CACHE": str(folder / "cache"), "STARTED_AT": str(time.time())}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def fit(folder: Path, size: str, task: str, *options: str) -> str:
    own = (
        ["--config", data_config("coco")]
        if task == "captioner"
        else [f"--model.network.sentence.name={folder}/sentence"]
    )
    short = [f"--data.root={folder / size}", "--trainer.limit_val_batches=1", "--run.link=null"]
    return run(folder, "fit", "--config", default_recipe(task), *own, *short, *options)


def prepare(folder: Path, questions: list[str]) -> None:
    from data_modules.synthetic.files import write_scenes

    if not (folder / "runs/captioner.ckpt").exists():
        write_models(folder, questions)
        write_scenes(folder / "scenes", ["coco"], {"train": 64, "val": 8})
        small = [f"--model.network.{setting}" for setting in ("decoder.width=16", "decoder.layers=1", "search.beams=1")]
        options = [f"--data.root={folder / 'scenes'}", "--model.network.search.max_words=10", *small]
        run(folder, "fit", "--config", default_recipe("captioner"), "--config", data_config("coco"), *options)
    for size, share in SIZES.items():
        if not (folder / size).exists():
            write_data(folder / f"{size}.unfinished", questions, share)
            (folder / f"{size}.unfinished").rename(folder / size)
        write_captions(folder / size, questions)
        for task in ("vqa", "captioner"):
            fit(folder, size, task, "--trainer.max_steps=1")  # fills the cache


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", type=Path)
    options = parser.parse_args()
    folder = options.folder.resolve()
    if not (folder / "ready").exists():
        prepare(folder, gzip.decompress(options.questions.read_bytes()).decode().splitlines())
        (folder / "ready").touch()
    rows = [["", "first step (s)", "a step (ms)", "peak (GB)", "a worker's own (GB)"]]
    for size, task, setting in CASES:
        lines = fit(folder, size, task, f"--{setting}", "--trainer.callbacks=benchmarks.scaling.Probe").splitlines()
        ranks = [json.loads(line).values() for line in lines]
        rows.append([f"{task}, {size}, {setting}", *(f"{max(each):.2f}" for each in zip(*ranks, strict=True))])
    print(text_table(rows))


if __name__ == "__main__":
    main()
