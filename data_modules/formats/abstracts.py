"""Streaming DBpedia dumps and JSON Lines files of articles, compressed or not."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from tqdm import tqdm

from vqa_enrich.errors import UserError, first_line
from vqa_enrich.folders import visible_files

MAX_LINE_BYTES = 10_000_000

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}
_FORMATS = (".ttl", ".nt", ".jsonl", ".ndjson")
_EXPECTED = "a DBpedia dump (.ttl, .nt) or JSON Lines (.jsonl), as it is or as .bz2, .gz or .xz"

_ONTOLOGY = "http://dbpedia.org/ontology/"
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_ABSTRACTS = {
    f"{_ONTOLOGY}abstract",
    "http://dbpedia.org/property/abstract",  # before version 3.5
    "http://www.w3.org/2000/01/rdf-schema#comment",  # the short abstracts
}


class Article(NamedTuple):
    title: str
    text: str
    url: str


class InstanceType(NamedTuple):
    title: str
    name: str  # a class of DBpedia's ontology, such as Film


def abstract_files(paths: Sequence[Path]) -> list[Path]:
    """These files, and those of a known format in these folders and their subfolders."""
    files = []
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no {path}. Name {_EXPECTED}.")
        if not (found := files_in(path) if path.is_dir() else [path]):
            raise UserError(f"{path} has no file of a known format. Give it {_EXPECTED}.")
        if _format(found[0]) not in _FORMATS:
            raise UserError(f"{path} is not of a known format. Name {_EXPECTED}.")
        files += found
    return list({file.resolve(): file for file in files}.values())


def files_in(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if _format(path) in _FORMATS]


def read_abstracts(path: Path) -> Iterator[Article | InstanceType]:
    """One file may hold both kinds, so nobody has to say which is which."""
    read = _from_rdf if _format(path) in (".ttl", ".nt") else _from_json_lines
    found = 0
    try:
        with path.open("rb") as raw, tqdm(desc=path.name, total=path.stat().st_size, unit="B", unit_scale=True) as bar:
            stream = _DECOMPRESSORS.get(path.suffix.lower(), lambda plain: plain)(raw)
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            for found, record in enumerate(read(path, stream), 1):
                yield record
                if found % 4096 == 0:
                    bar.update(raw.tell() - bar.n)
            bar.update(raw.tell() - bar.n)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(
            f"Cannot read {path} ({first_line(error)}). Check that it is whole, and compressed as its name says."
        ) from error
    if not found:
        raise UserError(f"{path} has no English abstracts and no DBpedia instance types. Leave it out.")


def _format(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def _from_rdf(path: Path, stream: BufferedReader) -> Iterator[Article | InstanceType]:
    from pyoxigraph import Literal, RdfFormat, parse

    try:
        # N-Triples is a part of Turtle. The dumps have addresses that a strict parser refuses.
        for subject, predicate, value, _ in parse(stream, RdfFormat.TURTLE, lenient=True):
            if predicate.value == _TYPE and value.value.startswith(_ONTOLOGY):
                yield InstanceType(_title(subject.value), value.value.removeprefix(_ONTOLOGY))
            elif predicate.value in _ABSTRACTS and isinstance(value, Literal) and _is_english(value.language):
                yield Article(_title(subject.value), value.value, subject.value)
    except (SyntaxError, MemoryError) as error:  # the second, for a statement beyond the parser's buffer
        raise UserError(
            f"{path} is malformed ({first_line(error)[:200]}). It should be Turtle or N-Triples, in UTF-8."
        ) from error


def _is_english(language: str | None) -> bool:
    return (language or "en").lower().partition("-")[0] == "en"


def _title(address: str) -> str:
    _, marker, name = address.partition("/resource/")  # a title such as AC/DC has a slash of its own
    return unquote(name if marker else address.rpartition("/")[2]).replace("_", " ")


def _from_json_lines(path: Path, stream: BufferedReader) -> Iterator[Article]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            raise UserError(f"Line {number} of {path} is over {MAX_LINE_BYTES:,} bytes. Give each article a line.")
        if not line.strip() or line.startswith(b"#"):
            continue
        try:
            row = {key.strip().lower(): value for key, value in msgspec.json.decode(line, type=dict).items()}
            content = msgspec.convert(row, _Row)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(
                f"Line {number} of {path} is malformed ({first_line(error)}). "
                'Each line should be {"title": "...", "text": "..."}, in UTF-8.'
            ) from error
        yield Article(str(content.title), content.text or "", content.url or "")


class _Row(msgspec.Struct):
    title: str | int
    text: str | None
    url: str | None = None
