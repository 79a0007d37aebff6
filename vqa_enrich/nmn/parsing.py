"""A question's dependency parse -> its form, the words that `find` should look for, and the nouns to look up.

spaCy often misreads short questions: in "Is the bus red?" it makes `red` the subject. So the tree only orders
the words. No rule drops a word for its place in the tree.
"""

from __future__ import annotations

from collections.abc import Iterable
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from vqa_enrich import tokens
from vqa_enrich.digests import file_digest
from vqa_enrich.nmn import pipeline
from vqa_enrich.nmn.layouts import Form, Parse

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_QUESTION_WORDS = _words("what which who whom whose where when why how")
_AUXILIARIES = _words(
    "am is are was were do does did has have had can ca could will wo would shall should may might must"
)
_NEVER_LEAVES = _QUESTION_WORDS | _words("be do have 's many much")
# These name the kind of answer, or the photo itself. They are leaves only where there is no other.
_LAST_RESORTS = _words("color colour kind type sort number picture photo photograph image scene see show visible call")
# A posture says nothing about where to look: "Where is the cat lying?" is about the cat.
_POSTURES = _words("lie lay sit stand locate")
_PEOPLE_AND_THINGS = _words("he she they him her them someone anyone somebody anybody everyone it")
_RANK_OF_PART = {"NOUN": 0, "PROPN": 0, "ADJ": 1, "VERB": 1}


def parser_identity(tokenizer: tokens.Tokenizer) -> dict[str, object]:
    """All that decides a parse, apart from the question."""
    return {
        "pipeline": f"{pipeline.NAME}-{pipeline.VERSION}",
        "spacy": version("spacy"),
        "tokenizer": tokenizer,
        "rules": [file_digest(Path(source)) for source in (__file__, tokens.__file__)],
    }


def parse_questions(
    questions: Iterable[str], pipeline_folder: Path | None = None, tokenizer: tokens.Tokenizer = "unicode"
) -> list[Parse]:
    texts = (tokens.standard_question(question, tokenizer).capitalize() for question in questions)
    documents = pipeline.load_pipeline(pipeline_folder).pipe(texts, batch_size=256)
    return [Parse(_form(document), _lemmas(document), _nouns(document)) for document in documents]


def _form(question: Doc) -> Form:
    words = [token.lower_ for token in question]
    if any(f" {phrase} " in f" {' '.join(words)} " for phrase in ("how many", "number of")):
        return "count"
    return "yes_no" if words[0] in _AUXILIARIES and "or" not in words else "open"


def _lemmas(question: Doc) -> list[str]:
    asking = next((token for token in question if token.lower_ in _QUESTION_WORDS), None)
    content = [token for token in question if _is_content(token)]
    content.sort(key=lambda token: (_RANK_OF_PART[token.pos_], _distance(token, asking), token.i))
    lemmas = list(dict.fromkeys(token.lemma_.lower() for token in content))
    unwanted = _LAST_RESORTS | _POSTURES if asking and asking.lower_ == "where" else _LAST_RESORTS
    pronouns = [token.lower_ for token in question if token.lower_ in _PEOPLE_AND_THINGS]
    return [lemma for lemma in lemmas if lemma not in unwanted] or pronouns[:1] or lemmas


def _nouns(question: Doc) -> list[str]:
    words = [token for token in question if _is_content(token) or (token.is_alpha and not token.is_stop)]
    words = [token for token in words if token.lemma_.lower() not in _LAST_RESORTS]
    nouns = {token.i: token.lemma_.lower() for token in words if token.pos_ in ("NOUN", "PROPN")}
    # A noun's neighbour may be part of its name, whatever its tag: spaCy takes "hydrant" for an adverb.
    pairs = ((a, b) for a, b in pairwise(words) if b.i == a.i + 1 and (a.i in nouns or b.i in nouns))
    return sorted({*nouns.values(), *(f"{a.lower_} {nouns.get(b.i, b.lower_)}" for a, b in pairs)})


def _is_content(token: Token) -> bool:
    opens_question = token.i == 0 and token.lower_ in _AUXILIARIES
    return (
        token.pos_ in _RANK_OF_PART
        and not opens_question
        and token.lemma_.lower() not in _NEVER_LEAVES
        and token.text[0].isalnum()
    )


def _distance(token: Token, other: Token | None) -> int:
    """Edges between two words of the tree, or up to its root. Sentences meet above their roots."""
    path = {word.i for word in (token, *token.ancestors)}
    return len(path ^ {word.i for word in (other, *other.ancestors)}) if other else len(path)
