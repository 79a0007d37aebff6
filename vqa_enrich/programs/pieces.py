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
_INTENTS = ("going", "about", "trying", "attempting", "ready", "preparing", "waiting", "need", "want", "able")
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
_NOTHING = Piece("", "", "")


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
            if found := list(self._clause(tokenize(clause.replace("(s)", "s")))):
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
            plain = [word if word in ("and", "of") else self._dictionary.singular(word) for word in kept[:4]]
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
        awaits_verb = is_infinitive = False  # as after "does", and after "about to"
        for piece, following in zip(pieces, [*pieces, _NOTHING][1:], strict=True):
            before = settled[-1] if settled else _NOTHING
            if piece.text in _PARTICLES and (before.kind == "verb" or (piece.text == "out" and not following.kind)):
                continue
            if piece.text == "to" and following.text in tagged and following.text == following.value:
                if is_infinitive := before.text in _INTENTS:
                    settled.pop()
                    continue
                piece = piece._replace(kind="other")  # no module reads a purpose
            elif is_infinitive:
                piece, is_infinitive = piece._replace(kind="verb"), False
            elif piece.kind == "word" and " " not in piece.text and piece.text not in self.classes["noun"]:
                is_attribute = before.value in self.classes["attribute"] and not before.is_plural
                verb = None if before.kind in _BEFORE_A_NOUN or is_attribute else self._dictionary.verb(piece.text)
                if before.kind == "do" and settled[1:] and settled[-2].kind in ("word", "who") and piece.text in tagged:
                    before = before._replace(kind="word")  # "How many people can eat it?"
                if verb and _is_verb(piece.text, verb, before, following, awaits_verb, piece.text in tagged):
                    piece = Piece("verb", verb, piece.text)
            else:
                piece = _in_context(
                    piece, before, following.text in tagged and not following.text.endswith(("s", "ing"))
                )
            is_verb = piece.kind in ("verb", "be", "there") or piece.text == "have"
            awaits_verb = piece.kind == "do" or (awaits_verb and not is_verb)
            settled.append(piece)
        return settled


def _in_context(piece: Piece, before: Piece, precedes_participle: bool) -> Piece:
    """Of a function word."""
    if (piece.kind == "'s" and before.kind != "word") or (piece.text in ("have", "has") and precedes_participle):
        return Piece("be", "", piece.text)
    if piece.text == "that" and before.kind == "word":
        return piece._replace(kind="what")
    if piece.text == "one" and before.kind in ("word", "the", "this", "rank", "place"):
        return Piece("word", "thing", "one")
    if piece.text in ("can", "inside", "outside") and before.kind in ("the", "a"):
        return Piece("word", piece.text, piece.text)
    return piece


def _is_verb(word: str, verb: str, before: Piece, following: Piece, is_awaited: bool, is_tagged: bool) -> bool:
    """Of a word that can be one, and that doesn't open a noun phrase."""
    if word == verb:
        is_likely = (
            (is_tagged or following.kind != "word") if is_awaited else is_tagged and following.kind == "relation"
        )
        return before.kind in ("word", "it", "not") and is_likely
    if word.endswith("s"):
        return before.kind in ("word", "what", "who") and following.kind in ("the", "a") and not is_awaited
    if not word.endswith(("ed", "ing")):  # "stove" is also a past of "stave"
        return is_tagged
    if word.endswith("ed") and is_tagged and following.text.endswith("ing"):  # "finished eating"
        return before.kind == "word"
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
