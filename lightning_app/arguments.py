"""Parsing a training command: a checkpoint's settings are defaults, and the command line overrides them."""

import argparse
import json
from pathlib import Path

from jsonargparse import ArgumentParser, Namespace

from lightning_app.recipes import default_recipe
from vqa_enrich.checkpoint import Checkpoint, Task
from vqa_enrich.errors import UserError

_MODULES: dict[Task, str] = {
    "captioner": "lightning_app.captioner.CaptionerModule",
    "vqa": "lightning_app.vqa.VQAModule",
}


def parse_over_checkpoint(parser: ArgumentParser, args: list[str]) -> tuple[Namespace, Checkpoint | None]:
    command, *options = args
    peek = argparse.ArgumentParser(f"vqa-enrich {command}", add_help=False, allow_abbrev=False)
    peek.add_argument("--ckpt_path")
    peek.add_argument("--config", "-c", action="append", default=[])
    given, _ = peek.parse_known_args(options)
    if absent := [name for name in given.config if name.endswith((".yaml", ".yml")) and not Path(name).exists()]:
        others = ", ".join(sorted(path.stem for path in Path(absent[0]).parent.glob("*.yaml")))
        raise UserError(
            f"There is no config file {absent[0]}. " + (f"Choose from: {others}." if others else "Check it.")
        )

    checkpoint = Checkpoint.read(given.ckpt_path) if given.ckpt_path not in (None, "null") else None
    if checkpoint and not any(_is_recipe(name) for name in given.config):
        options = ["--config", default_recipe(checkpoint.manifest.task), "--run.link=null", *options]
    config = _parse(parser, [command, *options])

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


def _is_recipe(config: str) -> bool:
    return Path(config).parent.name != "data"


def _parse(parser: ArgumentParser, args: list[str]) -> Namespace:
    try:
        return parser.parse_args(args)
    except argparse.ArgumentError as error:
        raise UserError(str(error)) from error
