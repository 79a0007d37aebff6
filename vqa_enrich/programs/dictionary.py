"""English words and their forms, whatever their context: WordNet's lists, which spaCy's pipeline carries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spacy.language import Language

_CLASSES = ("noun", "verb", "adj", "adv")


class Dictionary:
    def __init__(self, pipeline: Language) -> None:
        lemmatizer: Any = pipeline.get_pipe("lemmatizer")
        words, self._irregular, self._endings = (
            lemmatizer.lookups.get_table(f"lemma_{name}") for name in ("index", "exc", "rules")
        )
        self._words = {name: set(words[name]) for name in _CLASSES}
        self.adjectives = self._words["adj"]
        self._function_words = pipeline.Defaults.stop_words

    def singular(self, word: str) -> str:
        return word if word.endswith("ss") or len(word) < 3 else self._stem(word, "noun") or word

    def verb(self, word: str) -> str | None:
        """Its infinitive, if it can be a verb."""
        return self._stem(word, "verb") or (word if word in self._words["verb"] else None)

    def is_adjective(self, word: str) -> bool:
        """And no noun."""
        return word not in self._words["noun"] and (word in self._words["adj"] or word in self._words["adv"])

    def is_adverb(self, word: str) -> bool:
        """One like "totally", and nothing else."""
        return word.endswith("ly") and [name for name in _CLASSES if word in self._words[name]] == ["adv"]

    def has(self, word: str) -> bool:
        """As it stands, or as two words run together, such as "wetsuit"."""
        halves = ((word[:cut], word[cut:]) for cut in range(3, len(word) - 3))
        return self._lists(word) or any(self._lists(first) and self._lists(second) for first, second in halves)

    def _lists(self, word: str) -> bool:
        return word in self._function_words or any(
            word in self._words[name] or self._stem(word, name) for name in _CLASSES
        )

    def _stem(self, word: str, word_class: str) -> str | None:
        stems = [word.removesuffix(end) + new for end, new in self._endings[word_class] if word.endswith(end)]
        known = [stem for stem in stems if stem in self._words[word_class]]
        return next(iter([*self._irregular[word_class].get(word, ()), *known]), None)
