"""A text tower puts a sentence where its image tower would put a fitting photo."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from vqa_enrich.errors import UserError, first_line
from vqa_enrich.mapped_weights import convert
from vqa_enrich.pretrained import PretrainedModel, load_text_model, load_tokenizer
from vqa_enrich.vision.fast_siglip import not_alone, pack_for_cpu

TOKENIZER_CONFIG = "tokenizer_config.json"

# Texts and a length -> rows of that length. The tower reads the last position, so it needs all the padding.
ToIds = Callable[[list[str], int], list[list[int]]]


class TextTower(Protocol):
    """The text half of an image-text model."""

    def encode(self, texts: Sequence[str]) -> Tensor:
        """[texts, channels] on the CPU."""


class SiglipTextTower:
    def __init__(self, source: PretrainedModel, device: torch.device, dtype: torch.dtype) -> None:
        self._source, self._device, self._dtype = source, device, dtype

    @torch.no_grad()
    def encode(self, texts: Sequence[str]) -> Tensor:
        """float16 [texts, channels] on the CPU."""
        to_ids, model, is_packed = self._parts
        ids = torch.tensor(to_ids(list(texts), model.config.max_position_embeddings), device=self._device)
        return model(ids if is_packed else not_alone(ids)).pooler_output[: len(texts)].cpu().half()

    @cached_property
    def _parts(self) -> tuple[ToIds, Any, bool]:
        from transformers import SiglipTextModel

        try:
            to_ids, model = _tokenizer(self._source), load_text_model(self._source, SiglipTextModel, "auto")
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UserError(
                f"Cannot load the text tower of {self._source.name} ({first_line(error)}). "
                "Check that its weights and its tokenizer's files are all there."
            ) from error
        tower = getattr(model, "text_model", model)
        tower.embeddings.token_embedding = _RowsInTheFile(tower.embeddings.token_embedding.weight.data, self._dtype)
        convert(model.parameters(), self._dtype)
        return to_ids, model, pack_for_cpu(model.to(self._device))


class _RowsInTheFile(nn.Module):
    """An embedding that reads only the rows it is asked for. SigLIP 2's is two thirds of the tower."""

    def __init__(self, rows: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self._rows, self._dtype = rows, dtype

    def forward(self, ids: Tensor) -> Tensor:
        return self._rows[ids.cpu()].to(ids.device, self._dtype)


def reads_pieces_itself(config: Path) -> bool:
    """SigLIP 2's 256,000 pieces take transformers three seconds to load, and their own library a tenth of one."""
    return config.exists() and json.loads(config.read_bytes()).get("tokenizer_class") == "GemmaTokenizer"


def _tokenizer(source: PretrainedModel) -> ToIds:
    if not reads_pieces_itself(source.file(TOKENIZER_CONFIG)):
        tokenizer = load_tokenizer(source)
        return lambda texts, length: (
            tokenizer(texts, padding="max_length", truncation=True, max_length=length).input_ids
        )

    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(str(source.file("tokenizer.model")))
    end, pad = pieces.eos_id(), pieces.pad_id()
    return lambda texts, length: [[*ids[: length - 1], end, *[pad] * length][:length] for ids in pieces.encode(texts)]
