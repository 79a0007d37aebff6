"""A training command's options -> its config. A checkpoint's settings are defaults, which the options override."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec
from jsonargparse import ArgumentParser, Namespace

from lightning_app.cli.agent_options import plain_options
from lightning_app.cli.parsing import parse_options
from lightning_app.cli.stored_data import names_data, stored_data
from lightning_app.recipes import (
    TRAINER_DEFAULTS,
    dataset_options,
    default_recipe,
    inline_config,
    over_a_checkpoint,
    read_config,
    with_config_files,
)
from lightning_app.runs.folders import CONFIG, is_unused
from lightning_app.training.last_checkpoint import LAST
from vqa_enrich.checkpoints.checkpoint import Checkpoint, Task
from vqa_enrich.checkpoints.hub import is_hub_id
from vqa_enrich.errors import UserError
from vqa_enrich.plugins import import_plugins

_MODULES: dict[str, Task] = {
    "lightning_app.captioner.CaptionerModule": "captioner",
    "lightning_app.vqa.VQAModule": "vqa",
}


class Parsed(NamedTuple):
    config: Namespace
    checkpoint: Checkpoint | None
    is_resumed: bool = False  # whether that is the run's own last one
    saved: Mapping[str, Any] = MappingProxyType({"resume": None})  # what config.yaml keeps with other values


def parse_command(parser: ArgumentParser, command: str, options: list[str]) -> Parsed:
    options = plain_options(options)
    given = _peek(options)
    if given.resume is None:
        return Parsed(*_parse_over_checkpoint(parser, command, options))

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
        return Parsed(*_parse_over_checkpoint(parser, command, options))

    config, checkpoint = _parse_over_checkpoint(parser, command, [*options, f"--ckpt_path={folder / LAST}"], True)
    earlier = read_config(folder / CONFIG)
    saved = {"resume": None, "ckpt_path": earlier.get("ckpt_path")}
    # The checkpoint holds a copy of its captioner, whose own file may have changed or gone.
    captioner = earlier["model"]["init_args"].get("captioner")
    if captioner and captioner == config.model.init_args.captioner:
        saved["model.init_args.captioner"], config.model.init_args.captioner = captioner, None
    return Parsed(config, checkpoint, True, saved)


def _parse_over_checkpoint(
    parser: ArgumentParser, command: str, options: list[str], is_resumed: bool = False
) -> tuple[Namespace, Checkpoint | None]:
    given = _peek(options)
    if given.start_from and not is_resumed and (command != "fit" or given.ckpt_path):
        raise UserError("--start_from begins a new `fit`. Leave it out, and name the checkpoint with --ckpt_path.")
    named = given.ckpt_path or given.start_from
    if not named and (not options or (given.dataset and not given.config)):
        raise UserError(f"`{command}` needs a recipe or a checkpoint, such as --config vqa/default.")

    options = _with_plugins_imported(with_config_files(options))
    if given.dataset:  # over every recipe, and beneath the options that follow those
        after_recipes = max((i + 1 for i, option in enumerate(options) if option.startswith("--config=")), default=0)
        options[after_recipes:after_recipes] = dataset_options(given.dataset)
    checkpoint = Checkpoint.read(named) if named else None
    if checkpoint and not is_resumed and not (given.start_from and given.config):  # it is a whole command alone
        link = [] if given.start_from else ["--run.link=null"]
        options = [f"--config={default_recipe(checkpoint.manifest.task)}", *link, *options]
    beneath = [f"--config={TRAINER_DEFAULTS}"]

    if not checkpoint:  # a config file may name one
        config = parse_options(parser, [*beneath, *options])
        checkpoint = Checkpoint.read(named) if (named := config.ckpt_path or config.start_from) else None
    if checkpoint:
        uses_its_data = not (is_resumed or given.start_from or names_data(options))
        stored = _stored_network(checkpoint, options) | (stored_data(checkpoint) if uses_its_data else {})
        options = over_a_checkpoint(options, keep_data=not (uses_its_data and checkpoint.manifest.data))
        config = parse_options(parser, [*beneath, inline_config(stored), *options])
    elif command != "fit":
        raise UserError(f"`{command}` needs a trained model. Add --ckpt_path, such as runs/vqa.ckpt.")
    if (path := config.ckpt_path) and (Path(path).is_dir() or is_hub_id(path)):
        raise UserError(f"{path} is an export, and --ckpt_path takes a .ckpt file. Train on from it with --start_from.")

    config.base = config.dataset = None  # a saved config has every setting, and needs no other file
    # The links under runs/ move on, and the saved config must keep its meaning.
    for key in ("ckpt_path", "start_from", "model.init_args.captioner"):
        if config.get(key) and Path(config[key]).is_symlink():
            config[key] = str(Path(config[key]).resolve())
    return config, checkpoint


def _stored_network(checkpoint: Checkpoint, options: list[str]) -> dict[str, Any]:
    models = (read_config(file).get("model") for file in _peek(options).config)
    named = [str(model["class_path"]) for model in models if isinstance(model, dict) and "class_path" in model]
    module = named[-1] if named else next(name for name in _MODULES if _MODULES[name] == checkpoint.manifest.task)
    checkpoint.require(_MODULES.get(module))
    return {"model": {"class_path": module, "init_args": {"network": msgspec.to_builtins(checkpoint.settings())}}}


def _with_plugins_imported(options: list[str]) -> list[str]:
    """Those of the config files and of each --plugin, which come before any class is looked up."""
    given = _peek(options)
    listed = (read_config(file).get("plugin") or [] for file in given.config)
    plugins = [plugin for some in listed for plugin in ([some] if isinstance(some, str) else some)] + given.plugin
    import_plugins(plugins := list(dict.fromkeys(plugins)))
    return [*options, f"--plugin={json.dumps(plugins, ensure_ascii=False)}"] if plugins else options


def _peek(options: list[str]) -> argparse.Namespace:
    peek = argparse.ArgumentParser("vqa-enrich", add_help=False, allow_abbrev=False)
    for name in ("--ckpt_path", "--resume", "--start_from", "--dataset"):
        peek.add_argument(name, type=lambda value: None if value == "null" else value)
    peek.add_argument("--config", "-c", action="append", default=[])
    peek.add_argument("--plugin", action="append", default=[])
    return peek.parse_known_args(options)[0]
