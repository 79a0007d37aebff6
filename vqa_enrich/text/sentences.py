"""A frozen pretrained sentence encoder, which knows that "couch" is "sofa" before training starts."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from vqa_enrich.errors import UserError, first_line
from vqa_enrich.pretrained import find_pretrained, load_text_model, load_tokenizer
from vqa_enrich.text.tokens import Tokenizer, standard_question


@dataclass(frozen=True)
class SentenceSettings:
    """A pretrained model that reads the question beside the network's own encoder.

    Args:
        name: A BERT-like model's Hugging Face id, or a folder. Null leaves it out.
        revision: The hub commit. By default, that of the copy on this machine, or else the newest.
        width: The size of its vectors. It is read from the model.
    """

    name: str | None = "sentence-transformers/all-MiniLM-L6-v2"
    revision: str | None = None
    width: int | None = None

    def pinned(self) -> Self:
        if self.name is None:
            return self
        source = find_pretrained(self.name, self.revision)
        if not (width := json.loads(source.config_file.read_bytes()).get("hidden_size")):
            raise _unsuitable(self.name, "its config has no hidden_size")
        return replace(self, name=source.name, revision=source.revision, width=width)


class SentenceEncoder:
    """The mean of a BERT-like model's states over a text's first `longest` tokens. It is loaded on first use."""

    def __init__(self, settings: SentenceSettings, device: torch.device, longest: int = sys.maxsize) -> None:
        assert settings.name
        self._source, self._device, self._longest = find_pretrained(settings.name, settings.revision), device, longest

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Tensor:
        """float16 [texts, width] on the CPU."""
        tokenizer, model = self._parts
        longest = min(self._longest, model.config.max_position_embeddings - 2)  # RoBERTa reserves two
        tokens = tokenizer(list(texts), padding=True, truncation=True, max_length=longest, return_tensors="pt")
        tokens = tokens.to(self._device)
        states, real = model(**tokens).last_hidden_state, tokens.attention_mask.unsqueeze(2)
        return ((states * real).sum(1) / real.sum(1)).cpu().half()

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        from transformers import AutoModel

        try:
            tokenizer, model = load_tokenizer(self._source), load_text_model(self._source, AutoModel, torch.float32)
            if model.main_input_name != "input_ids":
                raise ValueError("it reads no text")
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise _unsuitable(self._source.name, first_line(error)) from error
        return tokenizer, model.to(self._device)


class QuestionVectors(SentenceEncoder):
    """The sentence encoder for questions, whose case, spacing and punctuation change nothing."""

    def __init__(self, settings: SentenceSettings, device: torch.device, tokenizer: Tokenizer = "unicode") -> None:
        super().__init__(settings, device)
        self._spelling: Tokenizer = tokenizer
        self.identity = {"name": self._source.name, "revision": self._source.revision, "tokenizer": tokenizer}

    def encode(self, texts: Sequence[str]) -> Tensor:
        return super().encode([standard_question(question, self._spelling) for question in texts])


def _unsuitable(name: str, cause: str) -> UserError:
    return UserError(
        f"Cannot load {name} as a sentence encoder ({cause}). "
        f"Set --model.network.sentence.name, or an index's --vectors, to a model such as {SentenceSettings.name}."
    )
