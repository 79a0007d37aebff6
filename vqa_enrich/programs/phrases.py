"""The pieces of a noun phrase or a predicate -> the steps that find those things.

Each method must use all the pieces that it is given, or else raises `NoForm`. Articles may be left out.
"""

from collections.abc import Mapping, Set
from functools import reduce

from vqa_enrich.programs.pieces import Pieces, first, without
from vqa_enrich.programs.steps import INVERSE, PLACES, THING, NoForm, Reference, Step, step

_OPPOSITE = {"left": "right", "above": "below", "front": "behind", "on": "under", "in": "around", "with": "of"}
_OPPOSITE |= {b: a for a, b in _OPPOSITE.items()}
_OPENS_A_CONDITION = ("relation", "without", "verb", "what", "who", "not")


class Phrases:
    def __init__(self, classes: Mapping[str, Set[str]]) -> None:
        self._classes = classes

    def things(self, pieces: Pieces, bare: Reference = "the") -> Step:
        """As in "the red cup on the table". `bare` is what a phrase with no article means."""
        end = self.end_of_name(pieces)
        name, rest = pieces[:end], pieces[end:]
        match rest:
            case [("relation", "of", _), *owner] if name and name[-1].value in self._classes["quality"]:
                return self.things([piece for piece in name if piece.kind in ("a", "the")] + owner, bare)
            case [("or" | "and", _, _), *others]:
                return step("or", "", self.things(name, bare), self.things(others, bare))
        found = self._named(name, bare)
        return self.narrowed(found, self.condition(rest)) if rest else found

    def end_of_name(self, pieces: Pieces) -> int:
        """Where the first noun's own words end."""
        for i, (kind, _, _) in enumerate(pieces):
            has_noun = first(pieces[:i], "word", "it") is not None
            joins_attributes = kind == "and" and i and pieces[i - 1].value in self._classes["attribute"]
            if kind not in ("word", "'s", "the", "this", "a", "it", "number", "place", "rank") and not joins_attributes:
                return i
            if has_noun and kind in ("place", "rank", "the", "this", "a", "it") and pieces[i - 1].kind != "'s":
                return i
        return len(pieces)

    def condition(self, pieces: Pieces) -> Step:
        """As in "left of the cup", "wearing a hat", "not red" and "on the left"."""
        for i, (kind, _, _) in enumerate(pieces[:-1]):
            opens = pieces[i + 1].kind in (*_OPENS_A_CONDITION, "place", "be") or (i == 1 and pieces[0].kind == "word")
            if kind in ("and", "or") and i and opens:
                both = self.condition(pieces[:i]), self.condition(pieces[i + 1 :])
                return step("and" if kind == "and" else "or", "", *both)
        match pieces:
            case [("what" | "who" | "be" | ",", _, _), *rest] if rest:
                return self.condition(rest)
            case [("aspect", "material", _), *rest]:
                return self.things(rest, "any")
            case [("not", _, _), *rest]:
                return step("not", "", self.condition(rest))
            case [("without", _, _), *rest]:
                return step("not", "", step("relate", "with", self.things(rest, "any")))
            case [("relation" | "verb", _, _) as link, ("no", _, _), *rest]:
                return step("not", "", self.condition([link, *rest]))
            case [("place", place, _), *rest]:
                return step("and", "", step("place", place), self.condition(rest)) if rest else step("place", place)
            case [("relation", _, text)] | [("verb", text, _)]:
                return step("find", text)
            case [("relation", relation, _), *rest]:
                return self._related(relation, rest)
            case [("verb", verb, _), ("relation" | "place" as kind, link, _), *rest]:
                if verb in self._classes["posture"]:
                    return self.condition(pieces[1:])
                if kind == "relation" and (link in ("at", "with", "of") or pieces[1].text == "by"):
                    return step("relate", verb, self.things(rest, "any")) if rest else step("find", verb)
                return step("filter", verb, self.condition(pieces[1:]))
            case [("verb", verb, _), *rest]:
                return step("relate", verb, self.things(rest, "any"))
        return self.things(pieces, "any")

    def narrowed(self, things: Step, condition: Step) -> Step:
        """Those of the things that meet the condition."""
        if condition.module == "find":
            return step("filter", condition.argument, things)
        if condition.module == "place" and things.head.reference == "the":
            return step("pick", condition.argument, things)
        return step("and", "", things, condition)

    def left_open(self, subject: Step, pieces: Pieces) -> Step:
        """The missing object of "the man is riding" or "the cat is on", from those last words."""
        match pieces:
            case [("verb", verb, _), ("relation", _, _) as link] if verb in self._classes["posture"]:
                return self.left_open(subject, [link])
            case [("relation", relation, _)]:
                return step("relate", _OPPOSITE.get(relation, relation), subject)
            case [("verb", verb, _)] | [("verb", verb, _), ("relation", _, _)]:
                return step("relate", verb + INVERSE, subject)
            case [("verb" | "relation", _, _) as link, ("relation" | "place", _, _), *_]:
                return step("and", "", self.left_open(subject, [link]), self.condition(pieces[1:]))
        raise NoForm

    def _related(self, relation: str, anchor: Pieces) -> Step:
        if not anchor:
            raise NoForm
        if anchor[0].kind == "relation":  # "above left of the cup"
            return step("relate", relation, self.condition(anchor))
        if relation == "between" and (i := first(anchor, "and")):
            return step("and", "", self._related(relation, anchor[:i]), self._related(relation, anchor[i + 1 :]))
        end = self.end_of_name(anchor)
        if 0 < end < len(anchor):
            is_surface = anchor[end - 1].value in self._classes["surface"] and anchor[end].kind == "relation"
            if is_surface or (anchor[end].kind == "verb" and relation == "in"):  # "the man in red riding a horse"
                return step("and", "", self._related(relation, anchor[:end]), self.condition(anchor[end:]))
        return step("relate", relation, self.things(anchor, "any" if relation in ("with", "of") else "the"))

    def _named(self, pieces: Pieces, bare: Reference) -> Step:
        if marks := [i for i, piece in enumerate(pieces) if piece.kind == "'s"]:
            owner, owned = self._named(pieces[: marks[-1]], bare), pieces[marks[-1] + 1 :]
            if [piece.text for piece in owned] == ["top"]:  # a garment
                owned = [owned[0]._replace(kind="word")]
            return step("and", "", self._named(owned, "the"), step("relate", "of", owner))
        if [piece.text.split()[-1] for piece in pieces] == ["picture"]:  # one on a wall
            return Step("find", "picture", reference="the")
        words = [piece for piece in pieces if piece.kind == "word"]
        if not words:
            return _unnamed(pieces)
        kinds = {piece.kind for piece in pieces}
        is_any = "a" in kinds or words[-1].text.startswith(("some", "any"))
        reference = "any" if is_any else "the" if kinds & {"the", "this"} else bare
        if reference == "the" and words[-1].is_plural:
            reference = "those"
        *attributes, noun = [word.value for word in words]
        if attributes and noun in self._classes["generic"]:
            noun = attributes.pop()
        found = reduce(
            lambda things, word: step("filter", word, things), attributes[::-1], Step("find", noun, (), reference)
        )
        for kind, value, _ in without(pieces, "word")[::-1]:
            if kind == "rank" or (kind == "place" and value in PLACES):
                found = step("pick", value, found) if kind == "rank" else self.narrowed(found, step("place", value))
        return found


ANYTHING = step("find", THING)


def _unnamed(pieces: Pieces) -> Step:
    """A phrase with no noun: "they", or "the background"."""
    match without(pieces, "the"):
        case [("it" | "this", _, _)]:
            return ANYTHING
        case [("place", place, _)]:
            return step("place", place)
    raise NoForm
