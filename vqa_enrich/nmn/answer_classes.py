"""Which spellings of an answer are one class."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from vqa_enrich.metrics.answers import normalize_answer, trim
from vqa_enrich.metrics.typed_answers import plain_answer

_ARTICLE_OR_HYPHEN = re.compile(r"^(?:an?|the) (?=[^\W\d])|(?<=[^\W\d])-(?=[^\W\d])")


class AnswerClasses:
    """Finds an answer's place among a network's. Each method gives None for one that the network lacks."""

    def __init__(self, answers: Sequence[str]) -> None:
        def places(spell: Callable[[str], str]) -> dict[str, int]:
            return {spell(answer): place for place, answer in reversed(list(enumerate(answers)))}

        self.answers = answers
        self._exact, self._plain = places(_folded), places(plain_answer)
        self._official, self._worded = places(normalize_answer), places(_bare_words)

    def place(self, answer: str, as_typed: bool) -> int | None:
        """That of an answer which scores alike, in a user's table (`as_typed`) or by VQA's rules."""
        alike = self._plain.get(plain_answer(answer)) if as_typed else self._official.get(normalize_answer(answer))
        return self._exact.get(_folded(answer), alike)

    def place_in_other_words(self, answer: str) -> int | None:
        """That of "dog" for "a dog", and of "t shirt" for "t-shirt"."""
        return self._worded.get(_bare_words(answer))


def commonest_answers(answers: Iterable[str], limit: int, as_typed: bool, known: Sequence[str] = ()) -> list[str]:
    """The known answers, then up to `limit` others. Spellings that score alike are one, in the commonest of them."""
    key = plain_answer if as_typed else normalize_answer
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for answer, count in sorted(Counter(answers).items()):
        spellings[key(answer)][trim(answer)] += count
    for answer in known:
        spellings.pop(key(answer), None)
    ranked = sorted(spellings.values(), key=Counter.total, reverse=True)
    return [*known, *(counts.most_common(1)[0][0] for counts in ranked[:limit])]


def _folded(answer: str) -> str:
    return " ".join(answer.casefold().split())


def _bare_words(answer: str) -> str:
    return plain_answer(_ARTICLE_OR_HYPHEN.sub(" ", plain_answer(answer)))
