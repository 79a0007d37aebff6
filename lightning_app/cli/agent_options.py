"""Options as a sweep's agent passes them -> options as the parser takes them."""

import ast
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from vqa_enrich.errors import UserError

# An agent's command is fixed by the sweep's file, so this is how it learns where one machine keeps its data.
OPTIONS_VARIABLE = "VQA_ENRICH_OPTIONS"
_NULLS = ("null", "Null", "NULL", "~", "None")  # YAML's spellings, and Python's


def shared_options() -> list[str]:
    try:
        return shlex.split(os.environ.get(OPTIONS_VARIABLE, ""))
    except ValueError as error:
        raise UserError(f"{OPTIONS_VARIABLE} is malformed ({error}). Quote it as a command line.") from error


def plain_options(options: Sequence[str]) -> list[str]:
    """The variable's options come after the last config file, so a sweep's own parameters win over them."""
    options = [plain for option in _with_nulls_joined(options) for plain in _without_python_spelling(option)]
    configs = [
        place + 1 + ("=" not in option)
        for place, option in enumerate(options)
        if option.partition("=")[0] in ("--config", "-c")
    ]
    place = max(configs, default=0)
    keep_links = ["--run.link=null"] if os.environ.get("WANDB_SWEEP_ID") else []
    return [*options[:place], *_with_nulls_joined(shared_options()), *options[place:], *keep_links]


def _with_nulls_joined(options: Sequence[str]) -> list[str]:
    """`--name null` and `--name=None` both become `--name=null`, and a mapping joins its option likewise."""
    joined: list[str] = []
    for option in options:
        name, equals, value = option.partition("=")
        follows_name = bool(joined) and joined[-1].startswith("--") and "=" not in joined[-1]
        if follows_name and (option in _NULLS or option.startswith("{")):
            joined[-1] += "=null" if option in _NULLS else f"={option}"
        else:
            joined.append(f"{name}=null" if name.startswith("--") and equals and value in _NULLS else option)
    return joined


def _without_python_spelling(option: str) -> Iterator[str]:
    name, _, text = option.partition("=")
    if name.startswith("--") and text.startswith(("{'", "[")):
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):  # JSON or YAML, which the parser reads itself
            pass
        else:
            yield from _dotted(name, value)
            return
    yield option


def _dotted(name: str, value: Any) -> Iterator[str]:
    """A nested parameter changes the settings that it names, and leaves their neighbours as the recipe has them."""
    if isinstance(value, dict) and "class_path" not in value and name != "--config":
        for key, inner in value.items():
            yield from _dotted(f"{name}.{key}", inner)
    else:
        yield f"{name}={value if isinstance(value, str) else json.dumps(value)}"
