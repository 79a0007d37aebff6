"""Training beside transformers' Trainer, and beside a bare loop."""

import json
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers
from lightning import Callback, Trainer
from PIL import Image
from torch.nn.functional import cross_entropy

from benchmarks.speed.measuring import BFLOAT16, DEVICE, Bench, Line, mixed_precision, now, seconds
from lightning_app.commands.training import train
from lightning_app.runs.run import Run

_VIT, _BERT = "google/vit-base-patch16-224", "google-bert/bert-base-uncased"


def fit(bench: Bench, recipe: str, table: Path, *options: str) -> Run:
    """With no validation. The progress bar is drawn into a file, and each epoch's checkpoint is written."""
    arguments = ["fit", "--config", recipe, "--dataset", str(table), "--data.train_on_val=true"]
    with (bench.scratch / "fit.log").open("a") as log, redirect_stdout(log), redirect_stderr(log):
        return train([*arguments, f"--trainer.default_root_dir={bench.scratch / 'runs'}", *options])


def vit_bert(bench: Bench) -> Iterator[Line]:
    pairs = [(photo.path, caption) for photo, captions in bench.captioned[:200] for caption in captions]
    table = bench.table("200.csv", ["image", "caption"], pairs)
    with bench.cold_cache():
        ours = seconds(lambda: fit(bench, "captioner/vit_bert", table, "--trainer.max_epochs=3"))
    theirs = seconds(lambda: _with_their_trainer(pairs, bench.scratch))
    yield Line("`vit_bert`, 3 epochs on 200 photos", "`VisionEncoderDecoderModel` and `Trainer`", ours, theirs, 4)


def _with_their_trainer(pairs: list[tuple[Path, str]], scratch: Path) -> None:
    """BERT is cut to our two layers, which favours the peer."""
    processor = transformers.AutoImageProcessor.from_pretrained(_VIT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_BERT)
    encoder = transformers.ViTModel.from_pretrained(_VIT, add_pooling_layer=False).requires_grad_(False)
    decoder = transformers.BertLMHeadModel.from_pretrained(
        _BERT, is_decoder=True, add_cross_attention=True, num_hidden_layers=2
    )
    model = transformers.VisionEncoderDecoderModel(encoder=encoder, decoder=decoder)
    model.config.decoder_start_token_id, model.config.pad_token_id = tokenizer.cls_token_id, tokenizer.pad_token_id
    pixels = {
        path: processor(Image.open(path).convert("RGB"), return_tensors="pt").pixel_values for path in dict(pairs)
    }

    def collate(batch: list[tuple[Path, str]]) -> dict[str, torch.Tensor]:
        tokens = tokenizer([caption for _, caption in batch], padding=True, return_tensors="pt")
        labels = tokens.input_ids.masked_fill(tokens.attention_mask == 0, -100)[:, 1:]
        return {"pixel_values": torch.cat([pixels[path] for path, _ in batch]), "labels": labels}

    arguments = transformers.TrainingArguments(
        str(scratch / "trainer"), num_train_epochs=3, per_device_train_batch_size=64, bf16=BFLOAT16,
        use_cpu=DEVICE.type == "cpu", optim="adamw_torch_fused", max_grad_norm=0, save_strategy="no", report_to=[],
        disable_tqdm=True, remove_unused_columns=False,
    )  # fmt: skip
    with redirect_stdout(None):
        transformers.Trainer(model, arguments, collate, pairs).train()


class BesideABareLoop(Callback):
    """Before each epoch, times one of the bare network and optimiser on batches that are already on the device."""

    def __init__(self) -> None:
        self.ours: list[float] = []
        self.bare: list[float] = []
        self._started = 0.0

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.on_train_end(trainer, module)
        steps, optimizer = trainer.train_dataloader.dataset, trainer.optimizers[0]
        batches = [steps[trainer.current_epoch, number * steps.step_size].to(DEVICE) for number in range(len(steps))]
        network, start = module.network, now()
        for batch in batches:
            with mixed_precision():
                if module.preprocessor.task == "vqa":
                    loss = cross_entropy(network(batch.inputs), batch.targets)
                else:
                    words = network(network.encode_images(batch.features), batch.captions, batch.words)
                    loss = cross_entropy(*words, label_smoothing=module.label_smoothing)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        self.bare.append(now() - start)
        del batches
        self._started = now()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self._started:
            self.ours.append(now() - self._started)


def epochs(bench: Bench) -> Iterator[Line]:
    captions = ((photo.path, text) for photo, texts in bench.captioned[:1500] for text in texts)
    questions = ((photo.path, q.text, q.answers[0]) for photo, asked in bench.asked[:4000] for q in asked)
    for work, recipe, table, option in (
        (
            "A captioner's epoch, 1,500 photos",
            "captioner/default",
            bench.table("captions.csv", ["image", "caption"], captions),
            "--model.self_critical.share=0",
        ),
        (
            "A VQA epoch, 4,000 photos",
            "vqa/default",
            bench.table("questions.csv", ["image", "question", "answer"], questions),
            f"--model.captioner={bench.scratch / 'runs/captioner.ckpt'}",
        ),
    ):
        timer = "--trainer.callbacks=" + json.dumps({"class_path": f"{__name__}.BesideABareLoop"})
        trainer = fit(bench, recipe, table, option, timer, "--trainer.max_epochs=8").trainer
        (times,) = (callback for callback in trainer.callbacks if isinstance(callback, BesideABareLoop))
        ours, bare = median(times.ours[1:]), median(times.bare[1:])
        yield Line(work, "The bare model and optimiser", ours, bare, 1 / 1.15)
