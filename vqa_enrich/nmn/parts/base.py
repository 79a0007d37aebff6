"""The interface of a part of the module network."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vqa_enrich.nmn.batch import NMNInput
from vqa_enrich.nmn.interpreter import Results
from vqa_enrich.nmn.modules.detect import Scene
from vqa_enrich.nmn.readout import Reading
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.text.vocabulary import Vocabulary
from vqa_enrich.vision.text_space import TextSpace


class Blueprint(NamedTuple):
    """All that a part's shape may depend on."""

    settings: NMNSettings
    cells: int
    channels: int  # of the image's features
    question_width: int
    width: int  # of the evidence, and of the fused vector
    leaves: Vocabulary
    caption_words: Vocabulary
    answers: list[str]


class Maps(NamedTuple):
    """Where the modules looked, as logarithms."""

    finds: Tensor  # [questions, leaves, cells]
    joint: Tensor  # [questions, cells]: their `and`, which the root reads


@dataclass
class Trace:
    """One forward pass. A part reads what came before it, and notes what later parts and the explanation need."""

    batch: NMNInput
    features: Tensor  # standardised [images, 1 + cells, channels]: the pooled vector, then the cells row by row
    question: Tensor  # [questions, question width]
    text_space: TextSpace | None

    scene: Scene | None = None  # these three where the network has programs
    results: Results | None = None
    reading: Reading | None = None
    maps: Maps | None = None
    attended: Tensor | None = None  # [questions, channels]: the cells' average under the open modules' `and`
    yes: Tensor | None = None  # [questions, 1]: what they add to the logit of yes
    caption_weights: Tensor | None = None  # [questions, length]
    views: list[Tensor] = field(default_factory=list)  # [questions, channels] each: the photo in the text tower's space
    expected: Tensor | None = None  # [questions, channels]: its product with an answer's text vector is in that logit
    logits: Tensor = field(init=False)  # [questions, answers]

    @property
    def cells(self) -> Tensor:
        """[images, cells, channels]."""
        return self.features[:, 1:]

    @property
    def pooled(self) -> Tensor:
        """[questions, channels]."""
        return self.features[self.batch.image, 0]

    def full_precision(self) -> AbstractContextManager[Any]:
        return torch.autocast("cpu" if self.features.is_meta else self.features.device.type, enabled=False)


class Part(nn.Module):
    """Adds evidence before the fusion with the question, or logits after it, or both.

    A part runs on every question. Where it counts for some only, it multiplies by a mask or a gate instead of
    branching, so that each weight gets a gradient at every step, which DDP needs.
    """

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()

    def evidence(self, trace: Trace) -> Tensor | None:
        """What to add to the evidence: [questions, width]."""
        return None

    def logits(self, trace: Trace, hidden: Tensor) -> Tensor | None:
        """What to add to the logits, from the fused vector: [questions, width] -> [questions, answers]."""
        return None
