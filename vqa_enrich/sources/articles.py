"""Articles on a question's nouns. As in the paper, the network reads their mean vector, and not their words."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from vqa_enrich.inputs.cache import Cache
from vqa_enrich.knowledge.index import Hit, KnowledgeIndex
from vqa_enrich.programs.layouts import Parse


class Articles(NamedTuple):
    titles: list[list[str]]  # for each question, the best first
    vectors: Tensor  # float16 [questions, width]


def retrieve_articles(index: KnowledgeIndex, parses: Sequence[Parse], cache: Cache) -> Articles:
    table, queries = cache.table("articles", index), ["\t".join(parse.nouns) for parse in parses]

    def search(new: list[str]) -> Iterable[bytes]:
        return (msgspec.json.encode(index.search(query.split("\t"))) for query in new)

    table.fill(queries, search, 1024, "Retrieving articles")
    decode = msgspec.json.Decoder(list[Hit]).decode
    hits = {query: decode(table[query]) for query in set(queries)}
    titles = {query: [hit.title for hit in found] for query, found in hits.items()}
    vectors = {query: index.mean_vector(found) for query, found in hits.items()}
    return Articles([titles[q] for q in queries], torch.from_numpy(np.stack([vectors[q] for q in queries])))
