"""Files of abstracts -> a knowledge index, in memory that doesn't grow with the files.

Articles and instance types first go to a scratch database, since either may come first. The articles that are
kept are then indexed by Lucene's process while this one computes their vectors.
"""

import math
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from data_modules.formats.abstracts import Article, abstract_files, read_abstracts
from vqa_enrich.digests import digest, file_digest
from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.knowledge.index import FORMAT_VERSION, LUCENE, MANIFEST, VECTORS, IndexManifest
from vqa_enrich.knowledge.lucene import LuceneProcess
from vqa_enrich.knowledge.requirements import java_home, provide_gensim, require_extra
from vqa_enrich.knowledge.vectors import ArticleEncoder, Doc2VecEncoder, PretrainedEncoder
from vqa_enrich.knowledge.works import WORK_TYPES, reads_as_work

_DOC2VEC_SAMPLE = 100_000  # articles


def require_indexing_tools() -> None:
    require_extra("pyserini", "pyoxigraph")
    java_home()


def build_index(sources: Sequence[Path], folder: Path, vectors: str = "doc2vec", epochs: int = 10) -> IndexManifest:
    """`folder` appears only once it is whole."""
    files = abstract_files(sources)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists, and trained models may depend on it. Choose another --out, or delete it.")
    if epochs < 1:
        raise UserError(f"--epochs must be above 0, but is {epochs}.")
    require_indexing_tools()
    if vectors == "doc2vec":
        provide_gensim()  # before the minutes that selecting the articles takes
    pretrained = None if vectors == "doc2vec" else PretrainedEncoder(vectors)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            articles, staged = Path(scratch, "articles.jsonl"), Path(scratch, "index")
            kept, dropped = _select(files, articles)
            staged.mkdir()
            with closing(LuceneProcess("write", staged / LUCENE, articles)) as lucene:
                sample = partial(_texts, articles, every=math.ceil(kept / _DOC2VEC_SAMPLE))
                encoder = pretrained or Doc2VecEncoder(sample, epochs)
                _write_vectors(staged / VECTORS, encoder, _texts(articles), kept)
                written, version = lucene.reply()
                if written != kept:
                    raise UserError(f"Lucene took {written:,} of the {kept:,} articles. Check that the disk has room.")
            fingerprint = digest(file_digest(path).encode() for path in (articles, staged / VECTORS))
            manifest = IndexManifest(FORMAT_VERSION, fingerprint, kept, dropped, vectors, encoder.width, version)
            (staged / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
            staged.rename(folder)
    except (OSError, sqlite3.OperationalError) as error:
        raise UserError(f"Cannot write the index to {folder} ({first_line(error)}). Choose another --out.") from error
    return manifest


def _select(files: Sequence[Path], output: Path) -> tuple[int, int]:
    """Writes the articles that are no works, a line each. Gives how many were kept, and how many dropped."""
    kept = dropped = 0
    scratch = output.with_suffix(".sqlite")
    with closing(sqlite3.connect(scratch)) as database, output.open("wb") as lines:
        database.executescript("""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE articles (title, text, url);
            CREATE TABLE types (title PRIMARY KEY, is_work) WITHOUT ROWID;
        """)
        for record in (record for path in files for record in read_abstracts(path)):
            if isinstance(record, Article):
                database.execute("INSERT INTO articles VALUES (?, ?, ?)", record)
            else:
                add = "INSERT INTO types VALUES (?, ?) ON CONFLICT DO UPDATE SET is_work = is_work OR excluded.is_work"
                database.execute(add, (record.title, record.name in WORK_TYPES))
        joined = "SELECT title, text, url, is_work FROM articles LEFT JOIN types USING (title) ORDER BY articles.rowid"
        for title, text, url, is_work in database.execute(joined):
            if not text.strip() or (reads_as_work(title, text) if is_work is None else is_work):
                dropped += 1
            else:
                kept += 1
                lines.write(msgspec.json.encode(Article(title, text, url)) + b"\n")
    scratch.unlink()
    if not kept:
        found = f"All {dropped:,} articles are empty, or on films, songs and the like" if dropped else "No abstract is"
        raise UserError(f"{found} in {some_of(files)}. Add a file of abstracts.")
    return kept, dropped


def _texts(articles: Path, every: int = 1) -> Iterator[str]:
    decode = msgspec.json.Decoder(Article).decode
    with articles.open("rb") as lines:
        for title, text, _ in map(decode, islice(lines, 0, None, every)):
            yield f"{title}. {text}"


def _write_vectors(path: Path, encoder: ArticleEncoder, texts: Iterator[str], count: int) -> None:
    """Appended, since a memory map would keep them all resident. Each is scaled to a mean square of 1."""
    with path.open("wb") as file, tqdm(desc="Encoding articles", total=count, unit="article") as bar:
        header = {"descr": "<f2", "fortran_order": False, "shape": (count, encoder.width)}
        np.lib.format.write_array_header_1_0(file, header)
        while batch := list(islice(texts, 1024)):
            vectors = encoder.encode(batch)
            scale = np.sqrt(np.square(vectors).mean(1, keepdims=True)).clip(min=1e-12)
            file.write((vectors / scale).astype("<f2").tobytes())
            bar.update(len(batch))
