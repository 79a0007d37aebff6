"""What searching and building an index need beyond the base install: the `knowledge` extra, Java and gensim."""

import logging
import os
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from vqa_enrich.errors import UserError
from vqa_enrich.tools import fetched

_JAVA_VERSION, _GENSIM_VERSION = 21, "4.4"


def require_extra(*packages: str) -> None:
    if absent := [name for name in packages if not find_spec(name)]:
        raise UserError(f"Knowledge needs {absent[0]}. Run `make knowledge`, or install with the extra [knowledge].")


def java_home() -> Path:
    """The machine's Java if it is new enough, and else our own."""
    on_path = shutil.which("java")
    for home in (os.environ.get("JAVA_HOME"), on_path and Path(on_path).resolve().parents[1]):
        if home and _version(Path(home)) >= _JAVA_VERSION:
            return Path(home)
    remedy = f"Knowledge needs Java {_JAVA_VERSION}: install it and set JAVA_HOME, or connect and try again."
    return fetched(f"openjdk-{_JAVA_VERSION}", f"openjdk {_JAVA_VERSION}.*", "**/lib/jvm", remedy)


def provide_gensim() -> None:
    """Makes it importable. pip's index has no build for this Python, and its source there doesn't compile."""
    if not find_spec("gensim"):
        python = f"py{sys.version_info.major}{sys.version_info.minor}"
        remedy = "Connect and try again, or build the index with a sentence encoder as its --vectors."
        sys.path.append(
            str(
                fetched(
                    f"gensim-{_GENSIM_VERSION}-{python}",
                    f"gensim {_GENSIM_VERSION}.* {python}*",
                    "**/site-packages",
                    remedy,
                )
            )
        )


def _version(home: Path) -> int:
    release = home / "release"
    found = re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.MULTILINE) if release.is_file() else None
    return int(found[1]) if found else 0


if __name__ == "__main__":  # for `make knowledge`
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    try:
        java_home()
        provide_gensim()
    except UserError as error:
        raise SystemExit(f"error: {error}") from error
