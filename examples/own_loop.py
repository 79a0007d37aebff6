"""Trains the module network with your own DataLoader and loop, and no Lightning.

python examples/own_loop.py questions.csv model.ckpt
"""

import csv
import sys
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import vqa_enrich
from vqa_enrich.inputs.rows import split_from_rows
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.preprocessing.questions import QuestionPreprocessor


def train(rows: list[tuple[Path, str, str]], checkpoint: str, settings: NMNSettings, epochs: int = 16) -> None:
    split, preprocessor = split_from_rows("train", rows), QuestionPreprocessor(settings)
    preprocessor.fit(split)
    dataset, network = preprocessor.dataset(split), preprocessor.build_network().to(preprocessor.device)
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(epochs):
        for batch in DataLoader(dataset, batch_size=16, shuffle=True, collate_fn=dataset.collate):
            batch = batch.to(preprocessor.device)
            optimizer.zero_grad()
            cross_entropy(network(batch.inputs), batch.targets).backward()
            optimizer.step()
    torch.save(preprocessor.checkpoint_of(network).entries(), checkpoint)

    photo, question, _ = rows[0]
    print(photo, question, vqa_enrich.load(checkpoint).ask(photo, question).answer)


if __name__ == "__main__":
    table = Path(sys.argv[1])
    with table.open(encoding="utf-8-sig", newline="") as file:
        labelled = [(table.parent / row["image"], row["question"], row["answer"]) for row in csv.DictReader(file)]
    train(labelled, sys.argv[2], NMNSettings(use_caption=False))
