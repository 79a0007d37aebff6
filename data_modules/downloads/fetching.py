"""Fetching and unpacking what a data root lacks. Nothing that is already there is replaced."""

import bz2
import hashlib
import logging
import os
import shutil
import time
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import requests
from tqdm import tqdm

from data_modules.downloads.checksums import PUBLISHED_MD5
from data_modules.downloads.files import DataFile
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.locks import lock_of
from vqa_enrich.sizes import readable_size

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = (10, 60)  # to connect, and between bytes
PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
_PAUSES_SECONDS = (1, 2, 4, 8, 15)
_RAW_BYTES = {"Accept-Encoding": "identity"}  # so that sizes and ranges count the zip's own bytes


class _Download(NamedTuple):
    url: str
    path: Path
    members: list[str]  # those that are wanted

    @property
    def partial(self) -> Path:
        return self.path.with_name(f"{self.path.name}.part")

    @property
    def fetched(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0


def provide(root: Path, files: Iterable[DataFile], download: bool = True, mirror: str | None = None) -> None:
    """Make each file exist under `root`, from a zip that the user put there or else from the web."""
    files = list(files)
    if not (zips := _zips_of_missing(root, files, mirror)):
        return
    absent = [file for file in zips if not file.path.exists()]
    if absent and not download:
        raise _do_by_hand(absent, "Downloading is switched off")
    try:
        _state_size(root, absent)
        root.mkdir(parents=True, exist_ok=True)
        with lock_of(root / ".download.lock"):
            for file in _zips_of_missing(root, files, mirror):  # another run may have held the lock
                if file.path.exists():
                    _unpack(file, file.path)
                elif file.path.suffix != ".zip":
                    _download(file)
                    _check_compressed(file)
                    file.partial.rename(file.path)
                else:
                    _download(file)
                    _check_published(file)
                    _unpack(file, file.partial)
                    file.partial.unlink()
    except OSError as error:  # requests' errors too
        if isinstance(error, requests.ConnectionError | requests.Timeout):
            cause = "The server cannot be reached"
        else:
            cause = f"Fetching them failed ({first_line(error)})"
        raise _do_by_hand(_zips_of_missing(root, files, mirror), f"{cause}; a new run resumes") from error


def _zips_of_missing(root: Path, files: Sequence[DataFile], mirror: str | None) -> list[_Download]:
    wanted = defaultdict(list)
    for wanted_file in dict.fromkeys(files):
        path = wanted_file.path(root)
        if not (any(path.iterdir()) if path.is_dir() else path.exists()):
            name = PurePosixPath(wanted_file.url).name
            url = f"{mirror.rstrip('/')}/{name}" if mirror else wanted_file.url
            wanted[url, root / wanted_file.folder / name].append(wanted_file.member)
    return [_Download(url, path, members) for (url, path), members in wanted.items()]


def _do_by_hand(zips: Sequence[_Download], cause: str) -> UserError:
    lines = [f"Some data files are missing. {cause}. Check the data root (DATA, --data.root), or do this:"]
    for file in zips:
        packed = file.members if file.path.suffix == ".zip" else []
        lines.append(f"  Put {file.url} in {file.path.parent}{', for' if packed else ''}")
        lines += (f"    {file.path.parent / member}" for member in packed)
    return UserError("\n".join(lines))


def _state_size(root: Path, zips: Sequence[_Download]) -> None:
    sizes = list(map(_size_of, zips))
    if zips:
        listed = ", ".join(
            f"{f.path.name} ({readable_size(size) if size else 'size unknown'})"
            for f, size in zip(zips, sizes, strict=True)
        )
        log.info("Downloading %s into %s: %s", readable_size(sum(sizes)), root, listed)
        fetched = sum(file.fetched for file in zips)
        _require_room(root, sum(sizes) + max(sizes) - fetched)  # each zip lies beside its content for a while


def _size_of(file: _Download) -> int:
    """0 where the server won't say: some refuse a HEAD."""
    try:
        response = requests.head(file.url, headers=_RAW_BYTES, timeout=TIMEOUT_SECONDS, allow_redirects=True)
    except requests.RequestException:
        return 0
    return int(response.headers.get("Content-Length", 0)) if response.ok else 0


def _require_room(folder: Path, needed: int) -> None:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise UserError(
            f"The data needs {readable_size(needed)} in {folder}, which has {readable_size(free)} free. "
            "Set the data root (DATA, --data.root) to a larger disk."
        )


def _download(file: _Download) -> None:
    """Goes on after a fault that may pass, until several tries in a row have got no further."""
    file.path.parent.mkdir(parents=True, exist_ok=True)
    pauses, furthest = iter(_PAUSES_SECONDS), file.fetched
    while True:
        try:
            return _fetch_the_rest(file)
        except requests.RequestException as error:
            if file.fetched > furthest:
                pauses, furthest = iter(_PAUSES_SECONDS), file.fetched
            is_final = isinstance(error, requests.HTTPError) and error.response.status_code not in PASSING_FAULTS
            if is_final or (pause := next(pauses, None)) is None:
                raise
            log.info("Fetching %s failed (%s). Trying again in %s s", file.path.name, type(error).__name__, pause)
            time.sleep(pause)


def _fetch_the_rest(file: _Download) -> None:
    start = file.fetched
    headers = _RAW_BYTES | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(file.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            return  # all of it is here, and unpacking checks it
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):  # it mustn't replace what is here
            raise requests.RequestException("the server sent a web page, as a login or an error does")
        if response.status_code != requests.codes.partial_content:
            start = 0
        size = start + int(response.headers.get("Content-Length", 0))
        bar = tqdm(desc=file.path.name, initial=start, total=size, unit="B", unit_scale=True)
        with bar, file.partial.open("ab" if start else "wb") as output:
            for chunk in response.iter_content(2**16):
                bar.update(output.write(chunk))


def _check_published(file: _Download) -> None:
    if not (published := PUBLISHED_MD5.get(file.url)):
        return
    log.info("Checking %s", file.path.name)
    with file.partial.open("rb") as content:
        found = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != published:
        kept = file.partial.replace(file.path.with_name(f"{file.path.name}.unverified"))
        raise UserError(
            f"{file.url} came with the MD5 {found}, and not the published {published}. Delete {kept} and run again to "
            f"fetch it afresh. To use it as it is, rename it to {file.path.name}."
        )


def _check_compressed(file: _Download) -> None:
    """A .bz2 has checksums of its own, as a zip has."""
    if file.path.suffix != ".bz2":
        return
    log.info("Checking %s", file.path.name)
    try:
        with bz2.open(file.partial) as content:
            content.seek(0, os.SEEK_END)
    except (OSError, EOFError) as error:
        file.partial.unlink()
        raise UserError(f"{file.url} came damaged ({first_line(error)}). Run again to fetch it afresh.") from error


def _unpack(file: _Download, location: Path) -> None:
    """Through a scratch folder, so that a file or folder which has its proper name is whole."""
    scratch = file.path.with_name(f".{file.path.name}.unpacking")
    try:
        with zipfile.ZipFile(location) as content:
            entries = _wanted_entries(content, file.members)
            _require_room(scratch, sum(entry.file_size for entry in entries))
            for entry in tqdm(entries, desc=f"Unpacking {file.path.name}", unit="file"):
                content.extract(entry, scratch)
        for member in file.members:
            target = file.path.parent / member
            target.parent.mkdir(parents=True, exist_ok=True)
            (scratch / member).rename(target)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        file.partial.unlink(missing_ok=True)
        remedy = "Run again to fetch it afresh" if location == file.partial else "Replace it"
        raise UserError(f"{file.path} cannot be used ({first_line(error)}). {remedy} from {file.url}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _wanted_entries(content: zipfile.ZipFile, members: Sequence[str]) -> list[zipfile.ZipInfo]:
    for name in content.namelist():
        if name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/"):
            raise zipfile.BadZipFile(f"its entry {name} points outside the folder")
    entries = []
    for member in members:
        found = [entry for entry in content.infolist() if f"{entry.filename}/".startswith(f"{member}/")]
        if not found:
            raise zipfile.BadZipFile(f"it has no {member}")
        entries += found
    return entries
