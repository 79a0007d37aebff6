"""A question -> its program, the words of its flat layout, and the nouns to look up.

spaCy often misreads short questions: in "Is the bus red?" it makes `red` the subject. So its tree only orders
the flat layout's words, and the program comes from a grammar of our own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from vqa_enrich.digests import file_digest
from vqa_enrich.programs import pipeline
from vqa_enrich.programs.dictionary import Dictionary
from vqa_enrich.programs.grammar import Grammar
from vqa_enrich.programs.layouts import Form, Parse
from vqa_enrich.programs.rules import NEWEST_RULES, RuleSet
from vqa_enrich.text import tokens

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token


class Parser:
    """spaCy's pipeline with a rule set. `folder` is an export's copy of the pipeline."""

    def __init__(
        self, rules: RuleSet = NEWEST_RULES, tokenizer: tokens.Tokenizer = "unicode", folder: Path | None = None
    ) -> None:
        self._rules, self._folder = rules, folder
        self._tokenizer: tokens.Tokenizer = tokenizer

    @property
    def identity(self) -> dict[str, object]:
        """All that decides a parse, apart from the question."""
        return {
            "pipeline": f"{pipeline.NAME}-{pipeline.VERSION}",
            "spacy": version("spacy"),
            "tokenizer": self._tokenizer,
            "rules": msgspec.to_builtins(self._rules),
            "code": [
                file_digest(source) for source in (*sorted(Path(__file__).parent.glob("*.py")), Path(tokens.__file__))
            ],
        }

    def parse(self, questions: Sequence[str]) -> list[Parse]:
        texts = (tokens.standard_question(question, self._tokenizer).capitalize() for question in questions)
        documents = pipeline.load_pipeline(self._folder).pipe(texts, batch_size=256)
        return list(map(self._parse, questions, documents))

    @cached_property
    def grammar(self) -> Grammar:
        return Grammar(self._rules.lexicon, Dictionary(pipeline.load_pipeline(self._folder)))

    def _parse(self, question: str, document: Doc) -> Parse:
        flat = Parse(self._form(document), self._lemmas(document), self._nouns(document))
        if not self._rules.lexicon:
            return flat
        pieces = self.grammar.lexer.pieces(question, {token.lower_ for token in document if token.pos_ == "VERB"})
        program = self.grammar.program(pieces)
        affirmed = self.grammar.affirmed(question, pieces) if program and program.module == "not" else ""
        return flat._replace(
            program=program, affirmed=affirmed, strange_words=tuple(self.grammar.strange_words(pieces))
        )

    def _form(self, question: Doc) -> Form:
        words = [token.lower_ for token in question]
        if any(f" {phrase} " in f" {' '.join(words)} " for phrase in self._rules.counting_phrases):
            return "count"
        return "yes_no" if words[0] in self._rules.auxiliaries and "or" not in words else "open"

    def _lemmas(self, question: Doc) -> list[str]:
        rules = self._rules
        asking = next((token for token in question if token.lower_ in rules.question_words), None)
        content = [token for token in question if self._is_content(token)]
        content.sort(key=lambda token: (rules.rank_of_tag[token.pos_], _distance(token, asking), token.i))
        lemmas = list(dict.fromkeys(token.lemma_.lower() for token in content))
        unwanted = rules.last_resorts + (rules.postures if asking and asking.lower_ == "where" else [])
        pronouns = [token.lower_ for token in question if token.lower_ in rules.pronouns]
        return [lemma for lemma in lemmas if lemma not in unwanted] or pronouns[:1] or lemmas

    def _nouns(self, question: Doc) -> list[str]:
        words = [token for token in question if self._is_content(token) or (token.is_alpha and not token.is_stop)]
        words = [token for token in words if token.lemma_.lower() not in self._rules.last_resorts]
        nouns = {token.i: token.lemma_.lower() for token in words if token.pos_ in ("NOUN", "PROPN")}
        # A noun's neighbour may be part of its name, whatever its tag: spaCy takes "hydrant" for an adverb.
        pairs = ((a, b) for a, b in pairwise(words) if b.i == a.i + 1 and (a.i in nouns or b.i in nouns))
        return sorted({*nouns.values(), *(f"{a.lower_} {nouns.get(b.i, b.lower_)}" for a, b in pairs)})

    def _is_content(self, token: Token) -> bool:
        rules, lemma = self._rules, token.lemma_.lower()
        opens_question = token.i == 0 and token.lower_ in rules.auxiliaries
        return (
            token.pos_ in rules.rank_of_tag
            and not opens_question
            and lemma not in rules.question_words
            and lemma not in rules.never_leaves
            and token.text[0].isalnum()
        )


def _distance(token: Token, other: Token | None) -> int:
    """Edges between two words of the tree, or up to its root. Sentences meet above their roots."""
    path = {word.i for word in (token, *token.ancestors)}
    return len(path ^ {word.i for word in (other, *other.ancestors)}) if other else len(path)
