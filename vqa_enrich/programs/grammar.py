"""A question -> its program, if it fits a form: a claim to test, a count, a choice, or something to describe."""

from collections.abc import Mapping, Set
from contextlib import suppress

from vqa_enrich.programs.claims import NEGATIONS, Claims
from vqa_enrich.programs.dictionary import Dictionary
from vqa_enrich.programs.options import Options, find_options
from vqa_enrich.programs.phrases import ANYTHING, Phrases
from vqa_enrich.programs.pieces import Lexer, Piece, Pieces, first, without
from vqa_enrich.programs.steps import MAX_OPTIONS, NoForm, Step, step
from vqa_enrich.text.tokens import tokenize

MAX_PIECES = 40
_ASKING = ("what", "who", "where", "how", "side", "how many")
_HEADINGS = {"way", "direction", "face", "point", "turn", "head", "go", "move"}  # "facing left" is no place
_AFFIRMED = {"no": "any", "without": "with", "lacks": "there any", "absent": "there", "not": ""}


class Grammar:
    def __init__(self, lexicon: Mapping[str, str], dictionary: Dictionary) -> None:
        self.lexer, self._dictionary = Lexer(lexicon, dictionary), dictionary
        self._classes = self.lexer.classes
        self._phrases, self._claims = Phrases(self._classes), Claims(self._classes, dictionary)

    def program(self, pieces: Pieces) -> Step | None:
        if not pieces or len(pieces) > MAX_PIECES:
            return None
        pieces = _in_usual_order(_without_tag(pieces))
        with suppress(NoForm):
            if _offers_a_choice(pieces):
                return self._choice(find_options(pieces, self._classes["attribute"], self._dictionary.adjectives))
            return self._question(without(pieces, ","))
        return None

    def affirmed(self, question: str, pieces: Pieces) -> str:
        """The question without its negation: "Is there a dog?" for "Is there no dog?"."""
        text = f" {' '.join(tokenize(question))} "
        if (i := first(pieces, *NEGATIONS)) is None:
            return question
        return " ".join(text.replace(f" {pieces[i].text} ", f" {_AFFIRMED[pieces[i].kind]} ", 1).split())

    def strange_words(self, pieces: Pieces) -> list[str]:
        """Those that are not in the dictionary."""
        words = (piece.text for piece in pieces if piece.kind == "word" and piece.text == piece.value)
        return [word for word in words if word.isalpha() and not self._dictionary.has(word)]

    def _question(self, pieces: Pieces) -> Step:
        if first(pieces, "other") is not None:
            raise NoForm
        match pieces:
            case [("how many", _, _), *rest] | [*rest, ("word", "count", _)] if first(rest, "than", "amount") is None:
                return step("count", "", self._asked_about(without(rest, "there"), counts=True)[1])
            case [("side", _, _), *rest]:
                sides = [[Piece("place", side, side)] for side in ("left", "right")]
                return self._choice(Options(pieces, sides, []))
            case [("where", _, _) as where, ("relation", "with", "has" | "have"), *rest]:
                return self._question([where, Piece("be", "", "is"), *without(rest, "be")])
            case [("where" | "how" as kind, _, _), *rest] if (verb := first(rest, "be", "do")) is not None:
                aspect = " ".join([kind, *(piece.text for piece in rest[:verb])])
                subject = rest[verb + 1 : first(rest, "verb") if rest[-1].kind == "verb" else None]
                return step("describe", aspect, self._phrases.things(subject))
            case [("what", _, _), *rest]:
                return step("describe", *self._asked_about(without(rest, "there")))
            case [("who", _, _), *rest]:
                return step("describe", *self._asked_about([Piece("word", "person", "who"), *rest]))
            case [("the", _, _), ("word", quality, _), *_] | [("word", quality, _), _, *_] if (
                quality in self._classes["quality"]
            ):  # "color of the bus?"
                return step("describe", *self._asked_about(pieces))
        return self._claims.claim(pieces)

    def _asked_about(self, pieces: Pieces, counts: bool = False) -> tuple[str, Step]:
        """What follows "what" or "how many" -> the aspect that is asked for, if any, and of which things."""
        phrases, qualities = self._phrases, self._classes["quality"]
        match pieces:
            case [("be", _, _), ("the", _, _), ("word", quality, _), ("relation", "of", _), *rest] | [
                ("be" | "the", _, _),
                ("word", quality, _),
                ("relation", "of", _),
                *rest,
            ] if quality in qualities:
                return quality, phrases.things(rest)
            case [("word", quality, _), ("relation", "of", _), *rest] if quality in qualities and not counts:
                return quality, self._asked_about(rest)[1]
            case [("word", quality, _), ("word" | "the", _, _), *_] if quality in qualities and not counts:
                return quality, self._asked_about(pieces[1:])[1]
            case [("be", _, _), *rest, ("word", "like", _)]:
                return "how", phrases.things(rest)
            case [*rest, ("it", _, _), ("be", _, _)]:  # "What time it is?"
                return self._asked_about(rest, counts)
            case [("word", _, _), ("and" | "or", _, _), ("word", _, _), *rest] if counts:
                both = phrases.things(pieces[:3], "any")
                return "", phrases.narrowed(both, phrases.condition(rest)) if without(rest, "be") else both
        if (end := first(pieces, "aspect")) and (verb := first(pieces[:end], "be")) is not None:
            return pieces[end].value, phrases.things([*pieces[verb + 1 : end], *pieces[end + 1 :]])

        verb = first(pieces, "be", "do")
        if verb is None or first(pieces[:verb], "what", "who") is not None:  # "What animal eats the grass?"
            verb = phrases.end_of_name(pieces)
            name, rest = pieces[:verb], pieces[verb:]
        else:
            name, rest = pieces[:verb], pieces[verb + 1 :]
        rest = [piece for i, piece in enumerate(rest) if piece.kind != "be" or 0 < i < len(rest) - 1]
        named = phrases.things(name, "any" if counts or rest else "the") if name else None
        if not rest or [piece.kind for piece in rest] in (["it"], ["this"]):
            if not named:
                raise NoForm
            return "", named

        has_subject = rest[0].kind in ("the", "this", "it", "a", "word", "rank") and not self._is_attribute(rest)
        if not has_subject:
            return "", phrases.narrowed(named or ANYTHING, phrases.condition(rest))
        is_quality = bool(name) and name[-1].value in qualities
        is_whole = _ends_in_a_place(rest, self._classes["posture"])
        if not is_quality and not is_whole and (gap := _start_of_gap(rest, is_due=pieces[verb].kind == "do")):
            missing = phrases.left_open(phrases.things(rest[:gap]), rest[gap:])
            return "", step("and", "", named or ANYTHING, missing)
        if counts:
            return "", phrases.narrowed(named or ANYTHING, phrases.condition(rest))
        return " ".join(piece.value for piece in name if piece.kind == "word"), phrases.things(rest)

    def _is_attribute(self, pieces: Pieces) -> bool:
        return pieces[0].value in self._classes["attribute"] and first(pieces, "word", start=1) != 1

    def _choice(self, found: Options) -> Step:
        answers = found.answers
        if not all(answers) or not 1 < len(set(answers)) == len(answers) <= MAX_OPTIONS:
            raise NoForm
        try:
            claims = [self._claim_of(found, option) for option in found.options]
        except NoForm:  # the best is then the one that the photo shows most
            claims = [step("exist", "", step("find", self.lexer.name(answer))) for answer in answers]
        return step("choose", "|".join(answer.replace("|", " ") for answer in answers), *claims)

    def _claim_of(self, found: Options, option: Pieces) -> Step:
        """The claim that this option is the answer."""
        claims, phrases, (before, options, after) = self._claims, self._phrases, found
        rival = options[option is options[0]]
        if option[0].kind == "place" and {piece.value for piece in before} & _HEADINGS:
            raise NoForm
        if (amount := first(before, "amount")) is not None and option[-1].kind == "word" and len(options) == 2:
            return claims.claim([before[amount], *option, Piece("than", "", ""), *rival])
        if option[0].kind == "place" and after and after[0].kind != "than":  # "left or right of the dog"
            return claims.claim([*before, option[0], Piece("than", "", ""), *(after[after[0].value == "of" :])])
        if not before or before[0].kind not in _ASKING:
            if option[0].kind == "place" and rival[0].kind == "relation":
                option = [option[0]._replace(kind="relation")]
            return claims.claim([*before, *option, *after])

        asking, *rest = before
        verb = first(rest, "be", "do")
        name, said = (rest[:verb], rest[verb + 1 :]) if verb is not None else ([], rest)
        if asking.kind == "side" and said and said[0].value in ("with", "contain", "hold", "show"):
            said = said[1:]  # "Which half has the bus?"
        if asking.kind == "side" and name:  # "Which side of the dog is the cat on?"
            return claims.claim([*_stranded(said), *option, Piece("than", "", ""), *name[1:]])
        match [piece for piece in said if piece.kind in ("rank", "place", "relation", "verb", "than")]:
            case [("rank" | "place", quality, _)] if len(options) == 2 and option[-1].kind == "word":
                if first(said, "rank") is not None or first(said, "word") is None:
                    return claims.compared(quality, phrases.things(option), phrases.things(rival))
        if not said or said[0].kind in ("it", "there") or first(said, "word") is None:
            return claims.claim([Piece("there", "", ""), *option, *without(said, "it", "this", "there", "be")])
        if said[0].kind in ("relation", "verb", "place") or self._is_attribute(said):
            return claims.claim([*option, Piece("be", "", ""), *said])
        if option[-1].kind == "word" and said[-1].kind in (
            "relation",
            "verb",
        ):  # "What is he riding, a horse or a cow?"
            return claims.claim([*said, *option])
        return claims.claim([*_stranded(said), Piece("be", "", ""), *option])


def _stranded(pieces: Pieces) -> Pieces:
    """Without the last word of "the cat is on"."""
    while pieces and pieces[-1].kind in ("relation", "be", "verb"):
        pieces = pieces[:-1]
    return pieces


def _ends_in_a_place(pieces: Pieces, postures: Set[str]) -> bool:
    """As "the man standing near the bus" does, which lacks no object."""
    verb = first(pieces, "verb")
    following = [piece.kind for piece in pieces[(verb or 0) + 1 :][:2]]
    return (
        verb is not None
        and pieces[verb].value in postures
        and following in (["relation", kind] for kind in ("the", "a", "word"))
    )


def _start_of_gap(pieces: Pieces, is_due: bool) -> int | None:
    """Where the words begin whose object is asked for, as "sitting on" in "What is the cat sitting on?"."""
    kinds = [piece.kind for piece in pieces]
    if kinds[-2:] == ["verb", "relation"]:
        return len(pieces) - 2
    if kinds[-1] in ("verb", "relation"):
        return len(pieces) - 1
    if is_due and (have := next((i for i, piece in enumerate(pieces) if piece.text == "have"), None)):
        return have
    verb = first(pieces, "verb")
    return (
        verb
        if verb and kinds[verb + 1] in ("relation", "place") and pieces[verb].text.endswith("ing") | is_due
        else None
    )


def _without_tag(pieces: Pieces) -> Pieces:
    """Without an ending such as ", right?" or ", isn't it?"."""
    match pieces:
        case [*claim, (",", _, _), (_, _, "right" | "correct" | "true" | "yes")] if (
            first(claim, "or", *_ASKING) is None
        ):
            return claim
        case [*claim, (",", _, _), ("be" | "do", _, _), ("it" | "there", _, _)] | [
            *claim,
            (",", _, _),
            ("be" | "do", _, _),
            ("not", _, _),
            ("it" | "there", _, _),
        ] if first(claim, "be", "do") is not None:
            return claim
    return pieces


def _in_usual_order(pieces: Pieces) -> Pieces:
    """Moves an opening such as "Left of the dog," or "Cat or dog:" to the end."""
    start = first(pieces, *_ASKING, "be", "do")
    if not start:
        return pieces
    opening, question = without(pieces[:start], ","), pieces[start:]
    if question[0].kind in _ASKING and (joint := first(opening, "and", "or")):  # "Of the cat and the dog, which ..."
        listed = [*opening[:joint], Piece("or", "", "or"), *opening[joint + 1 :]]
        return [*question, Piece(",", "", ""), *listed[listed[0].kind == "relation" :]]
    if opening[0].kind in ("relation", "than", "place") and opening[0].text not in ("has", "have"):
        return [*question, *opening]
    return pieces


def _offers_a_choice(pieces: Pieces) -> bool:
    """ "Is there a cup or a fork?" doesn't: it asks whether there is either."""
    joint = first(pieces, "or")
    if not joint or joint == len(pieces) - 1 or pieces[joint].text == "nor" or pieces[0].kind == "how many":
        return False
    if pieces[joint + 1].kind in ("be", "do") and first(pieces, "it", "this", start=joint) != joint + 2:
        return False
    if pieces[0].kind in _ASKING:
        return True
    asks_whether = any(piece.text in ("there", "any", "no", "anything") for piece in pieces[:joint])
    return not asks_whether or first(pieces, "amount", "number") is not None
