"""A Parquet file's records. Photos inside it, as the Hugging Face hub keeps them, are unpacked into the cache."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyarrow import ArrowException
from pyarrow.parquet import ParquetFile

from data_modules.cache.places import unpacked_photos
from data_modules.tables.headings import Headings
from data_modules.tables.nested import Record
from vqa_enrich.digests import digest
from vqa_enrich.drafts import draft_of
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.limits import MAX_PARQUET_ROWS

_ROWS_AT_ONCE = 128


def parquet_records(path: Path, headings: Headings) -> Iterator[Record]:
    try:
        with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            if file.metadata.num_rows > MAX_PARQUET_ROWS:
                raise UserError(f"{path} has over {MAX_PARQUET_ROWS:,} rows. Keep fewer.")
            names, labels = file.schema_arrow.names, _label_names(file.schema_arrow.metadata or {})
            photo_columns, unpacked = [names[i] for i in headings.among(names).get("image", ())], dict[str, str]()
            records = (record for batch in file.iter_batches(_ROWS_AT_ONCE) for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                record |= {column: _names_of(record[column], unpacked) for column in photo_columns}
                record |= {column: named.get(record[column]) for column, named in labels.items()}
                yield f"row {number}", record
    except (ArrowException, OSError, ValueError, KeyError) as error:
        raise UserError(f"Cannot read {path} as Parquet ({first_line(error)}). Download or write it again.") from error


def _label_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """The hub stores a class as its number."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def _names_of(cell: Any, unpacked: dict[str, str]) -> Any:
    """`unpacked` has the names so far, by digest."""
    if isinstance(cell, list):
        return [_names_of(photo, unpacked) for photo in cell]
    content, name = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
    if not isinstance(content, bytes):
        return name or content
    if (key := digest([content])[:16]) not in unpacked:
        safe = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", str(name or ""))[-1])[-60:].lstrip(".")
        unpacked[key] = f"{key}/{safe or 'photo'}"
        _store(content, unpacked_photos() / unpacked[key])
    return unpacked[key]


def _store(content: bytes, path: Path) -> None:
    try:
        if not (path.exists() and path.read_bytes() == content):
            with draft_of(path, side_by_side=True) as draft:
                draft.write_bytes(content)
    except OSError as error:
        raise UserError(f"Cannot write {path} ({error.strerror}). Set VQA_ENRICH_CACHE to a larger disk.") from error
