"""The `vqa-enrich` command. Each subcommand imports what it needs, so `--help` and `score` never load torch."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from lightning_app.cli.memory import tune_memory
from lightning_app.cli.signatures import add_command
from lightning_app.cli.training_help import DESCRIBED_IN_FULL, describe_training
from lightning_app.commands import asking, data, demo, models, questions, scoring, training
from lightning_app.output.terminal import show_logs
from vqa_enrich.errors import SomeFailed, Stopped, UserError

_TRAINING = {
    "fit": "Train a model from a recipe: --config vqa/default. Go on with one: --resume FOLDER.",
    "validate": "Score a checkpoint on the validation split.",
    "test": "Score a checkpoint on the test split.",
    "predict": "Write a checkpoint's captions or answers for a split, in the official results format.",
}
_COMMANDS = (
    *(training.sweep, asking.caption, asking.ask, models.serve, models.export, questions.layout, questions.articles),
    *(data.index, data.download, demo.demo),
)


def run() -> None:
    """The whole process."""
    tune_memory(for_training=sys.argv[1:2] == ["fit"])
    status = main()
    if "triton" not in sys.modules:  # which would report all that is left as leaked
        gc.freeze()  # spares the exit a last search for garbage
    sys.exit(status)


def main(args: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. Results go to standard output, and all else to standard error."""
    args = list(sys.argv[1:] if args is None else args)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    show_logs(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, so that `score` can read what `ask` wrote
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if args and args[0] in _TRAINING and "--help-all" in args:
            for option in DESCRIBED_IN_FULL:
                with suppress(SystemExit):
                    training.train([args[0], option])
        elif args and args[0] in _TRAINING and {"-h", "--help"}.isdisjoint(args):
            training.train(args)
        else:
            _run_command(args)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except SomeFailed as failures:
        print(f"error: {failures}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Stopped as stop:
        print(stop, file=sys.stderr)
        return stop.status
    except KeyboardInterrupt:
        return 130
    return 0


def _run_command(args: list[str]) -> None:
    parser, subcommands = _parser("".join(args[:1]))
    if args[:1] == ["sweep"]:
        known, for_fit = parser.parse_known_args(args)
        return training.sweep(known.file, *for_fit, trials=known.trials, folder=known.folder)
    if args[:1] in (["caption"], ["ask"]):  # their lists of images or questions may follow an option
        options = vars(subcommands.choices[args[0]].parse_intermixed_args(args[1:]))
    else:
        options = vars(parser.parse_args(args))
    return options.pop("command")(**options)


def _parser(asked_about: str) -> tuple[argparse.ArgumentParser, Any]:
    parser = argparse.ArgumentParser("vqa-enrich", description="Train and use an image captioner and a VQA model.")
    subcommands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _TRAINING.items():
        command_parser = subcommands.add_parser(name, help=summary, description=summary, usage="%(prog)s [OPTIONS]")
        if name == asked_about:
            describe_training(command_parser, name == "fit")
    for command in _COMMANDS:
        add_command(subcommands, command.__name__, command)
    score = subcommands.add_parser("score", help="Score a file of captions or answers.")
    kinds = score.add_subparsers(metavar="KIND", required=True)
    add_command(kinds, "captions", scoring.score_captions)
    add_command(kinds, "vqa", scoring.score_vqa)
    return parser, subcommands
