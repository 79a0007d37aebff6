"""A typed function -> a subcommand. Its docstring is the help, with an `Args:` line for each option.

Parameters before `*` are positional, and the others are options. jsonargparse does this too, but wants a list as one
JSON value, so `ask MODEL photo.jpg "Why?" "Where?"` and `--choices cat dog` would not parse.
"""

import argparse
import inspect
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import docstring_parser

Command = Callable[..., None]


def add_command(subcommands: Any, name: str, command: Command) -> argparse.ArgumentParser:
    doc = docstring_parser.parse(command.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)
    parser = subcommands.add_parser(name, help=doc.short_description, description=doc.description)
    parser.set_defaults(command=command)
    helps = {parameter.arg_name: parameter.description or "" for parameter in doc.params}
    for parameter in inspect.signature(command).parameters.values():
        if parameter.kind != parameter.VAR_POSITIONAL:
            _add_parameter(parser, parameter, helps.get(parameter.name, ""))
    return parser


def _add_parameter(parser: argparse.ArgumentParser, parameter: inspect.Parameter, text: str) -> None:
    kind, default, options = parameter.annotation, parameter.default, dict[str, Any]()
    is_option = parameter.kind == parameter.KEYWORD_ONLY
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
    if get_origin(kind) is Sequence:  # --choices cat dog
        kind, options["nargs"] = get_args(kind)[0], "*" if default == () and not is_option else "+"
    elif get_origin(kind) is tuple:  # --plugin a.py --plugin b.py
        kind, default, options["action"] = get_args(kind)[0], [], "append"
    elif default is None and not is_option:
        options["nargs"] = "?"

    if kind is bool:
        options["action"] = "store_true"
    elif get_origin(kind) is Literal:
        options["choices"] = get_args(kind)
    else:
        options |= {"type": kind, "metavar": parameter.name.upper()}
    if default is not parameter.empty:
        options["default"] = default
        text += f" Default: {default}." if default else ""
    name = f"--{parameter.name.replace('_', '-')}" if is_option else parameter.name
    parser.add_argument(name, help=text.strip().replace("%", "%%"), **options)
