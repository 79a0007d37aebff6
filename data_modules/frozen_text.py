"""Generated captions, question layouts and text vectors, each computed once."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from data_modules.cache import Table
from data_modules.features import cached_features
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.nmn.layouts import Layout, LayoutSettings, Parse, make_layout
from vqa_enrich.nmn.parsing import parse_questions, parser_identity
from vqa_enrich.progress import in_batches
from vqa_enrich.vision.text_tower import TextTower


def cached_captions(captioner: FrozenCaptioner, paths: Sequence[Path], digests: Sequence[str]) -> list[str]:
    table = Table("captions", captioner.identity)
    if new := table.missing(digests):
        path_of = dict(zip(digests, paths, strict=True))
        features = cached_features(captioner.encoder, [path_of[digest] for digest in new], new)
        table.write(
            {new[i]: text.encode() for i, text in zip(batch, captioner.caption(features.read(batch)), strict=True)}
            for batch in in_batches(range(len(new)), 128, "Captioning images")
        )
    return [table[digest].decode() for digest in digests]


def cached_layouts(questions: Sequence[str], settings: LayoutSettings) -> list[Layout]:
    table = Table("parses", parser_identity())
    if new := table.missing(questions):
        table.write(
            dict(zip(batch, map(msgspec.json.encode, parse_questions(batch)), strict=True))
            for batch in in_batches(new, 2048, "Parsing questions")
        )
    decode = msgspec.json.Decoder(Parse).decode
    layouts = {question: make_layout(decode(table[question]), settings) for question in set(questions)}
    return [layouts[question] for question in questions]


def cached_text_vectors(tower: TextTower, texts: Sequence[str]) -> Tensor:
    """float16 [texts, channels]."""
    table = Table("text_vectors", tower.identity)
    if new := table.missing(texts):
        table.write(
            {text: vector.numpy().tobytes() for text, vector in zip(batch, tower.encode(batch), strict=True)}
            for batch in in_batches(new, 32, "Encoding answers")
        )
    return torch.from_numpy(np.stack([np.frombuffer(table[text], np.float16) for text in texts]))
