"""Generated captions, parses, retrieved articles and text vectors, each computed once."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from data_modules.cache import Table
from data_modules.features import ImageTensors, Pixels, cached_features
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.knowledge.index import Hit, KnowledgeIndex
from vqa_enrich.nmn.layouts import Parse
from vqa_enrich.nmn.parsing import parse_questions, parser_identity
from vqa_enrich.progress import in_batches
from vqa_enrich.vision.encoder import images_at_once
from vqa_enrich.vision.text_tower import TextTower


def cached_captions(captioner: FrozenCaptioner, paths: Sequence[Path], digests: Sequence[str]) -> list[str]:
    table = Table("captions", captioner.identity)
    if new := table.missing(digests):
        path_of = dict(zip(digests, paths, strict=True))
        new_paths = [path_of[digest] for digest in new]
        images: ImageTensors
        if tuned := captioner.network.encoder:
            images, batch_size = Pixels(tuned.reader, new_paths), images_at_once(captioner.device)
        else:
            assert captioner.encoder
            images, batch_size = cached_features(captioner.encoder, new_paths, new), 128
        table.write(
            {new[i]: text.encode() for i, text in zip(batch, captioner.caption(images.read(batch)), strict=True)}
            for batch in in_batches(range(len(new)), batch_size, "Captioning images")
        )
    return [table[digest].decode() for digest in digests]


def cached_parses(questions: Sequence[str]) -> list[Parse]:
    table = Table("parses", parser_identity())
    if new := table.missing(questions):
        table.write(
            dict(zip(batch, map(msgspec.json.encode, parse_questions(batch)), strict=True))
            for batch in in_batches(new, 2048, "Parsing questions")
        )
    decode = msgspec.json.Decoder(Parse).decode
    parses = {question: decode(table[question]) for question in set(questions)}
    return [parses[question] for question in questions]


def cached_knowledge(index: KnowledgeIndex, parses: Sequence[Parse]) -> np.ndarray:
    """The mean vector of each question's articles: float16 [questions, width]."""
    table, queries = Table("articles", index.identity), ["\t".join(parse.nouns) for parse in parses]
    if new := table.missing(queries):
        table.write(
            {query: msgspec.json.encode(index.search(query.split("\t"))) for query in batch}
            for batch in in_batches(new, 1024, "Retrieving articles")
        )
    decode = msgspec.json.Decoder(list[Hit]).decode
    vectors = {query: index.mean_vector(decode(table[query])) for query in set(queries)}
    return np.stack([vectors[query] for query in queries])


def cached_text_vectors(tower: TextTower, texts: Sequence[str]) -> Tensor:
    """float16 [texts, channels]."""
    table = Table("text_vectors", tower.identity)
    if new := table.missing(texts):
        table.write(
            {text: vector.numpy().tobytes() for text, vector in zip(batch, tower.encode(batch), strict=True)}
            for batch in in_batches(new, 32, "Encoding answers")
        )
    return torch.from_numpy(np.stack([np.frombuffer(table[text], np.float16) for text in texts]))
