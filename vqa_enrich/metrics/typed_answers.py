"""When two answers of a user's table are the same. VQA's own rules would take A+ for A-, and -5 for 5."""

import re
import unicodedata
from functools import lru_cache

from vqa_enrich.metrics.answers import DIGITS_OF_WORDS

_TYPOGRAPHY = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2212": "-"})
_SYNONYMS = {"true": "yes", "false": "no"} | DIGITS_OF_WORDS
_FULL_STOP = re.compile(r"(?<=\w)\.$")
_LOOSE_SPACE = re.compile(r"(?<!\w) | (?!\w)|(?<=\d) (?!\d)|(?<!\d) (?=\d)")  # not that of "ice cream" or "1 1/2"
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NUMBER_AT_AN_END = re.compile(r"^\W*\d|\d\W*$")
_DECIMAL = re.compile(r"-?\d+\.\d+")

ANSWER_TYPES = ("yes/no", "number", "other")  # VQA's names


@lru_cache(maxsize=2**16)
def plain_answer(answer: str) -> str:
    """One spelling whatever the case, spacing and final full stop; for 2, 2.0 and two; for yes and true; and for a set.

    A set has commas, and no number among its parts: "2, 3" may be a point, and "1,5" a decimal.
    """
    text = " ".join(unicodedata.normalize("NFC", answer).casefold().translate(_TYPOGRAPHY).split())
    text = _FULL_STOP.sub("", _LOOSE_SPACE.sub("", text))
    if "," in text and not any(_NUMBER_AT_AN_END.search(part) for part in text.split(",")):
        return ",".join(sorted(text.split(",")))
    return text.rstrip("0").removesuffix(".") if _DECIMAL.fullmatch(text) else _SYNONYMS.get(text, text)


def answer_type(answer: str) -> str:
    """One of `ANSWER_TYPES`."""
    plain = plain_answer(answer)
    return "yes/no" if plain in ("yes", "no") else "number" if _NUMBER.fullmatch(plain) else "other"
