import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vqa_enrich.nmn.plans import Plan
from vqa_enrich.programs.layouts import LayoutSettings, make_layout
from vqa_enrich.programs.parsing import Parser

PARSER = Parser()
# A bare word stands for find[word].
PROGRAMS = {
    "compare[left](cat, dog)": [
        "Is the cat left of the dog?",
        "cat left of dog",
        "Does the cat appear further left than the dog?",
        "Would you find the cat to the left of the dog?",
        "The cat is on the dog's left, right?",
    ],
    "compare[right](cat, dog)": ["Is the cat right of the dog?", "Compared to the dog, is the cat on the right?"],
    "compare[below](tv, couch)": ["Is the TV lower in the frame than the couch?"],
    "describe(and(thing, relate[behind](sofa)))": ["What is behind the sofa?"],
    "describe(and(thing, relate[under](sofa)))": ["What is under the sofa?", "What is the sofa standing on?"],
    "verify(man, relate[wear](hat))": ["Is the man wearing a hat?", "Does he wear a hat?"],
    "not(verify(man, relate[wear](hat)))": ["Is the man not wearing a hat?", "Is the man wearing no hat?"],
    "compare[bigger](cone, plane)": [
        "Is the cone bigger than the plane?",
        "Does the cone take up more room than the plane?",
    ],
    "compare[bigger](plane, cone)": ["Is the plane bigger than the cone?"],
    "compare[more](count(cat), count(dog))": ["Are there more cats than dogs?", "Do the cats outnumber the dogs?"],
    "compare[fewer](count(cat), count(dog))": ["Are there fewer cats than dogs?", "less cats than dogs?"],
    "compare[equal](count(dog), 2)": ["Are there two dogs?"],
    "compare[equal](count(dog), 3)": ["Are there three dogs?", "Are there exactly 3 dogs?"],
    "describe[color](and(helmet, relate[of](pick[left](rider))))": [
        "What color is the helmet of the rider on the left?"
    ],
    "describe[color](and(helmet, relate[of](pick[right](rider))))": [
        "What color is the helmet of the rider on the right?"
    ],
    "exist(and(red, relate[above](circle)))": ["Is there a red shape above a circle?", "is a red shape above a circle"],
    "exist(and(red, relate[below](circle)))": ["Is there a red shape below a circle?"],
    "exist(and(green, relate[above](relate[left](square))))": ["is a green shape above left of a square"],
    "and(exist(cup), exist(fork))": ["Is there a cup and a fork?"],
    "or(exist(cup), exist(fork))": ["Is there a cup or a fork?"],
    "describe(and(thing, relate[left](and(cup, relate[above](sink)))))": ["What is left of the cup above the sink?"],
    "count(wine glass)": ["How many wine glasses can you see?", "Count the wine glasses.", "number of wine glasses"],
    "not(exist(mouse))": ["Are there no mice?", "Is the photo free of mice?", "Is the mouse missing?"],
    "choose[cat|dog](exist(cat), exist(dog))": [
        "Is this a cat or a dog?",
        "cat or dog?",
        "Which is shown: cat or dog?",
    ],
    "choose[open|shut](verify(fridge, open), verify(fridge, shut))": ["Is the fridge open or shut?"],
    "choose[left|right](verify(bus, place[left]), verify(bus, place[right]))": ["On which side is the bus?"],
    "choose[bus|car](compare[bigger](bus, car), compare[bigger](car, bus))": ["Which is bigger, the bus or the car?"],
}


@pytest.mark.parametrize(("program", "questions"), PROGRAMS.items())
def test_each_wording_gets_its_program(program, questions):
    found = [re.sub(r"find\[(.*?)\]", r"\1", str(parse.program)) for parse in PARSER.parse(questions)]
    assert found == [program] * len(questions)


def test_the_layout_command_prints_the_program_or_else_the_flat_layout(cli):
    assert cli("layout", "Is the cat left of the dog?").ok().out == "compare[left](find[cat], find[dog])\n"
    assert cli("layout", "Whose dog is this?").ok().out == "describe(find[dog])\n"


def test_a_program_with_more_words_than_a_network_has_room_for_gives_way_to_a_flat_layout():
    (parse,) = PARSER.parse(["Is the red cup left of the fork?"])
    assert [bool(make_layout(parse, LayoutSettings(max_leaves=most)).program) for most in (2, 3)] == [False, True]


def test_the_classifier_reads_a_negated_question_without_its_negation():
    affirmed = [parse.affirmed for parse in PARSER.parse(["Is the man not smiling?", "Is the man smiling?"])]
    assert affirmed == ["is the man smiling", ""]


def test_only_words_outside_the_dictionary_are_strange():
    (parse,) = PARSER.parse(["Is everyone's wetsuit on the blorfles near 3 geese?"])
    assert parse.strange_words == ("blorfles",)


WORDS = """is are does there the a no not and or nor than as more fewer 2 how many what which who where side left right
of above between in on with has without bigger cat dogs red wearing made doing 's , it this that they at least top
missing color to"""
SIGNATURES = {"find": [[]], "place": [[]], "number": [[]], "verify": [["things"] * 2], "not": [["things"], ["truth"]]}
SIGNATURES |= {name: [["things"]] for name in ("filter", "relate", "pick", "exist", "count", "describe")}
SIGNATURES |= {name: [["things"] * 2, ["truth"] * 2] for name in ("and", "or")}
SIGNATURES |= {"compare": [["things"] * 2, ["number"] * 2], "choose": [["truth"] * n for n in range(2, 7)]}


@settings(max_examples=600)
@given(st.text() | st.lists(st.sampled_from(WORDS.split()), max_size=14).map(" ".join))
def test_any_text_gets_a_well_typed_program_or_none(text):
    program = PARSER.grammar.program(PARSER.grammar.lexer.pieces(text))
    if program:
        assert program.type != "things" and Plan(program, program.words()).instructions
        assert all([given.type for given in step.inputs] in SIGNATURES[step.module] for step in program.in_order())
