"""Trains both default recipes in each precision on this machine's best device, and prints scores and speeds.

    .venv/bin/python -m benchmarks.precisions

It needs no data and no hub: the photos are generated scenes, and the pretrained models have the real sizes but random
weights. The scenes have few words and answers, so a step is a little cheaper than on COCO.
"""

import json
import os
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers
from lightning import Callback, Trainer
from tokenizers import Tokenizer, models, pre_tokenizers

from data_modules.synthetic.files import write_scenes
from data_modules.synthetic.scenes import COLORS, SHAPES
from lightning_app.commands.training import train
from lightning_app.recipes import data_config, default_recipe

_STEPS_OF_VQA_1 = 2587  # in an epoch, at 32 of its 82,783 training photos each


class StepTimes(Callback):
    """From one step's start to the next, so loading and logging count too."""

    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = {}
        self._started = 0.0

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        if module.device.type == "cuda":
            torch.cuda.synchronize()
        second = getattr(module, "second_stage", None)
        stage = "self-critical" if second and trainer.global_step > second.first_step else "cross-entropy"
        now = time.perf_counter()
        if batch_idx:
            self.seconds.setdefault(stage, []).append(now - self._started)
        self._started = now


def write_random_models(folder: Path) -> None:
    words = ["pad", "unknown", "yes", "no", "1", "2", "3", *COLORS, *SHAPES]
    tokenizer = Tokenizer(models.WordLevel({word: place for place, word in enumerate(words)}, "unknown"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    torch.manual_seed(0)
    transformers.SiglipModel(transformers.SiglipConfig()).save_pretrained(folder / "siglip")
    transformers.SiglipImageProcessor().save_pretrained(folder / "siglip")
    small = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    transformers.BertModel(small).save_pretrained(folder / "sentence")
    for name in ("siglip", "sentence"):
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="pad").save_pretrained(folder / name)


def main(folder: Path) -> None:
    os.environ["VQA_ENRICH_CACHE"] = str(folder / "cache")
    write_scenes(folder, ["coco", "vqa1"], {"train": 2000, "val": 200})
    write_random_models(folder)
    shared = [f"--data.root={folder}", "--data.download=false", f"--model.network.encoder.name={folder / 'siglip'}"]
    shared += [f"--trainer.default_root_dir={folder}", "--trainer.enable_progress_bar=false"]
    timed = "--trainer.callbacks=" + json.dumps({"class_path": "__main__.StepTimes"})
    tasks = {
        "captioner": ["--config", data_config("coco"), "--trainer.max_epochs=8", "--model.self_critical.share=0.125"],
        "vqa": [f"--model.network.sentence.name={folder / 'sentence'}"],
    }
    for precision in ("32-true", "bf16-mixed", "16-mixed"):
        for task, options in tasks.items():
            own = [*options, timed, f"--trainer.precision={precision}"]
            with redirect_stdout(None):
                run = train(["fit", "--config", default_recipe(task), *own, *shared])
            (times,) = (callback for callback in run.trainer.callbacks if isinstance(callback, StepTimes))
            speeds = ", ".join(f"{stage} {1000 * median(each):.1f} ms a step" for stage, each in times.seconds.items())
            score = "cider" if task == "captioner" else "accuracy"
            print(f"{precision}, {task}: {score} {run.scores['val'][score]:.1f}; {speeds}", flush=True)

    start, length = time.perf_counter(), [f"--trainer.max_steps={_STEPS_OF_VQA_1}", "--trainer.limit_val_batches=0"]
    with redirect_stdout(None):
        train(["fit", "--config", default_recipe("vqa"), *tasks["vqa"], *shared, *length])
    print(f"As many steps as an epoch of VQA 1.0: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
