"""Text -> lower-case Penn Treebank tokens without punctuation, as coco-caption scores them.

The models read and write the same tokens, so a caption is scored as the words that were generated. Those
rules are for English. We add that a vowel sign belongs to its word, and that a script without spaces has a token for
each character.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, pairwise
from typing import Literal

import regex

# `ptb` lacks our additions. It is for the stored models whose words were split without them.
Tokenizer = Literal["unicode", "ptb"]

_TYPOGRAPHY = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": " ", "\u2014": " ", "\u2026": " "}
)

# coco-caption means to drop brackets, but looks for these names in upper case after lower-casing them.
_BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}

_ABBREVIATIONS = "mr|mrs|ms|dr|st|mt|jr|sr|vs|etc|inc|co|corp|ltd|bros|ave|blvd|rd|ft|dept|prof"
_CLITIC = r"(?:n't|'(?:s|m|d|re|ve|ll))(?![^\W_])"
_PIECE = r"(?:[dlo]'(?=[^\W_]{2}))?(?:(?!n't\b)[^\W_])+"  # o'clock is one piece, and do|n't two

_TOKEN = rf"""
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
    """
_PTB_TOKEN = re.compile(_TOKEN, re.VERBOSE)
_UNICODE_TOKEN = regex.compile(_TOKEN, regex.VERBOSE)  # this library's \w has the vowel signs
# The last is Japanese's mark of a long vowel.
_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u30fc]"
_UNSPACED = regex.compile(rf"((?=\w){_UNSPACED_LETTER}\p{{M}}*)")
_OTHER_PUNCTUATION = regex.compile(r"(?![\x00-\x7f])[\p{P}\p{Cf}](?<![\u200c\u200d])")  # those two are parts of words


def tokenize(text: str, tokenizer: Tokenizer = "unicode") -> list[str]:
    if text.isascii():
        return list(chain.from_iterable(map(_ptb_tokens, text.lower().split())))
    words = unicodedata.normalize("NFC", text).lower().translate(_TYPOGRAPHY).split()
    return list(chain.from_iterable(map(_ptb_tokens if tokenizer == "ptb" else _unicode_tokens, words)))


def join_tokens(tokens: Iterable[str], tokenizer: Tokenizer = "unicode") -> str:
    """Readable text that `tokenize` splits into the same tokens."""
    brackets = {name: bracket for bracket, name in _BRACKETS.items()}
    words = [brackets.get(token, token) for token in tokens]
    text = " ".join(words)
    if tokenizer == "unicode" and not text.isascii():
        unspaced = [bool(_UNSPACED.fullmatch(word)) for word in words]
        gaps = ("" if all(pair) else " " for pair in pairwise([True, *unspaced]))
        text = "".join(gap + word for gap, word in zip(gaps, words, strict=True)).lstrip()
    return re.sub(rf"(?<=[a-z][a-z]) (?={_CLITIC})", "", text)


def standard_question(question: str, tokenizer: Tokenizer) -> str:
    """One spelling, whatever its case, spacing and punctuation."""
    return join_tokens(tokenize(question, tokenizer), tokenizer) + "?"


@lru_cache(maxsize=2**16)
def _ptb_tokens(word: str) -> tuple[str, ...]:
    if word.isalpha() and word not in ("cannot", "gonna", "wanna", "gotta"):
        return (word,)
    return tuple(_BRACKETS.get(token, token) for token in _PTB_TOKEN.findall(word))


@lru_cache(maxsize=2**16)
def _unicode_tokens(word: str) -> tuple[str, ...]:
    parts = _UNSPACED.sub(r" \1 ", _OTHER_PUNCTUATION.sub(" ", word)).split()
    return tuple(_BRACKETS.get(token, token) for part in parts for token in _UNICODE_TOKEN.findall(part))
