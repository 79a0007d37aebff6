"""Finds the options of an "A or B" question among its pieces."""

from collections.abc import Set
from typing import NamedTuple

from vqa_enrich.programs.pieces import Pieces, first, without
from vqa_enrich.programs.steps import NoForm

_ARTICLES = ("a", "the", "this")
_NOT_IN_AN_ANSWER = ("to", "on", "at", "in", "the", "side", "half", "hand", "of")  # "on the left side" is "left"


class Options(NamedTuple):
    """The question is `before`, one of `options`, and `after`."""

    before: Pieces
    options: list[Pieces]
    after: Pieces

    @property
    def answers(self) -> list[str]:
        return list(map(_answer, self.options))


def find_options(pieces: Pieces, attributes: Set[str], adjectives: Set[str]) -> Options:
    """The last option follows "or", and the others are taken to be built like it."""
    joint = max(i for i, piece in enumerate(pieces) if piece.kind == "or")
    before, following = pieces[:joint], pieces[joint + 1 :]
    while before and before[-1].kind == ",":
        before = before[:-1]
    if len(following) > 2 and following[0].kind == "be" and following[1].kind in ("it", "this"):  # "or is it red"
        following = following[2:]
    if not before or not following:
        raise NoForm

    model = before[-1]
    if model.kind == "word" and following[0].kind in ("relation", "verb") and following[1:]:  # "on a bed or in a box"
        length = len(following)
    elif model.kind == "word":
        length = next((i for i, p in enumerate(following) if p.kind not in ("word", *_ARTICLES)), len(following)) or 1
        if all(
            piece.value in attributes or piece.value in adjectives for piece in (model, following[0])
        ):  # "a red or blue bus"
            length = 1
    else:
        length = 1 + (following[0].kind in _ARTICLES)
    last, after = following[:length], following[length:]

    options = [last]
    while True:
        start = _start_of_option(before, last)
        options.insert(0, before[start:])
        before = before[:start]
        # "A, B or C" has a further option, unless the comma ends the question proper.
        if not (before and before[-1].kind in (",", "or") and _lists_another(before[:-1], last, attributes)):
            return Options(without(before, ","), options, after)
        before = before[:-1]


def _start_of_option(before: Pieces, like: Pieces) -> int:
    start = len(before) - 1
    if before[start].kind != "word":
        return start
    run = start
    while run and before[run - 1].kind == "word":
        run -= 1
    opener = before[run - 1].kind if run else ","
    if opener in (",", "a", "or") or (opener in _ARTICLES and like[0].kind != "word" and like[1:]):
        start = run
    else:  # "Is the bus dark red or light blue?"
        start = max(
            start + 1 - sum(piece.kind == "word" for piece in like), run + (opener in _ARTICLES and run < start)
        )
    start = min(start, len(before) - 1)
    start -= start == run and opener in ("a", "the")
    return start - (start > 0 and like[0].kind in ("relation", "verb") and before[start - 1].kind == like[0].kind)


def _lists_another(before: Pieces, like: Pieces, attributes: Set[str]) -> bool:
    if not before or before[-1].kind != like[-1].kind:
        return False
    start = _start_of_option(before, like)
    is_set_off = start == 0 or before[start - 1].kind in (",", "or")
    is_open_question = first(before, "what", "who", "where", "how", "side") is not None
    return is_set_off or not is_open_question or before[-1].value in attributes


def _answer(option: Pieces) -> str:
    if option[-1].kind in ("place", "relation", "rank"):
        return " ".join(word for word in option[-1].text.split() if word not in _NOT_IN_AN_ANSWER) or option[-1].text
    return " ".join(piece.text for piece in option if piece.kind in ("word", "verb", "number", "amount", "no"))
