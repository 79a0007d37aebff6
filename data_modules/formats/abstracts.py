"""Streaming DBpedia dumps and JSON Lines files of articles, compressed or not."""

import bz2
import codecs
import gzip
import logging
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from tqdm import tqdm

from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.folders import visible_files

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 10_000_000
_BAD_SHARE, _MANY_BAD_LINES = 0.01, 100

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


class _BadLines:
    """Dumps have a few. Many mean that the file is of another kind."""

    def __init__(self, path: Path) -> None:
        self.path, self.good, self._causes = path, 0, dict[int, str]()

    def add(self, line: int, cause: str) -> None:
        self._causes.setdefault(line, cause)
        if len(self._causes) > max(_MANY_BAD_LINES, self.good):
            self.conclude()

    def conclude(self) -> None:
        if len(self._causes) > _BAD_SHARE * self.good:
            line, cause = next(iter(self._causes.items()))
            raise UserError(f"Line {line} of {self.path} is malformed {cause}")
        if self._causes:
            log.warning("Skipped %s malformed lines of %s: %s", len(self._causes), self.path, some_of(self._causes))


def read_abstracts(path: Path) -> Iterator[Article | InstanceType]:
    """One file may hold both kinds, so nobody has to say which is which."""
    read = _from_rdf if _format(path) in (".ttl", ".nt") else _from_json_lines
    found, bad = 0, _BadLines(path)
    try:
        with path.open("rb") as raw, tqdm(desc=path.name, total=path.stat().st_size, unit="B", unit_scale=True) as bar:
            stream = _DECOMPRESSORS.get(path.suffix.lower(), lambda plain: plain)(raw)
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            for found, record in enumerate(read(stream, bad), 1):
                bad.good = found
                yield record
                if found % 4096 == 0:
                    bar.update(raw.tell() - bar.n)
            bar.update(raw.tell() - bar.n)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(
            f"Cannot read {path} ({first_line(error)}). Check that it is whole, and compressed as its name says."
        ) from error
    bad.conclude()
    if not found:
        raise UserError(f"{path} has no English abstracts and no DBpedia instance types. Leave it out.")


def _format(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def _from_rdf(stream: BufferedReader, bad: _BadLines) -> Iterator[Article | InstanceType]:
    from pyoxigraph import Literal, RdfFormat, parse

    # N-Triples is a part of Turtle. The dumps have addresses that a strict parser refuses.
    statements, remedy = parse(stream, RdfFormat.TURTLE, lenient=True), "It should be Turtle or N-Triples, in UTF-8."
    while True:
        try:
            subject, predicate, value, _ = next(statements)
        except StopIteration:
            return
        except SyntaxError as error:  # the parser goes on after that statement
            bad.add(error.lineno or 0, f"({first_line(error)[:200]}). {remedy}")
            continue
        except MemoryError as error:  # a statement beyond its buffer
            raise UserError(f"{bad.path} is malformed ({first_line(error)[:200]}). {remedy}") from error
        if predicate.value == _TYPE and value.value.startswith(_ONTOLOGY):
            yield InstanceType(_title(subject.value), value.value.removeprefix(_ONTOLOGY))
        elif predicate.value in _ABSTRACTS and isinstance(value, Literal) and _is_english(value.language):
            if "\n<http" in value.value:  # a text that was cut short has run into the next line
                continue
            yield Article(_title(subject.value), value.value, subject.value)


def _is_english(language: str | None) -> bool:
    return (language or "en").lower().partition("-")[0] == "en"


def _title(address: str) -> str:
    _, marker, name = address.partition("/resource/")  # a title such as AC/DC has a slash of its own
    return unquote(name if marker else address.rpartition("/")[2]).replace("_", " ")


def _from_json_lines(stream: BufferedReader, bad: _BadLines) -> Iterator[Article]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            raise UserError(f"Line {number} of {bad.path} is over {MAX_LINE_BYTES:,} bytes. Give each article a line.")
        if not line.strip() or line.startswith(b"#"):
            continue
        try:
            row = {key.strip().lower(): value for key, value in msgspec.json.decode(line, type=dict).items()}
            content = msgspec.convert(row, _Row)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            bad.add(number, f'({first_line(error)}). Each line should be {{"title": "...", "text": "..."}}, in UTF-8.')
            continue
        yield Article(str(content.title), content.text or "", content.url or "")


class _Row(msgspec.Struct):
    title: str | int
    text: str | None
    url: str | None = None
