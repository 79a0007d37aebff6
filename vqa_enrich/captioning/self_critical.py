"""Self-critical training (Rennie et al., 2017): write several captions, and make the better ones likelier.

A caption's reward is its CIDEr-D, and its baseline the mean reward of the image's other captions (Luo, 2020).
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from vqa_enrich.captioning.captioner import Captioner
from vqa_enrich.captioning.search import sample
from vqa_enrich.errors import UserError, require_fraction, require_positive
from vqa_enrich.metrics.cider import CiderD
from vqa_enrich.metrics.ngrams import Sentences, Tokens
from vqa_enrich.text.tokens import Tokenizer, tokenize
from vqa_enrich.text.vocabulary import PAD, START

_END = "<end>"


@dataclass(frozen=True)
class SelfCriticalSettings:
    """The second stage of a captioner's training.

    Args:
        share: The last steps that it takes, as a share of all. 0 leaves it out.
        learning_rate: Its highest rate. It has a warm-up and a cosine fall of its own.
        samples: The captions that are drawn for an image.
        temperature: They are drawn at this one. At 1, most are far worse than any that beam search would consider.
        cross_entropy: The weight that the first stage's loss keeps. It stops the captions from drifting.
    """

    share: float = 0.0625
    learning_rate: float = 4e-5
    samples: int = 5
    temperature: float = 0.5
    cross_entropy: float = 0.1

    def __post_init__(self) -> None:
        require_fraction("self_critical", share=self.share, cross_entropy=self.cross_entropy)
        require_positive("self_critical", learning_rate=self.learning_rate, temperature=self.temperature)
        if self.samples < 2:
            raise UserError(f"self_critical.samples must be at least 2 to compare them, but is {self.samples}.")


class Reward:
    """CIDEr-D with the end as a word. Without it, stopping at "with a" earns two common n-grams at no cost."""

    def __init__(self, training_captions: Iterable[Sequence[str]], tokenizer: Tokenizer = "unicode") -> None:
        """Takes each training image's captions, which set the n-grams' weights."""
        self._tokenizer: Tokenizer = tokenizer
        self._cider = CiderD(Sentences(map(self._with_ends, training_captions)))

    def __call__(self, drawn: Sequence[Sequence[Tokens]], references: Sequence[Sequence[str]]) -> Tensor:
        """Takes each image's captions as words, and its references as text. Gives [images, captions]."""
        ours = Sentences([[*words, _END]] for captions in drawn for words in captions)
        theirs = Sentences(texts for texts in map(self._with_ends, references) for _ in drawn[0])
        return torch.from_numpy(self._cider.scores(ours, theirs)).float().view(len(drawn), -1)

    def _with_ends(self, texts: Iterable[str]) -> list[Tokens]:
        return [[*tokenize(text, self._tokenizer), _END] for text in texts]


def self_critical_loss(
    captioner: Captioner,
    features: Tensor,
    references: Sequence[Sequence[str]],
    reward: Reward,
    settings: SelfCriticalSettings,
) -> tuple[Tensor, Tensor]:
    """The loss and the mean reward. Takes standardised features [images, rows, channels] and references."""
    samples, temperature = settings.samples, settings.temperature
    draws = torch.rand(len(features), samples, captioner.settings.search.max_words + 1, device=features.device)
    with _without_dropout(captioner.decoder):
        captions = sample(captioner.decoder, features, draws, temperature)
        torch.clear_autocast_cache()  # it holds copies of the weights that were made without gradients
        logits, targets = captioner(features, pad(captions, (1, 0), value=START))

    drawn = [list(map(captioner.words.decode, of_image)) for of_image in captions.tolist()]
    rewards = reward(drawn, references).to(draws.device)
    advantages = (rewards - rewards.mean(1, keepdim=True)) * samples / (samples - 1)
    weights = advantages.unsqueeze(2).expand_as(captions)[captions != PAD]
    return (weights * cross_entropy(logits / temperature, targets, reduction="none")).mean(), rewards.mean()


@contextmanager
def _without_dropout(decoder: nn.Module) -> Iterator[None]:
    """So that the captions come from the very model whose gradient is taken."""
    was_training = decoder.training
    for part in decoder.modules():
        part.training = isinstance(part, nn.LSTM)  # cuDNN has no backward pass in eval mode
    try:
        yield
    finally:
        decoder.train(was_training)
