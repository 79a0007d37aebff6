"""A question's text -> its pieces: phrases of the lexicon, and plain words in their dictionary form."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import product
from typing import NamedTuple

import regex

from vqa_enrich.programs.dictionary import Dictionary
from vqa_enrich.programs.steps import MAX_NUMBER
from vqa_enrich.text.tokens import tokenize

_CLASSES = ("attribute", "generic", "quality", "posture", "surface", "noun", "compound", "filler")
_LONGEST_PHRASE = 8
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER_OF = {word: str(n) for n, word in enumerate(_NUMBERS.split())} | {str(n): str(n) for n in range(MAX_NUMBER)}
_PAUSE = regex.compile(r"(?<!\d),|,(?!\d)|[:;?\u2013\u2014]| - ")
_PARTICLES = ("up", "down", "out", "onto")  # "holding up" is holding
_BEFORE_A_NOUN = ("the", "a", "no", "number", "how many", "relation", "'s")


class Piece(NamedTuple):
    """`kind` is one of the lexicon's, or `word`, `verb`, `number`, `'s` or a comma."""

    kind: str
    value: str
    text: str  # as it was typed, in lower case

    @property
    def is_plural(self) -> bool:
        return self.text == "people" or (self.text.endswith(("s", "men", "ren")) and self.text != self.value)


Pieces = list[Piece]


class Lexer:
    """Applies a lexicon. The longest phrase that fits wins."""

    def __init__(self, lexicon: Mapping[str, str], dictionary: Dictionary) -> None:
        self._dictionary = dictionary
        self.classes = {name: set(_spelt_out(lexicon[name])) for name in _CLASSES}
        self._phrases = {
            phrase: key for key, patterns in lexicon.items() if key not in _CLASSES for phrase in _spelt_out(patterns)
        }

    def pieces(self, question: str, tagged_verbs: Set[str] = frozenset()) -> Pieces:
        """`tagged_verbs` are those of a tagger, which settle only what a word's ending leaves open."""
        pieces: Pieces = []
        for clause in _PAUSE.split(question):
            if found := list(self._clause(tokenize(clause))):
                pieces += [Piece(",", "", "")] * bool(pieces) + found
        return self._with_verbs(pieces, tagged_verbs)

    def name(self, text: str) -> str:
        """The word that `find` gets for a thing's name, such as "person" for "People"."""
        return " ".join(piece.value or piece.text for piece in self._clause(tokenize(text)))

    def _clause(self, tokens: list[str]) -> Iterator[Piece]:
        kept: list[str] = []
        while tokens:
            filler = _longest(tokens, self.classes["filler"])
            kept, tokens = kept + tokens[: not filler], tokens[filler or 1 :]
        while kept:
            plain = [word if word in ("and", "of") else self._dictionary.singular(word) for word in kept[:3]]
            compound, phrase = _longest(plain, self.classes["compound"]), _longest(kept, self._phrases.keys())
            length = max(compound, phrase, 1)
            text, kept = " ".join(kept[:length]), kept[length:]
            if compound >= length:
                yield Piece("word", " ".join(plain[:length]), text)
            elif phrase:
                kind, _, value = self._phrases[text].partition(":")
                yield Piece(kind, value, text)
            elif text in _NUMBER_OF:
                yield Piece("number", _NUMBER_OF[text], text)
            elif text == "'s":
                yield Piece("'s", "", text)
            elif text[0].isalnum() and not self._dictionary.is_adverb(text):
                yield Piece("word", text if text in self.classes["noun"] else plain[0], text)

    def _with_verbs(self, pieces: Pieces, tagged: Set[str]) -> Pieces:
        """Also settles the words that can be of two kinds."""
        settled: Pieces = []
        awaits_verb = False  # as after "does"
        for piece, following in zip(pieces, [*pieces, Piece("", "", "")][1:], strict=True):
            before = settled[-1] if settled else Piece("", "", "")
            if before.kind == "verb" and piece.text in _PARTICLES:
                continue
            if piece.text == "to" and following.text in tagged and following.text == following.value:
                piece = piece._replace(kind="other")  # no module reads an infinitive
            elif piece.kind == "'s" and before.kind != "word":
                piece = piece._replace(kind="be")
            elif piece.kind == "this" and piece.text == "that" and before.kind == "word":
                piece = piece._replace(kind="what")
            elif piece.text == "one" and before.kind in ("word", "the", "this", "rank", "place"):
                piece = Piece("word", "thing", "one")
            elif piece.kind == "word" and " " not in piece.text and piece.text not in self.classes["noun"]:
                verb = self._dictionary.verb(piece.text)
                opens = before.kind in _BEFORE_A_NOUN or before.value in self.classes["attribute"]
                follows_subject = (
                    before._replace(kind="word")
                    if before.kind == "do" and settled[1:] and settled[-2].kind == "word" and piece.text in tagged
                    else before
                )
                if (
                    verb
                    and not opens
                    and _is_verb(piece.text, verb, follows_subject, following, awaits_verb, piece.text in tagged)
                ):
                    piece = Piece("verb", verb, piece.text)
            is_verb = piece.kind in ("verb", "be", "there") or piece.text == "have"
            awaits_verb = piece.kind == "do" or (awaits_verb and not is_verb)
            settled.append(piece)
        return settled


def _is_verb(word: str, verb: str, before: Piece, following: Piece, is_awaited: bool, is_tagged: bool) -> bool:
    """Of a word that can be one, and that doesn't open a noun phrase."""
    if word == verb:
        is_likely = (
            (is_tagged or following.kind != "word") if is_awaited else is_tagged and following.kind == "relation"
        )
        return before.kind in ("word", "it", "not") and is_likely
    if word.endswith("s"):
        return before.kind in ("word", "what", "who") and following.kind in ("the", "a") and not is_awaited
    return following.kind != "word" or (word.endswith("ing") and before.kind not in ("this", "there", "what"))


def _spelt_out(patterns: str) -> Iterator[str]:
    for pattern in patterns.split(","):
        slots = [slot.removesuffix("?").split("/") + [""] * slot.endswith("?") for slot in pattern.split()]
        yield from (" ".join(filter(None, words)) for words in product(*slots))


def _longest(tokens: Sequence[str], phrases: Set[str]) -> int:
    """How many of the first tokens make a phrase."""
    return next((n for n in range(min(len(tokens), _LONGEST_PHRASE), 0, -1) if " ".join(tokens[:n]) in phrases), 0)


def first(pieces: Sequence[Piece], *kinds: str, start: int = 0) -> int | None:
    """The position of the first piece of these kinds."""
    return next((i for i in range(start, len(pieces)) if pieces[i].kind in kinds), None)


def without(pieces: Sequence[Piece], *kinds: str) -> Pieces:
    return [piece for piece in pieces if piece.kind not in kinds]
