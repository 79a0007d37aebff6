"""Favours the answers whose words are in the caption. The paper has no such path.

An LSTM must meet each word in many captions to learn that it may be the answer. This term knows from the start.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.nmn.parts.base import Blueprint, Part, Trace
from vqa_enrich.text.padding import Ragged
from vqa_enrich.text.vocabulary import PAD, UNKNOWN, Vocabulary

_FUNCTION_WORDS = {"", "and", "on", "in", "of", "no"}
_FIRST_GATE = 2  # logits for an answer whose words are all there


class CaptionCopy(Part):
    """The share of each answer's words that the caption has, times a gate that the fused vector sets."""

    stem_of_word: Tensor
    stems_of_answer: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        caption_words, answers = blueprint.caption_words, blueprint.answers
        word_stems = [_stem(word) for word in caption_words.words]
        known = Vocabulary(sorted(set(word_stems) - _FUNCTION_WORDS))
        reserved = [UNKNOWN] * (len(caption_words) - len(word_stems))
        spelt = [known.encode(stems(answer.split())) for answer in answers]
        self.register_buffer("stem_of_word", torch.tensor(reserved + known.encode(word_stems)), persistent=False)
        self.register_buffer("stems_of_answer", Ragged(spelt).padded(np.arange(len(answers))), persistent=False)
        self.gate = nn.Linear(blueprint.width, 1)  # the caption bears on "What animal is this?", not on "Is it old?"
        nn.init.constant_(self.gate.bias, _FIRST_GATE)

    def logits(self, trace: Trace, hidden: Tensor) -> Tensor:
        captions = trace.batch.captions
        present = torch.zeros(len(captions), len(self.stem_of_word), device=captions.device)
        present.scatter_(1, self.stem_of_word[captions], 1)[:, UNKNOWN] = 0
        share = present[:, self.stems_of_answer].sum(2) / (self.stems_of_answer != PAD).sum(1).clamp(min=1)
        return self.gate(hidden) * share[trace.batch.caption]


def stems(words: Iterable[str]) -> list[str]:
    return [stem for stem in map(_stem, words) if stem not in _FUNCTION_WORDS]


def _stem(word: str) -> str:
    """One spelling for "two" and "2", and for "dogs" and "dog"."""
    return normalize_answer(word).removesuffix("s")
