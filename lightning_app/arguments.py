"""Parsing a training command: a checkpoint's settings are defaults, and the command line overrides them."""

import argparse
import difflib
import json
import re
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from jsonargparse import ArgumentParser, Namespace

from lightning_app.agent_options import plain_options
from lightning_app.last_checkpoint import LAST
from lightning_app.recipes import dataset_options, default_recipe, with_config_files
from lightning_app.runs import CONFIG, is_unused
from vqa_enrich.checkpoint import Checkpoint, Task
from vqa_enrich.errors import UserError

_MODULES: dict[Task, str] = {
    "captioner": "lightning_app.captioner.CaptionerModule",
    "vqa": "lightning_app.vqa.VQAModule",
}


class Parsed(NamedTuple):
    config: Namespace
    checkpoint: Checkpoint | None
    # Settings that a resumed run takes from its last checkpoint, with the values that its saved config keeps.
    set_aside: dict[str, Any]


def parse_command(parser: ArgumentParser, args: list[str]) -> Parsed:
    command, options = args[0], plain_options(args[1:])
    given = _peek([command, *options])
    if given.resume is None:
        return Parsed(*_parse_over_checkpoint(parser, command, options), {})

    folder = Path(given.resume).expanduser()
    if command != "fit":
        raise UserError(f"Only `fit` resumes. Use --config {folder / CONFIG} and a --ckpt_path.")
    if (folder / CONFIG).is_file():
        options = ["--config", str(folder / CONFIG), *options]
    elif not (given.config and is_unused(folder)):
        raise UserError(
            f"{folder} is no run's folder: it has no {CONFIG}. Name one such as runs/vqa-vqa1-DATE-TIME. "
            "If the run was stopped before it had written that file, repeat its first command."
        )
    if not (folder / LAST).exists():
        return Parsed(*_parse_over_checkpoint(parser, command, options), {})

    config, checkpoint = _parse_over_checkpoint(parser, command, [*options, f"--ckpt_path={folder / LAST}"], whole=True)
    saved = yaml.safe_load((folder / CONFIG).read_bytes())
    set_aside = {"ckpt_path": saved.get("ckpt_path")}
    # The checkpoint holds a copy of its captioner, whose own file may have changed or gone.
    captioner = saved["model"]["init_args"].get("captioner")
    if captioner and captioner == config.fit.model.init_args.captioner:
        set_aside["model.init_args.captioner"], config.fit.model.init_args.captioner = captioner, None
    return Parsed(config, checkpoint, set_aside)


def _parse_over_checkpoint(
    parser: ArgumentParser, command: str, options: list[str], whole: bool = False
) -> tuple[Namespace, Checkpoint | None]:
    """`whole` says that the options have every setting, and need no recipe beneath them."""
    given = _peek([command, *options])
    options = with_config_files(options)
    if given.dataset:  # over every recipe, and beneath the options that follow those
        after_recipes = max((i + 1 for i, option in enumerate(options) if option.startswith("--config=")), default=0)
        options[after_recipes:after_recipes] = dataset_options(given.dataset)
    if given.start_from and not whole and (command != "fit" or given.ckpt_path):
        raise UserError("--start_from begins a new `fit`. Leave it out, and name the checkpoint with --ckpt_path.")

    named = given.ckpt_path or given.start_from
    checkpoint = Checkpoint.read(named) if named else None
    if checkpoint and not whole and not (given.start_from and given.config):  # the checkpoint alone is a whole command
        link = [] if given.start_from else ["--run.link=null"]
        options = ["--config", default_recipe(checkpoint.manifest.task), *link, *options]
    elif not options or (given.dataset and not given.config):
        raise UserError(f"`{command}` needs a recipe or a checkpoint, such as --config vqa/default.")
    # --print_config ends the program, so with a checkpoint it must wait for the second parse.
    config = _parse(parser, [command, *(o for o in options if not (checkpoint and o.startswith("--print_config")))])

    if (path := config[command].ckpt_path) and Path(path).is_dir():
        raise UserError(f"{path} is an export, and --ckpt_path takes a .ckpt file. Train on from it with --start_from.")
    if path := path or config[command].start_from:
        checkpoint = checkpoint or Checkpoint.read(path)
        module = config[command].model.class_path
        checkpoint.require(next((task for task, name in _MODULES.items() if name == module), None))
        stored = {"model": {"class_path": module, "init_args": {"network": checkpoint.manifest.settings}}}
        config = _parse(parser, [command, "--config", json.dumps(stored), *options])
    elif command != "fit":
        raise UserError(f"`{command}` needs a trained model. Add --ckpt_path, such as runs/vqa.ckpt.")

    # The links under runs/ move on, and the saved config must keep its meaning.
    for key in (f"{command}.ckpt_path", f"{command}.start_from", f"{command}.model.init_args.captioner"):
        if config.get(key) and Path(config[key]).is_symlink():
            config[key] = str(Path(config[key]).resolve())
    return config, checkpoint


def _peek(args: list[str]) -> argparse.Namespace:
    peek = argparse.ArgumentParser(f"vqa-enrich {args[0]}", add_help=False, allow_abbrev=False)
    for name in ("--ckpt_path", "--resume", "--start_from", "--dataset"):
        peek.add_argument(name, type=lambda value: None if value == "null" else value)
    peek.add_argument("--config", "-c", action="append", default=[])
    return peek.parse_known_args(args[1:])[0]


def _parse(parser: ArgumentParser, args: list[str]) -> Namespace:
    try:
        config = parser.parse_args(list(map(_with_null_as_json, args)))
    except argparse.ArgumentError as error:
        raise UserError(_unknown_option(parser, args, str(error)) or _in_short(str(error))) from error
    config[args[0]].base = config[args[0]].dataset = None  # a saved config has every setting, and needs no other file
    return config


def _with_null_as_json(option: str) -> str:
    """jsonargparse turns null into the text "None" where a dotted name leads into one of the model's dataclasses."""
    if not (found := re.fullmatch(r"--model\.(?:init_args\.)?(\w+(?:\.\w+)+)=(null|\s*\{.*)", option, re.DOTALL)):
        return option
    try:
        nested = reduce(lambda inner, name: {name: inner}, reversed(found[1].split(".")), yaml.safe_load(found[2]))
        return f"--model={json.dumps({'init_args': nested})}"
    except (yaml.YAMLError, TypeError):  # the parser says what is wrong with it
        return option


def _unknown_option(parser: ArgumentParser, args: list[str], message: str) -> str | None:
    """Names the option as it was typed, and the nearest one that the recipe has."""
    found = re.search(r"unrecognized arguments: --([\w.-]+)|Option '([\w.-]+)' is not accepted", message)
    names = (arg.partition("=")[0] for arg in args if arg.startswith("--"))
    typed = found and next((name for name in names if name.endswith(found[1] or found[2])), None)
    if not typed:
        return None
    try:
        config = parser.parse_args([args[0], *(f"--config={name}" for name in _peek(args).config)])[args[0]]
    except argparse.ArgumentError:
        config = Namespace()
    known = [f"--{key}".replace(".init_args", "") for key, _ in config.items()]
    nearest = difflib.get_close_matches(typed.replace(".init_args", ""), known, n=1)
    remedy = f"Did you mean {nearest[0]}?" if nearest else "--print_config lists them all."
    return f"There is no option {typed}. {remedy}"


def _in_short(message: str) -> str:
    """jsonargparse lists every type that it tried."""
    noise = re.compile("Does not validate|Subtypes:|Errors:|NoneType|Given value type|NestedArg|given class_path.*:$")
    return " ".join(line.strip(" -") for line in message.splitlines() if not noise.search(line))
