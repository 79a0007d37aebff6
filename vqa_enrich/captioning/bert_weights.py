"""Loading a pretrained BERT into a `BertDecoder`."""

import json
from collections.abc import Sequence
from typing import Any

import torch

from vqa_enrich.captioning.bert import POSITIONS
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.pretrained import find_pretrained, quiet_transformers
from vqa_enrich.text.vocabulary import WordPieces


class PretrainedBert:
    """The word pieces and weights that a `BertDecoder` starts from. A trained one no longer needs them."""

    def __init__(self, settings: DecoderSettings) -> None:
        from transformers import AutoTokenizer, BertForMaskedLM

        source = find_pretrained(settings.pretrained, None)
        check_fit(settings)
        try:
            with quiet_transformers():
                self._tokenizer = source.load(AutoTokenizer)
                self._model = source.load(BertForMaskedLM)
        except (OSError, ValueError, RuntimeError) as error:
            raise UserError(f"Cannot load {source.name} ({first_line(error)}). Check decoder.pretrained.") from error
        self.pieces = WordPieces(list(self._tokenizer.get_vocab()))

    @torch.no_grad()
    def initialize(self, decoder: Any, pieces: Sequence[str]) -> None:
        """Copies the weights into a `BertDecoder` whose vocabulary is `pieces`."""
        tokenizer, bert, head = self._tokenizer, self._model.bert, self._model.cls.predictions
        reserved = [tokenizer.pad_token, tokenizer.unk_token, tokenizer.cls_token, tokenizer.sep_token]
        rows, inputs = tokenizer.convert_tokens_to_ids([*reserved, *pieces]), bert.embeddings
        decoder.word_vectors.weight.copy_(inputs.word_embeddings.weight[rows])
        decoder.word_bias.copy_(head.bias[rows])
        decoder.positions.copy_(inputs.position_embeddings.weight[:POSITIONS] + inputs.token_type_embeddings.weight[0])
        _copy(decoder.input_norm, inputs.LayerNorm)
        _copy(decoder.head[0], head.transform.dense)
        _copy(decoder.head[2], head.transform.LayerNorm)
        for ours, theirs in zip(decoder.layers, bert.encoder.layer, strict=False):
            attention = theirs.attention
            _copy(ours.attention_in, attention.self.query, attention.self.key, attention.self.value)
            _copy(ours.attention_out, attention.output.dense)
            _copy(ours.attention_norm, attention.output.LayerNorm)
            _copy(ours.feed_forward[0], theirs.intermediate.dense)
            _copy(ours.feed_forward[2], theirs.output.dense)
            _copy(ours.norm, theirs.output.LayerNorm)


def check_fit(settings: DecoderSettings) -> None:
    """Refuses settings that the pretrained weights can't fill, from the model's configuration alone."""
    config = json.loads(find_pretrained(settings.pretrained, None).config_file.read_bytes())
    width, heads, layers = (config.get(key) for key in ("hidden_size", "num_attention_heads", "num_hidden_layers"))
    usual = config.get("model_type") == "bert" and config.get("hidden_act") == "gelu"
    if not usual or config["intermediate_size"] != 4 * width or config["max_position_embeddings"] < POSITIONS:
        raise UserError(f"{settings.pretrained} is not built like bert-base-uncased. Check decoder.pretrained.")
    if (settings.width, settings.heads) != (width, heads) or settings.layers > layers:
        raise UserError(
            f"The weights of {settings.pretrained} need decoder.width={width}, decoder.heads={heads} and "
            f"decoder.layers of {layers} at most. Set those."
        )


def _copy(target: Any, *sources: Any) -> None:
    target.weight.copy_(torch.cat([source.weight for source in sources]))
    target.bias.copy_(torch.cat([source.bias for source in sources]))
