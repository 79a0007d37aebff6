"""Parsing a training command: a checkpoint's settings are defaults, and the command line overrides them."""

import argparse
import difflib
import json
import re
from pathlib import Path

from jsonargparse import ArgumentParser, Namespace

from lightning_app.recipes import default_recipe, with_bases
from vqa_enrich.checkpoint import Checkpoint, Task
from vqa_enrich.errors import UserError

_MODULES: dict[Task, str] = {
    "captioner": "lightning_app.captioner.CaptionerModule",
    "vqa": "lightning_app.vqa.VQAModule",
}


def parse_over_checkpoint(parser: ArgumentParser, args: list[str]) -> tuple[Namespace, Checkpoint | None]:
    command, *options = args
    given = _peek(args)
    if absent := [name for name in given.config if name.endswith((".yaml", ".yml")) and not Path(name).exists()]:
        others = ", ".join(sorted(path.stem for path in Path(absent[0]).parent.glob("*.yaml")))
        raise UserError(
            f"There is no config file {absent[0]}. " + (f"Choose from: {others}." if others else "Check it.")
        )

    options = with_bases(options)
    checkpoint = Checkpoint.read(given.ckpt_path) if given.ckpt_path not in (None, "null") else None
    if checkpoint:  # so that the checkpoint alone is a whole command
        options = ["--config", default_recipe(checkpoint.manifest.task), "--run.link=null", *options]
    elif not options:
        raise UserError(f"`{command}` needs a recipe or a checkpoint, such as --config conf/vqa/default.yaml.")
    # --print_config ends the program, so with a checkpoint it must wait for the second parse.
    config = _parse(parser, [command, *(o for o in options if not (checkpoint and o.startswith("--print_config")))])

    if path := config[command].ckpt_path:
        checkpoint = checkpoint or Checkpoint.read(path)
        module = config[command].model.class_path
        checkpoint.require(next((task for task, name in _MODULES.items() if name == module), None))
        stored = {"model": {"class_path": module, "init_args": {"network": checkpoint.manifest.settings}}}
        config = _parse(parser, [command, "--config", json.dumps(stored), *options])
    elif command != "fit":
        raise UserError(f"`{command}` needs a trained model. Add --ckpt_path, such as runs/vqa.ckpt.")

    # The links under runs/ move on, and the saved config must keep its meaning.
    for key in (f"{command}.ckpt_path", f"{command}.model.init_args.captioner"):
        if config.get(key) and Path(config[key]).is_symlink():
            config[key] = str(Path(config[key]).resolve())
    return config, checkpoint


def _peek(args: list[str]) -> argparse.Namespace:
    peek = argparse.ArgumentParser(f"vqa-enrich {args[0]}", add_help=False, allow_abbrev=False)
    peek.add_argument("--ckpt_path")
    peek.add_argument("--config", "-c", action="append", default=[])
    return peek.parse_known_args(args[1:])[0]


def _parse(parser: ArgumentParser, args: list[str]) -> Namespace:
    try:
        config = parser.parse_args(args)
    except argparse.ArgumentError as error:
        raise UserError(_unknown_option(parser, args, str(error)) or _in_short(str(error))) from error
    config[args[0]].base = None  # a saved config has every setting, and needs no other file
    return config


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
