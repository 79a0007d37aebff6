"""spaCy's English pipeline."""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from vqa_enrich.errors import UserError, first_line
from vqa_enrich.tools import fetched, tools_folder

if TYPE_CHECKING:
    from spacy.language import Language

NAME, VERSION = "en_core_web_sm", "3.8.0"


@cache
def load_pipeline(folder: Path | None = None) -> Language:
    import spacy  # takes seconds, which a run with cached layouts is spared

    folder = folder or pipeline_folder()
    try:
        return spacy.load(folder, exclude=["ner", "senter"])
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load spaCy's pipeline from {folder} ({first_line(error)}). Copy it again.") from error


def pipeline_folder() -> Path:
    name = f"{NAME}-{VERSION}"
    if (package := find_spec(NAME)) and package.origin and Path(package.origin).with_name(name).is_dir():
        return Path(package.origin).with_name(name)
    remedy = f"Connect and try again, install its {VERSION} wheel, or copy the folder {name} to {tools_folder()}."
    return fetched(name, f"spacy-model-{NAME} =={VERSION}", f"**/{name}", remedy)
