"""A cell that holds several texts: a JSON list, or a list as pandas writes one into a CSV."""

import ast
import io
import json
import re
import tokenize
import warnings
from typing import Any

_NUMBER = r"-?\d+(?:\.\d+)?"
_OF_TEXTS = re.compile(r"""\[\s*(?:(?:['"{]|np\.|True\b|False\b).*)?\]|\(\s*['"](?=.*,).*['"],?\s*\)""", re.DOTALL)
_OF_NUMBERS = re.compile(rf"\[\s*{_NUMBER}(?:[\s,]+{_NUMBER})*\s*\]")


class BadList(Exception):
    pass


def texts_of(value: Any) -> list[str]:
    """Of a JSON value, or of each item of a list. VQA's own answers are objects."""
    items = value if isinstance(value, list | tuple) else [value]
    given = (item.get("answer") if isinstance(item, dict) else item for item in items)
    texts = (("no", "yes")[item] if isinstance(item, bool) else item for item in given)
    return [stripped for text in texts if isinstance(text, str | int | float) and (stripped := str(text).strip())]


def items_of_list(cell: str, is_plural: bool | None) -> list[str] | None:
    """None for a cell that is no list. `is_plural` is of its column's heading, and None in JSON, which has lists."""
    if is_plural is not None and _OF_NUMBERS.fullmatch(cell):
        if not is_plural:
            raise BadList(
                "is numbers in square brackets, which may be one answer or a list: "
                "drop the brackets for one, or head the column `answers` for a list"
            )
        return re.findall(_NUMBER, cell)
    if not _OF_TEXTS.fullmatch(cell):
        return None
    try:
        items = _parsed(cell)
        if items and not (texts_of(items) and isinstance(items, list | tuple) and ... not in items):
            raise ValueError
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, tokenize.TokenError) as error:
        raise BadList("looks like a list, and can't be read as one: write it as ['a', 'b']") from error
    return texts_of(items)


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell)
    except json.JSONDecodeError:
        with warnings.catch_warnings(action="ignore"):  # of an unknown escape
            return ast.literal_eval(_with_commas(cell))


def _with_commas(cell: str) -> str:
    """NumPy writes ['a' 'b'], which Python would read as ['ab'], and np.str_('a')."""
    words, after_text = [], False
    for token in tokenize.generate_tokens(io.StringIO(re.sub(r"\bnp\.\w+\(", "(", cell)).readline):
        if token.string.strip():
            words += [","] * (after_text and token.type == tokenize.STRING) + [token.string]
            after_text = token.type == tokenize.STRING
    return " ".join(words)
