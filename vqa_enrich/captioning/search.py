"""Beam search and sampling over a batch of images, for any decoder that can take one step at a time.

A finished caption stays in its beam and competes with the unfinished ones. Once all of an image's beams have
finished nothing about it changes, so its caption doesn't depend on the rest of the batch.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor

from vqa_enrich.errors import UserError, not_finite, require_positive
from vqa_enrich.text.vocabulary import END, PAD, START, UNKNOWN

MAX_CAPTION_WORDS = 100
_PHRASE_WEIGHT = 4  # repeating "a tie" costs this many times as much as repeating "tie"


@dataclass(frozen=True)
class SearchSettings:
    """How a caption is chosen. These may differ from those in training.

    Args:
        beams: How many captions are kept at each step. 1 is greedy decoding.
        max_words: The longest caption to write.
        length_penalty: Log-probabilities are divided by length to this power. Higher favours longer captions.
        repeat_penalty: How strongly a caption is kept from using a word twice that people seldom use twice.
    """

    beams: int = 3
    max_words: int = 30
    length_penalty: float = 0.5
    repeat_penalty: float = 1.0

    def __post_init__(self) -> None:
        require_positive("search", beams=self.beams, max_words=self.max_words)
        if self.repeat_penalty < 0:
            raise UserError(f"search.repeat_penalty must be at least 0, but is {self.repeat_penalty}.")
        if self.max_words > MAX_CAPTION_WORDS:
            raise UserError(f"search.max_words can be {MAX_CAPTION_WORDS} at most, but is {self.max_words}.")


class BeamState(Protocol):
    """What a decoder remembers of each beam's words."""

    def select(self, beams: Tensor) -> Self: ...


class StepwiseDecoder[State: BeamState](Protocol):
    """`start` reads the images, and `step` gives the next word's logits after one more token."""

    def start(self, features: Tensor) -> State: ...

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]: ...


def beam_search[State: BeamState](
    decoder: StepwiseDecoder[State], features: Tensor, settings: SearchSettings, repeat_costs: Tensor | None = None
) -> Tensor:
    """Features [images, rows, channels] -> each image's best caption [images, length], ended and padded.

    `repeat_costs` [vocabulary] is what each word loses of its logit once a caption has it.
    """
    images, device = len(features), features.device
    state = decoder.start(features)
    captions = torch.full((images, 1, 1), START, device=device)  # [images, beams, length]
    scores = torch.zeros(images, 1, device=device)
    lengths = torch.zeros_like(scores)
    finished = torch.zeros_like(scores, dtype=torch.bool)
    image = torch.arange(images, device=device).unsqueeze(1)

    for words in range(settings.max_words + 1):
        logits, state = decoder.step(state, captions[:, :, -1])
        if repeat_costs is not None and settings.repeat_penalty:
            logits = _without_repeats(logits.float(), captions, settings.repeat_penalty * repeat_costs)
        log_probabilities = _only_allowed(logits.float().log_softmax(-1), words, settings.max_words)
        gains, tokens = log_probabilities.topk(min(settings.beams, logits.shape[-1]))

        # A finished beam has one way on: padding, at no cost.
        gains[finished], tokens[finished] = -torch.inf, PAD
        gains[:, :, 0].masked_fill_(finished, 0)
        lengths = lengths + ~finished
        candidates = scores.unsqueeze(2) + gains
        ranks = (candidates / lengths.unsqueeze(2) ** settings.length_penalty).flatten(1)
        chosen = ranks.topk(min(settings.beams, ranks.shape[1])).indices
        parents = chosen // gains.shape[2]

        state = state.select((image * scores.shape[1] + parents).flatten())
        scores, lengths = candidates.flatten(1)[image, chosen], lengths[image, parents]
        token = tokens.flatten(1)[image, chosen]
        captions = torch.cat([captions[image, parents], token.unsqueeze(2)], dim=2)
        finished = finished[image, parents] | (token == END) | scores.isinf()
        if finished.all():
            break
    if not scores[:, 0].isfinite().all():
        raise not_finite()
    return captions[:, 0, 1:]


@torch.no_grad()
def sample[State: BeamState](
    decoder: StepwiseDecoder[State], features: Tensor, draws: Tensor, temperature: float
) -> Tensor:
    """Captions [images, samples, length], ended and padded.

    `draws` [images, samples, 1 + the most words] are numbers in [0, 1), each of which picks one word. The same draws
    give an image the same captions, whatever else is in the batch.
    """
    images = torch.arange(len(features), device=features.device)
    state = decoder.start(features).select(images.repeat_interleave(draws.shape[1]))
    captions = [torch.full(draws.shape[:2], START, device=draws.device)]
    finished = torch.zeros_like(captions[0], dtype=torch.bool)
    for words, draw in enumerate(draws.split(1, 2)):
        logits, state = decoder.step(state, captions[-1])
        cumulative = _only_allowed(logits.float() / temperature, words, draws.shape[2] - 1).softmax(2).cumsum(2)
        tokens = torch.searchsorted(cumulative, (1 - draw) * cumulative[:, :, -1:]).squeeze(2)
        tokens.clamp_(max=logits.shape[2] - 1)  # NaN lies past the last word, and the loss will tell of it
        captions.append(tokens.masked_fill(finished, PAD))
        finished |= tokens == END
        if finished.all():
            break
    return torch.stack(captions[1:], 2)


def _without_repeats(logits: Tensor, captions: Tensor, costs: Tensor) -> Tensor:
    """Lowers the logits [images, beams, vocabulary] of the words in `captions` [images, beams, length]."""
    follows_the_last_word = captions.roll(1, 2) == captions[:, :, -1:]
    lowered = logits.gather(2, captions) - costs[captions] * torch.where(follows_the_last_word, _PHRASE_WEIGHT, 1)
    return logits.scatter_reduce(2, captions, lowered, "amin")


def _only_allowed(scores: Tensor, words: int, max_words: int) -> Tensor:
    """Rules out, in place, what can't follow this many words. Takes [images, captions, vocabulary]."""
    scores[:, :, [PAD, UNKNOWN, START] + ([END] if words == 0 else [])] = -torch.inf
    if words == max_words:
        scores[:, :, END + 1 :] = -torch.inf
    return scores
