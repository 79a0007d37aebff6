"""Trains the module network in a Trainer of your own, on a table with `image, question, answer` columns.

python examples/plain_trainer.py questions.csv model.ckpt
"""

import sys

from lightning import Trainer, seed_everything

import vqa_enrich
from data_modules.own import OwnDataModule
from lightning_app.training.optimization import Optimization
from lightning_app.vqa import VQAModule
from vqa_enrich.nmn.settings import NMNSettings


def train(table: str, checkpoint: str, settings: NMNSettings, epochs: int = 16) -> None:
    seed_everything(0)
    model = VQAModule(settings, Optimization(learning_rate=2e-3))  # with captions, add captioner="runs/captioner.ckpt"
    data = OwnDataModule(table, val_share=0.2, batch_size=16)
    trainer = Trainer(max_epochs=epochs, devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(model, data)
    trainer.save_checkpoint(checkpoint)

    photo, (question, *_) = data.split("val").examples[0]
    print(f"Accuracy on {model.measured.data}: {model.measured.scores['accuracy']:.1f}")
    print(photo.path, question.text, vqa_enrich.load(checkpoint).ask(photo.path, question.text).answer)


if __name__ == "__main__":
    train(*sys.argv[1:3], NMNSettings(use_caption=False))
