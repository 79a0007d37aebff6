"""Which spellings of an answer are one class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from vqa_enrich.metrics.answers import normalize_answer, trim


class AnswerClasses:
    def __init__(self, answers: Sequence[str]) -> None:
        self._as_typed = {_folded(answer): place for place, answer in enumerate(answers)}
        self._alike = {normalize_answer(answer): place for place, answer in reversed(list(enumerate(answers)))}

    def place(self, answer: str) -> int | None:
        """That of the same spelling, or else of one that scores alike."""
        return self._as_typed.get(_folded(answer), self._alike.get(normalize_answer(answer)))


def commonest_answers(answers: Iterable[str], limit: int, as_typed: bool, known: Sequence[str] = ()) -> list[str]:
    """The known answers, then up to `limit` others, each in its commonest spelling.

    Spellings that score alike are one answer, unless they count `as_typed`: in a user's table, None need not be 0.
    """
    key = _folded if as_typed else normalize_answer
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for answer, count in sorted(Counter(answers).items()):
        spellings[key(answer)][trim(answer)] += count
    for answer in known:
        spellings.pop(key(answer), None)
    ranked = sorted(spellings.values(), key=Counter.total, reverse=True)
    return [*known, *(counts.most_common(1)[0][0] for counts in ranked[:limit])]


def _folded(answer: str) -> str:
    return " ".join(answer.casefold().split())
