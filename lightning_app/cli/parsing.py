"""Runs the parser, and words its errors. Its own messages list every type that it tried, over many lines."""

import argparse
import difflib
import json
import re
from functools import reduce

import yaml
from jsonargparse import ArgumentParser, Namespace

from vqa_enrich.errors import UserError, root_cause


def parse_options(parser: ArgumentParser, options: list[str]) -> Namespace:
    try:
        return parser.parse_args(list(map(_with_null_as_json, options)))
    except argparse.ArgumentError as error:
        raise UserError(_blame(parser, [o for o in options if not o.startswith("--print_config")], error)) from error


def _blame(parser: ArgumentParser, options: list[str], error: Exception) -> str:
    """Drops options from the end. The one whose going changes the outcome is at fault."""
    cause = _cause_of(error)
    while options:
        start = max(place for place, option in enumerate(options) if option.startswith("-"))
        options, dropped = options[:start], options[start:]
        try:
            known = [key for key, _ in parser.parse_args(list(map(_with_null_as_json, options))).items()]
        except argparse.ArgumentError as earlier:
            if _cause_of(earlier) == cause:
                continue
            if not dropped[0].startswith("--config="):  # a fault in an earlier option, which comes first
                return _blame(parser, options, earlier)
            known = []
        return _describe(dropped, [f"--{key}".replace(".init_args", "") for key in known], cause)
    return cause


def _describe(option: list[str], known: list[str], cause: str) -> str:
    name, _, value = option[0].partition("=")
    if name == "--config":
        return f"{'A config' if value.startswith('{') else value} is not accepted: {cause}"
    plain = name.replace(".init_args", "").removesuffix("+")
    if any(f"{other}.".startswith(f"{plain}.") or plain.startswith(f"{other}.") for other in known):
        return f"{' '.join(option)} is not accepted: {cause}"
    nearest = difflib.get_close_matches(plain, known, n=1)
    remedy = f"Did you mean {nearest[0]}?" if nearest else "--print_config lists them all."
    return f"There is no option {name}. {remedy}"


def _cause_of(error: Exception) -> str:
    return " ".join(str(root_cause(error)).split())


def _with_null_as_json(option: str) -> str:
    """jsonargparse turns null into the text "None" where a dotted name leads into one of the model's dataclasses."""
    if not (found := re.fullmatch(r"--model\.(?:init_args\.)?(\w+(?:\.\w+)+)=(null|\s*[{\[].*)", option, re.DOTALL)):
        return option
    try:
        nested = reduce(lambda inner, name: {name: inner}, reversed(found[1].split(".")), yaml.safe_load(found[2]))
        return f"--model={json.dumps({'init_args': nested})}"
    except (yaml.YAMLError, TypeError):  # the parser says what is wrong with it
        return option
