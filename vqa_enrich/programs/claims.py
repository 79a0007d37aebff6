"""The pieces of a yes/no question -> the steps that test its claim."""

from collections.abc import Mapping, Set
from functools import reduce

import msgspec

from vqa_enrich.programs.dictionary import Dictionary
from vqa_enrich.programs.phrases import Phrases
from vqa_enrich.programs.pieces import Piece, Pieces, first, without
from vqa_enrich.programs.steps import DIRECTIONS, SIZES, NoForm, Step, step

_TOWARDS = {"top": "above", "bottom": "below", "back": "behind"}  # "higher than" is "above"
_SPATIAL = (*DIRECTIONS, "front", "behind", "beside", "near", "between", "touching", "far")
NEGATIONS = ("not", "no", "absent", "lacks", "without")


class Claims:
    def __init__(self, classes: Mapping[str, Set[str]], dictionary: Dictionary) -> None:
        self._phrases, self._attributes, self._dictionary = Phrases(classes), classes["attribute"], dictionary

    def claim(self, pieces: Pieces) -> Step:
        """The verb may stand anywhere, or be left out: "Is the cat left of the dog?" or "cat left of dog"."""
        match pieces := without(pieces, ","):
            case [("be" | "do", _, _) as verb, ("not", _, "n't"), *rest]:  # "Isn't it red?" expects a yes
                return self.claim([verb, *rest])
            case [("be" | "do", _, _), *rest] | [("relation", "with", "has" | "have"), *rest]:
                return self.claim(rest)
            case [("lacks", _, _), *rest]:
                return negated(self._existence(rest))
            case [*rest, ("absent", _, _)]:
                return negated(self._existence(without(rest, "be")))
        if (joint := self._joint(pieces)) is not None:
            both = self.claim(pieces[:joint]), self.claim(pieces[joint + 1 :])
            return step("and" if pieces[joint].kind == "and" else "or", "", *both)
        if first(pieces, "amount", "how many") is not None:
            return self._amounts(without(pieces, "there", "be", "do"))
        if first(pieces, "there") is not None:
            rest = [piece for i, piece in enumerate(pieces) if not _says_there(pieces, i)]
            is_definite = bool(rest) and rest[0].text == "the"  # "Do you see the cat left of the dog?"
            return self.claim(rest) if is_definite else self._existence(rest)
        match pieces:
            case [("it" | "this", _, _), ("be", _, _), *rest] | [("it", _, _), *rest]:
                return self._existence(rest)
            case [("this", _, _), following, *rest] if following.kind != "word" or not rest:
                return self._existence([following, *rest])
            case [("this", _, _), *rest] if {piece.kind for piece in rest} == {"word"} and rest[-1].is_plural:
                return self._existence(rest)  # "Are these ripe bananas?"
            case [("no" | "number", _, _), *_]:
                return self._existence(pieces)
        split = self._start_of_predicate(pieces)
        return (
            self._existence(without(pieces, "be")) if split is None else self._statement(pieces[:split], pieces[split:])
        )

    def compared(self, quality: str, things: Step, others: Step) -> Step:
        """By a place or a size."""
        if quality == "centre":
            raise NoForm
        return step("compare", quality if quality in SIZES else _TOWARDS.get(quality, quality), things, others)

    def _joint(self, pieces: Pieces) -> int | None:
        """The position of an "and" or "or" between two whole claims."""
        joints = (i for i, piece in enumerate(pieces[:-1]) if i and piece.kind in ("and", "or"))
        return next((i for i in joints if pieces[i + 1].kind in ("be", "do", "there")), None)

    def _existence(self, pieces: Pieces) -> Step:
        match pieces:
            case [("no", _, "neither"), *rest] | [("not", _, _), *rest]:
                return negated(self._existence(rest))
            case [*rest, ("not", _, _)]:
                return negated(self._existence(rest))
            case [("the", _, "both"), *rest] | [("relation", "on" | "in" | "at", _), *rest] if rest:
                return self._existence(rest)
        end = self._phrases.end_of_name(pieces)
        for i, (kind, _, _) in enumerate(pieces[:-1]):
            is_listed = i == end or pieces[i + 1].kind in ("a", "no", "not", "number")
            if kind in ("and", "or") and i and is_listed and all(piece.value != "between" for piece in pieces[:i]):
                if kind == "or" and pieces[0].kind == "no":  # "no cats or dogs"
                    break
                both = self._existence(pieces[:i]), self._existence(pieces[i + 1 :])
                return step("and" if kind == "and" else "or", "", *both)
        match pieces:
            case [("no", _, _), *rest]:
                return negated(self._existence(rest))
            case [("number", number, _), _, *_]:
                return step("compare", "equal", self._count(pieces[1:]), step("number", number))
        return step("exist", "", _doubted(self._phrases.condition(pieces)))

    def _amounts(self, pieces: Pieces) -> Step:
        match pieces:
            case [("not", _, _), *rest]:
                return negated(self._amounts(rest))
            case [("amount", amount, _), ("number", number, _), *rest] | [
                ("amount", amount, _),
                ("than", _, _) | ("word", _, "then"),
                ("number", number, _),
                *rest,
            ]:
                sides = self._count(rest), step("number", number)
                opposite = {"at least": "fewer", "at most": "more"}.get(amount)
                return negated(step("compare", opposite, *sides)) if opposite else step("compare", amount, *sides)
        if (
            (i := first(pieces, "amount"))
            and pieces[i - 1].text in ("have", "has")
            and first(pieces, "number") is not None
        ):
            owner = [Piece("relation", "of", "of"), *pieces[: i - 1]]  # "the giraffe have only one horn"
            return self._amounts([*pieces[i:], *owner])
        cut = first(pieces, "than", "as") or first(pieces, "amount", start=1) or first(pieces, "and")
        # "Is the number of cats greater than the number of dogs?"
        larger = {"bigger": "more", "top": "more", "smaller": "fewer", "bottom": "fewer"}
        amounts = [larger.get(value, value) for kind, value, _ in pieces if kind in ("amount", "rank")]
        if not cut or amounts not in (["more"], ["fewer"], ["equal"]):
            raise NoForm
        one, other = (
            self._count(without(side, "amount", "rank", "how many")) for side in (pieces[:cut], pieces[cut + 1 :])
        )
        return step("compare", amounts[0], one, other)

    def _count(self, pieces: Pieces) -> Step:
        return step("count", "", _doubted(self._phrases.things(pieces, "any")))

    def _statement(self, subject: Pieces, predicate: Pieces) -> Step:
        things = self._phrases.things(subject)
        match predicate:
            case [("be" | "do", _, _), *rest]:
                return self._statement(subject, rest)
            case [("not", _, _), *rest] if things.head.reference != "any":
                return negated(self._statement(subject, rest)) if rest else negated(self._existence(subject))
            case [("rank" | "place", quality, _), ("than", _, _), *rest]:
                return self.compared(quality, things, self._phrases.things(rest))
            case [("relation", relation, _), ("than", _, _), *rest]:  # "above, compared to the dog"
                return self._statement(subject, [Piece("relation", relation, relation), *rest])
            case [("relation", _, _), *owner, ("'s", _, _), ("place", side, _)]:  # "on the dog's left"
                return self.compared(side, things, self._phrases.things(owner))
            case [("verb", _, _), ("rank", _, _), *_]:  # "sitting higher than"
                return self._statement(subject, predicate[1:])
        condition = self._phrases.condition(predicate)
        if things.head.reference == "any" and things.module != "or":
            return step("exist", "", self._phrases.narrowed(things, condition))
        if things.module == "or" and first(subject, "and") is not None:  # "Are the cat and the dog black?"
            return reduce(lambda a, b: step("and", "", a, b), (_verified(one, condition) for one in things.inputs))
        return _verified(things, condition)

    def _start_of_predicate(self, pieces: Pieces) -> int | None:
        """The signs of one, the surest first. One that follows "that is" belongs to the subject."""
        free = [
            (i, piece, pieces[i - 1])
            for i, piece in enumerate(pieces)
            if first(pieces[:i], "word") is not None
            and not {"what", "who"} & {pieces[i - 1].kind, pieces[i - 2].kind * (pieces[i - 1].kind in ("be", "not"))}
            and pieces[i - 1].kind not in ("be", "not", "and", "or")
        ]
        last = len(pieces) - 1
        signs = (
            lambda i, piece, before: piece.kind in ("be", "do", "not") or piece.text == "have",
            lambda i, piece, before: i < last and pieces[i + 1].kind == "than" and before.kind != "verb",
            lambda i, piece, before: piece.kind == "a" and before.kind in ("word", "place"),
            lambda i, piece, before: i == last and before.kind in ("word", "place") and self._is_adjective(piece),
            lambda i, piece, before: piece.kind in ("verb", "without", "aspect") or piece.text in ("have", "has"),
            lambda i, piece, before: (
                i < last and before.kind == "word" and pieces[i + 1].kind == "relation" and self._is_adjective(piece)
            ),
            lambda i, piece, before: piece.kind == "relation" and piece.value in _SPATIAL,
            lambda i, piece, before: piece.kind == "relation" and piece.value != "of",
            lambda i, piece, before: piece.kind == "word" and before.kind == "place",
            lambda i, piece, before: piece.kind == "place",
            lambda i, piece, before: i == last and before.kind == "word" and pieces[0].kind in ("the", "this"),
        )
        return next((found[0] for sign in signs for found in free if sign(*found)), None)

    def _is_adjective(self, piece: Piece) -> bool:
        return piece.kind == "word" and (
            piece.value in self._attributes
            or piece.value in ("up", "down", "ready")
            or self._dictionary.is_adjective(piece.text)
        )


def negated(claim: Step) -> Step:
    return claim.inputs[0] if claim.module == "not" else step("not", "", claim)


def _verified(things: Step, condition: Step) -> Step:
    if condition.module == "not":
        return negated(_verified(things, condition.inputs[0]))
    is_direction = condition.module == "relate" and condition.argument in DIRECTIONS
    if is_direction and condition.inputs[0].head.reference != "any":
        return step("compare", condition.argument, things, *condition.inputs)
    return step("verify", "", things, condition)


def _says_there(pieces: Pieces, i: int) -> bool:
    """Whether the piece is part of "there is"."""
    return pieces[i].kind == "there" or (pieces[i].kind == "be" and i > 0 and pieces[i - 1].kind == "there")


def _doubted(things: Step) -> Step:
    """The same, where the question is whether they are there at all."""
    if things.module in ("filter", "pick", "and"):
        return msgspec.structs.replace(things, inputs=(_doubted(things.inputs[0]), *things.inputs[1:]))
    return msgspec.structs.replace(things, reference="any")
