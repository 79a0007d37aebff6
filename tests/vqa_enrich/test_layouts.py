import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqa_enrich.programs.layouts import LayoutSettings, make_layout
from vqa_enrich.programs.parsing import Parser


@pytest.mark.parametrize(
    ("question", "parse", "layout"),
    [
        ("What is this person playing?", "short", "describe(find[person])"),
        ("What is this person playing?", "longest", "describe(and(find[person], find[play]))"),
        ("Where is the cat lying?", "longest", "describe(find[cat])"),
        ("What color are the dogs?", "longest", "describe(find[dog])"),
        ("What color is the bear near the door?", "longest", "describe(and(find[bear], find[door]))"),
        ("Is the big dog on the bed?", "short", "describe(and(find[dog], find[bed]))"),
        ("How many red circles are there?", "longest", "measure(and(find[circle], find[red]))"),
        ("What is he doing?", "longest", "describe(find[he])"),
        ("Where is this?", "longest", "describe(find[thing])"),
    ],
)
def test_layout_command(cli, question, parse, layout):
    assert cli("layout", question, "--parse", parse).ok().out == layout + "\n"


def test_a_misparsed_short_question_keeps_both_words():
    assert sorted(Parser().parse(["Is the bus red?"])[0].lemmas) == ["bus", "red"]


def test_spelling_does_not_change_the_parse():
    spellings = ["Is the man's hat red?", "is the man 's hat red ?", "IS THE MAN\u2019S  HAT RED"]
    first, *others = Parser().parse(spellings)
    assert others == [first, first]
    assert sorted(first.lemmas) == ["hat", "man", "red"]


@pytest.mark.parametrize(
    ("measure", "measured"),
    [("none", []), ("yes_no", [0]), ("count", [1]), ("yes_no_and_count", [0, 1])],
)
def test_the_root_follows_the_setting(measure, measured):
    parses = Parser().parse(["Is there a cat?", "How many cats are there?", "Is the cat black or white?"])
    roots = [make_layout(parse, LayoutSettings(measure=measure)).root for parse in parses]
    assert [position for position, root in enumerate(roots) if root == "measure"] == measured


@pytest.mark.parametrize(("question", "cause"), [("", "no words"), (" ?", "no words"), ("why " * 600, "2,000")])
def test_unusable_questions_are_refused(cli, question, cause):
    assert cause in cli("layout", question).error()


@given(st.text() | st.lists(st.sampled_from(["is", "what", "how", "many", "dog", "red", "'s", "?", "("])).map(" ".join))
def test_any_text_gets_a_well_formed_layout(text):
    layout = make_layout(Parser().parse([text])[0], LayoutSettings("longest", max_leaves=2))
    assert len(set(layout.leaves)) == len(layout.leaves) in (1, 2)
    assert all(re.fullmatch(r"\S+", leaf) for leaf in layout.leaves)


@pytest.mark.parametrize(
    ("question", "nouns"),
    [
        ("What toppings are on the pizza?", ["pizza", "topping"]),
        ("What color is the fire hydrant?", ["fire", "fire hydrant"]),
        ("How many tennis rackets are there?", ["racket", "tennis", "tennis racket"]),
        ("Is it raining?", []),
    ],
)
def test_the_nouns_to_look_up(question, nouns):
    assert Parser().parse([question])[0].nouns == nouns
