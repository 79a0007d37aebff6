"""Text -> lower-case Penn Treebank tokens without punctuation, as coco-caption scores them.

The models read and write the same tokens, so a caption is scored as the words that were generated.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

_TYPOGRAPHY = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": " ", "\u2014": " ", "\u2026": " "}
)

# coco-caption means to drop brackets, but looks for these names in upper case after lower-casing them.
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}

_ABBREVIATIONS = "mr|mrs|ms|dr|st|mt|jr|sr|vs|etc|inc|co|corp|ltd|bros|ave|blvd|rd|ft|dept|prof"
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))(?![^\W_])"
_PIECE = r"(?:[dlo]'(?=[^\W_]{2}))?(?:(?!n't\b)[^\W_])+"  # o'clock is one piece, and do|n't two

_TOKEN = re.compile(
    rf"""
      {_CLITIC}
    | 'n' | '(?:n|em|till?|cause|\d0s)\b
    | -[lr][rsc]b-
    | (?:[a-z]\.){{2,}}(?![a-z])               # u.s.
    | (?:{_ABBREVIATIONS}|[a-z])\.(?![a-z])
    | can(?=not\b) | (?:gon|wan)(?=na\b) | got(?=ta\b)
    | \d*(?:[.,:]\d+)+(?:-{_PIECE})*           # 1,000 and 3.5-inch
    | [a-z][a-z\d]*(?:[.!?][a-z][a-z\d]*)+(?:-{_PIECE})*
    | [a-z]+&[a-z]+
    | \#[a-z]+
    | {_PIECE}(?:[-_/]{_PIECE})*
    | [!?]{{2,}}
    | [^\x00-\x1f\s.,:;!?'"`-]
    """,
    re.VERBOSE,
)


def tokenize(text: str) -> list[str]:
    plain = text.lower() if text.isascii() else unicodedata.normalize("NFC", text).lower().translate(_TYPOGRAPHY)
    return list(chain.from_iterable(map(_tokens_of_word, plain.split())))


@lru_cache(maxsize=2**16)
def _tokens_of_word(word: str) -> tuple[str, ...]:
    if word.isalpha() and word not in ("cannot", "gonna", "wanna", "gotta"):
        return (word,)
    return tuple(_BRACKETS.get(token, token) for token in _TOKEN.findall(word))


def join_tokens(tokens: Iterable[str]) -> str:
    """Readable text that `tokenize` splits into the same tokens."""
    brackets = {name: bracket for bracket, name in _BRACKETS.items()}
    text = " ".join(brackets.get(token, token) for token in tokens)
    return re.sub(rf"(?<=[a-z][a-z]) (?={_CLITIC})", "", text)
