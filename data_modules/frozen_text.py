"""Generated captions, parses, retrieved articles and text vectors, each computed once."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from data_modules.cache import Table
from data_modules.features import ImageTensors, Pixels, cached_features
from data_modules.records import Split
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.knowledge.index import Hit, KnowledgeIndex
from vqa_enrich.nmn.layouts import Parse
from vqa_enrich.nmn.parsing import parse_questions, parser_identity
from vqa_enrich.nmn.sentences import QuestionVectors
from vqa_enrich.progress import in_batches
from vqa_enrich.vision.encoder import images_at_once
from vqa_enrich.vision.text_tower import TextTower


def cached_captions(
    captioner: FrozenCaptioner, paths: Sequence[Path], digests: Sequence[str], temperature: float = 0
) -> list[str]:
    table = Table("captions", captioner.identity | {"temperature": float(temperature)})
    if new := table.missing(digests):
        path_of = dict(zip(digests, paths, strict=True))
        new_paths = [path_of[digest] for digest in new]
        images: ImageTensors
        if tuned := captioner.network.encoder:
            images, batch_size = Pixels(tuned.reader, new_paths), images_at_once(captioner.device)
        else:
            assert captioner.encoder
            images, batch_size = cached_features(captioner.encoder, new_paths, new), 128

        def captioned(batch: Sequence[int]) -> dict[str, bytes]:
            keys = [new[position] for position in batch]
            texts = captioner.caption(images.read(batch), temperature, [int(key[:8], 16) for key in keys])
            return {key: text.encode() for key, text in zip(keys, texts, strict=True)}

        table.write(map(captioned, in_batches(range(len(new)), batch_size, "Captioning images")))
    return [table[digest].decode() for digest in digests]


def training_captions(captioner: FrozenCaptioner, train: Split[Any], temperature: float) -> list[str]:
    """A captioner writes better of the images that it was trained on, so a model would learn to trust it too much.

    Those images get sampled captions, which are about as weak as the best captions of new images.
    """
    seen = captioner.checkpoint.manifest.trained_on.among(train.image_names())
    captions: dict[str, str] = {}
    for side, heat in ((True, temperature), (False, 0)):
        chosen = [flag == side for flag in seen]
        paths, digests = list(compress(train.paths, chosen)), list(compress(train.digests, chosen))
        captions.update(zip(digests, cached_captions(captioner, paths, digests, heat), strict=True))
    return [captions[digest] for digest in train.digests]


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


def cached_knowledge(index: KnowledgeIndex, parses: Sequence[Parse]) -> Tensor:
    """The mean vector of each question's articles: float16 [questions, width]."""
    table, queries = Table("articles", index.identity), ["\t".join(parse.nouns) for parse in parses]
    if new := table.missing(queries):
        table.write(
            {query: msgspec.json.encode(index.search(query.split("\t"))) for query in batch}
            for batch in in_batches(new, 1024, "Retrieving articles")
        )
    decode = msgspec.json.Decoder(list[Hit]).decode
    vectors = {query: index.mean_vector(decode(table[query])) for query in set(queries)}
    return torch.from_numpy(np.stack([vectors[query] for query in queries]))


def cached_text_vectors(encoder: TextTower | QuestionVectors, texts: Sequence[str], label: str) -> Tensor:
    """float16 [texts, width]."""
    table = Table("text_vectors", encoder.identity)
    if new := table.missing(texts):
        table.write(
            {text: vector.numpy().tobytes() for text, vector in zip(batch, encoder.encode(batch), strict=True)}
            for batch in in_batches(sorted(new, key=len), 128, label)
        )
    return torch.from_numpy(np.stack([np.frombuffer(table[text], np.float16) for text in texts]))
