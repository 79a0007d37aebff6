"""The only code that runs beside a JVM. `lucene.py` starts it as a process of its own.

    write INDEX ARTICLES   Indexes a JSON Lines file of articles, and replies with their number and Lucene's version.
    search INDEX           Replies to each line [nouns, count] with a line of the best [row, title] pairs.

An article has three fields. `name` is its whole title as one word, so that "fire hydrant" prefers the article
of that name to any that merely has those words in its `title` or its `contents`.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_STEMMER = "krovetz"  # Porter's would take "animation" for "animal"
_BATCH_BYTES = 8_000_000


def as_name(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def write(index: str, articles: str) -> Iterator[tuple[int, str]]:
    from pyserini.pyclass import autoclass  # importing pyserini.index would call GitHub

    make_indexer = autoclass("io.anserini.index.SimpleIndexer")
    options, row, written = ["-index", index, "-stemmer", _STEMMER, "-storeRaw", "-fields", "title", "name"], 0, 0
    options += ["-input", "", "-collection", "JsonCollection", "-threads", "1"]
    with Path(articles).open("rb") as file:
        # An indexer holds up to 2 GB before it writes, whatever its options say. So each takes one batch.
        while lines := file.readlines(_BATCH_BYTES):
            batch = [
                json.dumps({"id": str(number), "name": as_name(title), "title": title, "contents": text, "url": url})
                for number, (title, text, url) in enumerate(map(json.loads, lines), row)
            ]
            indexer = make_indexer(options + ["-append"] * (row > 0))
            row, written = row + len(batch), written + indexer.addRawDocuments(batch)
            indexer.close()
    yield written, autoclass("org.apache.lucene.util.Version").LATEST.toString()


def search(index: str) -> Iterator[list[tuple[int, str]]]:
    searcher = Searcher(index)
    return (searcher.best(*json.loads(line)) for line in sys.stdin.buffer)


class Searcher:
    """Queries are built from terms, so no text is ever read as query syntax."""

    def __init__(self, index: str) -> None:
        from pyserini.pyclass import autoclass  # pyserini.search can't be imported without an OpenAI key

        self._analyzer = autoclass("io.anserini.analysis.DefaultEnglishAnalyzer").newStemmingInstance(_STEMMER)
        self._analyze = autoclass("io.anserini.analysis.AnalyzerUtils").analyze
        self._searcher = autoclass("io.anserini.search.SimpleSearcher")(index, self._analyzer)
        self._searcher.set_bm25(1.2, 0.75)
        self._term = autoclass("org.apache.lucene.index.Term")
        self._term_query, self._boost_query, self._builder, occur = (
            autoclass(f"org.apache.lucene.search.{name}")
            for name in ("TermQuery", "BoostQuery", "BooleanQuery$Builder", "BooleanClause$Occur")
        )
        self._should = occur.SHOULD

    def best(self, nouns: list[str], count: int) -> list[tuple[int, str]]:
        words = self._terms(" ".join(noun for noun in nouns if " " not in noun))
        compounds = self._terms(" ".join(as_name(noun) for noun in nouns if " " in noun))
        parts = [("name", compounds, 4.0), ("name", words, 2.0), ("title", words, 1.5), ("contents", words, 1.0)]
        query = self._builder()
        for field, terms, boost in parts:
            for term in terms:
                query.add(self._boost_query(self._term_query(self._term(field, term)), boost), self._should)
        hits: list[Any] = self._searcher.search(query.build(), count)
        return [(int(hit.docid), json.loads(hit.lucene_document.get("raw"))["title"]) for hit in hits]

    def _terms(self, text: str) -> list[str]:
        return sorted(set(self._analyze(self._analyzer, text).toArray()))[:250]  # Lucene takes 1,024 in all


if __name__ == "__main__":
    import jnius_config

    jnius_config.add_options("-Xmx256m", "-XX:+UseSerialGC", "-XX:-UsePerfData")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Anserini logs to standard output
    command, *arguments = sys.argv[1:]
    for reply in write(*arguments) if command == "write" else search(*arguments):
        print(json.dumps(reply), file=replies, flush=True)
    os._exit(0)  # without waiting for Java's idle threads
