"""Generated captions, parses, retrieved articles and text vectors, each computed once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from data_modules.cache import Table
from data_modules.features import Encoding, ImageTensors, Pixels, cached_features, require_unchanged
from data_modules.records import Split
from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.knowledge.index import Hit, KnowledgeIndex
from vqa_enrich.nmn.layouts import Parse
from vqa_enrich.nmn.parsing import parse_questions, parser_identity
from vqa_enrich.nmn.sentences import QuestionVectors
from vqa_enrich.tokens import Tokenizer
from vqa_enrich.vision.encoder import images_at_once
from vqa_enrich.vision.text_tower import TextTower


def cached_captions(
    captioner: FrozenCaptioner, paths: Sequence[Path], digests: Sequence[str], temperature: float = 0
) -> list[str]:
    table = _caption_table(captioner, temperature)
    if new := table.missing(digests):
        path_of, position = dict(zip(digests, paths, strict=True)), {digest: i for i, digest in enumerate(new)}
        new_paths = [path_of[digest] for digest in new]
        images: ImageTensors
        if tuned := captioner.network.encoder:
            images, batch_size = Pixels(tuned.reader, new_paths), images_at_once(captioner.device)
        else:
            assert captioner.encoder
            images, batch_size = cached_features(captioner.encoder, new_paths, new), 128

        def caption(batch: Sequence[str]) -> Iterable[bytes]:
            seen = images.read([position[digest] for digest in batch])
            for digest in batch if tuned else ():
                require_unchanged(path_of[digest], digest)
            return map(str.encode, captioner.caption(seen, temperature, [int(digest[:8], 16) for digest in batch]))

        _fill(table, new, caption, batch_size, "Captioning images")
    return [table[digest].decode() for digest in digests]


def captions_of_split(captioner: FrozenCaptioner, split: Split[Any], temperature: float) -> list[str]:
    """A captioner writes better of the images that it was trained on, so a model would learn to trust it too much.

    With a temperature, those images get sampled captions, about as weak as the best ones of new images.
    """
    captions: dict[str, str] = {}
    for heat, path_of in _by_temperature(captioner, split, temperature).items():
        captions.update(zip(path_of, cached_captions(captioner, [*path_of.values()], [*path_of], heat), strict=True))
    return [captions[digest] for digest in split.digests]


def encodings_for_captions(captioner: FrozenCaptioner, split: Split[Any], temperature: float) -> Iterator[Encoding]:
    """The features that are needed to write the captions that the cache lacks."""
    for heat, path_of in _by_temperature(captioner, split, temperature).items():
        if captioner.encoder and (new := _caption_table(captioner, heat).missing(path_of)):
            yield Encoding(captioner.encoder, [path_of[digest] for digest in new], new)


def cached_parses(questions: Sequence[str], tokenizer: Tokenizer) -> list[Parse]:
    table = Table("parses", parser_identity(tokenizer))
    parse = partial(parse_questions, tokenizer=tokenizer)
    _fill(table, questions, lambda batch: map(msgspec.json.encode, parse(batch)), 2048, "Parsing questions")
    decode = msgspec.json.Decoder(Parse).decode
    parses = {question: decode(table[question]) for question in set(questions)}
    return [parses[question] for question in questions]


def cached_knowledge(index: KnowledgeIndex, parses: Sequence[Parse]) -> Tensor:
    """The mean vector of each question's articles: float16 [questions, width]."""
    table, queries = Table("articles", index.identity), ["\t".join(parse.nouns) for parse in parses]

    def search(new: list[str]) -> Iterable[bytes]:
        return (msgspec.json.encode(index.search(query.split("\t"))) for query in new)

    table.fill(queries, search, 1024, "Retrieving articles")
    decode = msgspec.json.Decoder(list[Hit]).decode
    vectors = {query: index.mean_vector(decode(table[query])) for query in set(queries)}
    return torch.from_numpy(np.stack([vectors[query] for query in queries]))


def cached_text_vectors(encoder: TextTower | QuestionVectors, texts: Sequence[str], label: str) -> Tensor:
    """float16 [texts, width]."""
    table = Table("text_vectors", encoder.identity)
    _fill(table, texts, lambda batch: (vector.numpy().tobytes() for vector in encoder.encode(batch)), 128, label)
    return torch.from_numpy(np.stack([table.segments.read(*table.place(text)) for text in texts]).view(np.float16))


def _caption_table(captioner: FrozenCaptioner, temperature: float) -> Table:
    return Table("captions", captioner.identity | {"temperature": float(temperature)})


def _by_temperature(captioner: FrozenCaptioner, split: Split[Any], temperature: float) -> dict[float, dict[str, Path]]:
    trained_on = captioner.checkpoint.manifest.trained_on
    seen = trained_on.among(split.identities) if temperature else [False] * len(split.paths)
    groups: dict[float, dict[str, Path]] = {}
    for was_seen, digest, path in zip(seen, split.digests, split.paths, strict=True):
        groups.setdefault(temperature if was_seen else 0, {})[digest] = path
    return groups


def _fill(
    table: Table, keys: Iterable[str], of_batch: Callable[[list[str]], Iterable[bytes]], batch_size: int, label: str
) -> None:
    def compute(new: list[str]) -> Iterator[bytes]:
        for start in range(0, len(new), batch_size):
            yield from of_batch(new[start : start + batch_size])

    table.fill(keys, compute, batch_size, label)
