"""The parser's rule set. A checkpoint stores its own, so a new one changes no stored model."""

from typing import Literal

import msgspec

from vqa_enrich.programs.lexicon import LEXICON


class RuleSet(msgspec.Struct, frozen=True, omit_defaults=True):
    version: Literal[1, 2]  # of the code that applies these lists: code that parses otherwise needs a new one
    counting_phrases: list[str]
    question_words: list[str]
    auxiliaries: list[str]  # a yes/no question opens with one
    never_leaves: list[str]
    last_resorts: list[str]  # name the kind of answer, or the photo itself, and are leaves only where no other word is
    postures: list[str]  # say nothing about where to look: "Where is the cat lying?" is about the cat
    pronouns: list[str]
    rank_of_tag: dict[str, int]  # the parts of speech that may be leaves, the lowest rank first
    lexicon: dict[str, str] = {}  # the grammar's. Version 1 has none, and makes flat layouts only.


def _words(text: str) -> list[str]:
    return text.split()


# Checkpoints of format 1 store no rules, and were trained with these. Leave them as they are.
FIRST_RULES = RuleSet(
    version=1,
    counting_phrases=["how many", "number of"],
    question_words=_words("what which who whom whose where when why how"),
    auxiliaries=_words(
        "am is are was were do does did has have had can ca could will wo would shall should may might must"
    ),
    never_leaves=_words("be do have 's many much"),
    last_resorts=_words(
        "color colour kind type sort number picture photo photograph image scene see show visible call"
    ),
    postures=_words("lie lay sit stand locate"),
    pronouns=_words("he she they him her them someone anyone somebody anybody everyone it"),
    rank_of_tag={"NOUN": 0, "PROPN": 0, "ADJ": 1, "VERB": 1},
)

NEWEST_RULES = msgspec.structs.replace(FIRST_RULES, version=2, lexicon=LEXICON)  # what a new model gets
