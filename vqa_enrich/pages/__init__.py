"""Self-contained HTML from the templates in this folder. Every value is escaped."""

import base64
import io
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image


def render(template: str, **values: object) -> str:
    text = _environment().get_template(template).render(**values)
    return text.encode(errors="replace").decode()  # a file's name may be no valid text


@cache
def _environment() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(embedded=embedded, percent=percent, file_name=lambda path: Path(path).name)
    return environment


def embedded(image: Image.Image) -> str:
    """As a `data:` address."""
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def percent(share: float) -> str:
    return "<1%" if share < 0.005 else ">99%" if share >= 0.995 else f"{share:.0%}"
