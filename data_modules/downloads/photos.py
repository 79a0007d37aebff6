"""Fetching single photos, for a run on a part of a data set."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from PIL import Image
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from data_modules.downloads.fetching import PASSING_FAULTS, TIMEOUT_SECONDS
from vqa_enrich.drafts import draft_of
from vqa_enrich.errors import UserError, first_line

_AT_ONCE = 8
_RETRY = Retry(total=4, backoff_factor=0.5, status_forcelist=PASSING_FAULTS)


def provide_photos(addresses: Mapping[Path, str], download: bool) -> None:
    """Makes each path exist. A file has its name only once it is whole."""
    if not (missing := [path for path in addresses if not path.exists()]):
        return
    if not download:
        raise UserError(
            f"{len(missing):,} photos are missing, such as {missing[0]}, and downloading is switched off. "
            "Check the data root (DATA, --data.root), or set --data.download=true."
        )
    with requests.Session() as session, ThreadPoolExecutor(_AT_ONCE) as threads:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        fetched = threads.map(lambda path: _fetch(session, addresses[path], path), missing)
        for _ in tqdm(fetched, "Downloading photos", len(missing), unit="photo"):
            pass


def _fetch(session: requests.Session, address: str, path: Path) -> None:
    try:
        (response := session.get(address, timeout=TIMEOUT_SECONDS)).raise_for_status()
        with draft_of(path, side_by_side=True) as draft:
            draft.write_bytes(response.content)
            Image.open(draft).close()  # a proxy's error page is no photo
    except OSError as error:  # requests' errors too
        raise UserError(f"Fetching {address} failed ({first_line(error)}). A new run goes on from here.") from error
