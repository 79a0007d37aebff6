"""A result as one line of output."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vqa_enrich.inference.answering import Answer

_FORMULA = r"(?:[=+@]|-(?![\d.]*$))"  # what a spreadsheet would compute
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


def answer_fields(answer: Answer) -> dict[str, Any]:
    return answer._asdict() | {"alternatives": [alternative._asdict() for alternative in answer.alternatives]}


def json_line(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields)


def tab_line(fields: Mapping[str, Any]) -> str:
    return "\t".join(_quoted(cell_text(value)) for name, value in fields.items() if name != "question_id")


def cell_text(value: Any) -> str:
    """On one line, and no formula to a spreadsheet."""
    return re.sub(f"^(?={_FORMULA})", "'", one_line(_text(value)))


def one_line(text: str) -> str:
    return _CONTROLS.sub(" ", text).strip()


def without_guard(cell: str) -> str:
    """The text from before `cell_text` kept it from being a formula."""
    return re.sub(f"^'(?={_FORMULA})", "", cell)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    if isinstance(value, dict):
        return " ".join(map(_text, value.values()))
    if isinstance(value, bool):
        return json.dumps(value)
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
