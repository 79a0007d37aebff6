"""A language model's short reply to a question, with the other replies that it considered."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vqa_enrich.errors import not_finite
from vqa_enrich.generative.model import GenerativeModel

_MOST_TOKENS = 10
_RIVALS = 30  # tokens at each step
_LEAST_LIKELY = 1e-3
_END_OF_THE_ANSWER = re.compile(r"[.!](?:\s|$)|\n|(?:(?<=^yes)|(?<=^no)),")


class Reply(NamedTuple):
    text: str
    probability: float
    rivals: dict[str, float]  # how the other likely replies begin, and how likely each beginning is


def generate_replies(model: GenerativeModel, prompts: Sequence[str], photos: Tensor | None) -> list[Reply]:
    """The tokens that came close at each step cost nothing more, where a beam would."""
    output = model.generate(prompts, photos, _MOST_TOKENS, output_logits=True)
    probabilities = torch.stack(output.logits, 1).float().softmax(2)  # [questions, steps, vocabulary]
    if not probabilities.isfinite().all():
        raise not_finite()
    tokens, best = (
        output.sequences[:, -probabilities.shape[1] :],
        probabilities.topk(min(_RIVALS, probabilities.shape[2])),
    )
    chosen = probabilities.gather(2, tokens.unsqueeze(2)).squeeze(2)
    rows = zip(tokens.tolist(), chosen.tolist(), best.indices.tolist(), best.values.tolist(), strict=True)
    return [_reply(model.tokenizer, *row) for row in rows]


def short_answer(text: str) -> str:
    """In lower case: "red" for "Red.", and "no" for "No, there is none"."""
    return _END_OF_THE_ANSWER.split(text.strip().lower(), maxsplit=1)[0].strip()


def _reply(
    tokenizer: Any, tokens: list[int], chosen: list[float], others: list[list[int]], shares: list[list[float]]
) -> Reply:
    def text_of(tokens: list[int]) -> str:
        return short_answer(tokenizer.decode(tokens, skip_special_tokens=True))

    text, probability, rivals = text_of(tokens), 1.0, defaultdict[str, float](float)
    for step, token in enumerate(tokens):
        if text_of(tokens[:step]) == text:
            break
        for other, share in zip(others[step], shares[step], strict=True):
            if other != token and probability * share >= _LEAST_LIKELY:
                rivals[text_of([*tokens[:step], other])] += probability * share
        probability *= chosen[step]
    return Reply(text, probability, dict(rivals))
