"""A program that has run -> its steps in plain words, each with its map and its strength."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from vqa_enrich.nmn.modules.things import THERE
from vqa_enrich.nmn.parts.base import Trace
from vqa_enrich.nmn.plans import Plan
from vqa_enrich.programs.layouts import Layout
from vqa_enrich.programs.lexicon import LEXICON
from vqa_enrich.programs.steps import AMOUNTS, INVERSE, SIZES, THING, Step

_RELATIONS = {"left": "left of", "right": "right of", "front": "in front of", "of": "belonging to", "far": "far from"}
_RELATIONS |= {"between": "to one side of"}
_PLACES = {"front": "in front", "back": "at the back", "top": "at the top", "bottom": "at the bottom"}
_PLACES |= {"centre": "in the centre", "left": "on the left", "right": "on the right"}
_ADJECTIVES = set(LEXICON["attribute"].split("/")) - {"orange"}  # "the green one" is find[green]


class Told(NamedTuple):
    module: str
    words: str
    logarithms: Tensor  # [cells]
    strength: float | None


def narrate(layout: Layout, trace: Trace, question: int, answer: str, confidence: float) -> list[Told]:
    """`question` is its place in the batch."""
    assert trace.maps
    if not layout.program:
        # A lone leaf's map reaches the root through the same weighting as an `and`.
        maps = trace.maps.finds[question, : len(layout.leaves)] if layout.leaves[1:] else trace.maps.joint[[question]]
        finds = [
            Told(f"find[{leaf}]", f'Looking for "{leaf}"', cells, None)
            for leaf, cells in zip(layout.leaves, maps, strict=True)
        ]
        return finds + [Told("and", "What those maps share", trace.maps.joint[question], None)] * (len(finds) > 1)

    assert trace.results and trace.batch.programs
    results, positions = trace.results, Plan(layout.program, layout.leaves).positions
    first = int((trace.batch.programs.instructions[:, 0] < question).sum())
    steps = [step for step in layout.program.in_order() if step.module != "number"]
    numbers, told = {step: number for number, step in enumerate(steps, 1)}, dict[Step, Told]()
    for step in steps:
        words = _words(step, numbers)
        if step.type == "answer":
            winner = step.inputs[step.options.index(answer) if answer in step.options else 0]
            cells = told[winner].logarithms if step.options else trace.maps.joint[question]
            told[step] = Told(step.name, f"{words}: {answer}", cells, confidence)
            continue
        row = trace.batch.programs.rows[first + positions[step]]
        if step.type == "things":
            cells = results.things[row, THERE]
            strength = cells.max().exp()
        elif step.type == "truth":
            cells, odds = told[step.inputs[0]].logarithms, results.truths[row]
            words, strength = f"{words} {'Yes' if odds > 0 else 'No'}", odds.abs().sigmoid()
        else:
            cells, (likeliest, count) = told[step.inputs[0]].logarithms, results.numbers[row].max(0)
            words, strength = f"{words} {int(count)}", likeliest.exp()
        told[step] = Told(step.name, words, cells, float(strength))
    return list(told.values())


def _words(step: Step, numbers: Mapping[Step, int]) -> str:
    argument = step.argument
    names = [given.argument if given.module == "number" else f"step {numbers[given]}" for given in step.inputs]
    first, second, *_ = *names, "", ""
    that = "that" if step.inputs and numbers[step.inputs[0]] == numbers[step] - 1 else first
    match step.module, step.type:
        case "find", _ if argument == THING:
            words = "looking for anything"
        case "find", _ if step.reference == "any":
            words = f'looking for "{argument}"'
        case "find", _:
            words = f"looking for what is {argument}" if argument in _ADJECTIVES else f"looking for the {argument}"
        case "filter", _:
            words = f'of {that}, what fits "{argument}"'
        case "relate", _ if step.word:
            words = f'the {"object" if argument.endswith(INVERSE) else "subject"} of "{step.word}", beside {that}'
        case "relate", _:
            words = f"{_RELATIONS.get(argument, argument)} {that}"
        case "place", _:
            words = _PLACES[argument]
        case "pick", _:
            words = f"of {that}, the {argument} one" if argument in SIZES else f"of {that}, the one {_PLACES[argument]}"
        case "and" | "or", "things":
            words = f"what is in {first} {step.module} in {second}"
        case "and" | "or", _:
            words = (
                f"does {first} {step.module} {second} hold?"
                if step.module == "or"
                else f"do {first} and {second} hold?"
            )
        case "not", _:
            words = f"all but {that}" if step.type == "things" else f"is {that} false?"
        case "exist", _:
            words = f"is any of {that} there?"
        case "verify", _:
            words = f"does {first} fit {second}?"
        case "compare", _:
            is_comparative = argument in (*SIZES, *AMOUNTS)
            link = "equal to" if argument == "equal" else f"{argument} than" if is_comparative else argument
            words = f"is {first} {_RELATIONS.get(link, link)} {second}?"
        case "count", _:
            words = "counted"
        case "choose", _:
            words = f"choosing {' or '.join(step.options)}"
        case _:
            words = f"describing {that}"
    return words[0].upper() + words[1:]
