"""The `vqa-enrich` command. Each subcommand imports what it needs, so `--help` and `score` never load torch."""

import argparse
import gc
import inspect
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

from data_modules.archives import Dataset
from lightning_app import asking, commands, scoring
from lightning_app.memory import tune_memory
from vqa_enrich.errors import SomeFailed, Stopped, UserError

_TRAINING = {
    "fit": "Train a model from a recipe: --config vqa/default. Go on with one: --resume FOLDER.",
    "validate": "Score a checkpoint on the validation split.",
    "test": "Score a checkpoint on the test split.",
    "predict": "Write a checkpoint's captions or answers for a split, in the official results format.",
}


def run() -> None:
    """The whole process."""
    tune_memory()
    status = main()
    gc.freeze()  # spares the exit a last search for garbage
    sys.exit(status)


def main(args: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. Results go to standard output, and all else to standard error."""
    args = list(sys.argv[1:] if args is None else args)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    commands.show_logs(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, so that `score` can read what `ask` wrote
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        if args and args[0] in _TRAINING and {"-h", "--help"}.isdisjoint(args):
            commands.train(["--help" if arg == "--help-all" else arg for arg in args])
        else:
            options = _parse(args)
            options.pop("command")(**options)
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


def _parse(args: list[str]) -> dict[str, Any]:
    parser, subcommands = _parser()
    if args[:1] in (["caption"], ["ask"]):  # their lists of images or questions may follow an option
        return vars(subcommands.choices[args[0]].parse_intermixed_args(args[1:]))
    if args[:1] != ["sweep"]:
        return vars(parser.parse_args(args))
    known, for_fit = parser.parse_known_args(args)
    return vars(known) | {"options": for_fit}


def _parser() -> tuple[argparse.ArgumentParser, Any]:
    parser = argparse.ArgumentParser("vqa-enrich", description="Train and use an image captioner and a VQA model.")
    subcommands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _TRAINING.items():
        _describe_training(subcommands.add_parser(name, help=summary, description=summary), name == "fit")

    sweep = _add(subcommands, "sweep", commands.sweep)
    sweep.add_argument("file", metavar="FILE", type=Path, help="such as sweeps/vqa, which is shipped")
    sweep.add_argument("--trials", type=int, help="in all; default: the file's run_cap, its whole grid, or 20")
    sweep.add_argument("--folder", type=Path, help="default: runs/sweep-NAME")

    caption = _add_for_model(subcommands, "caption", asking.caption, json=True)
    caption.add_argument("images", metavar="IMAGE_OR_FOLDER", type=Path, nargs="*")

    ask = _add_for_model(subcommands, "ask", asking.ask, json=True)
    ask.add_argument("image", metavar="IMAGE_OR_FOLDER", type=Path, nargs="?")
    ask.add_argument("questions", metavar="QUESTION", nargs="*")
    ask.add_argument("--explain", metavar="FILE.html", type=Path, help="write a page that shows why")
    ask.add_argument("--choices", metavar="ANSWER", nargs="+", default=[], help="answer with the best of these")
    ask.add_argument("--caption", metavar="TEXT", help="a caption to read instead of the captioner's")
    for command, columns in ((caption, "an image column"), (ask, "image and question columns")):
        command.add_argument("--table", metavar="FILE", type=Path, help=f"CSV, TSV or JSON Lines with {columns}")
        command.add_argument(
            "--images", dest="folder", type=Path, help="where the table's paths start; default: beside it"
        )

    serve = _add_for_model(subcommands, "serve", commands.serve)
    serve.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, default=7860, help="default: 7860; 0 takes a free one")

    export = _add_for_model(subcommands, "export", commands.export)
    export.add_argument("folder", metavar="FOLDER", type=Path, help="a new one")
    for command in (ask, serve, export):
        command.add_argument(
            "--index", metavar="FOLDER", type=Path, help="the model's knowledge index, if it has moved"
        )

    layout = _add(subcommands, "layout", commands.layout)
    layout.add_argument("question", metavar="QUESTION")
    layout.add_argument("--parse", choices=["short", "longest"], default="longest", help="default: longest")

    index = _add(subcommands, "index", commands.index)
    index.add_argument("sources", metavar="FILE_OR_FOLDER", type=Path, nargs="+", help="abstracts and instance types")
    index.add_argument("--out", metavar="FOLDER", type=Path, default=Path("runs/index"), help="default: runs/index")
    index.add_argument("--vectors", metavar="NAME", default="doc2vec", help="doc2vec (default), or a sentence encoder")
    index.add_argument("--epochs", type=int, default=10, help="Doc2Vec's passes; default: 10")

    articles = _add(subcommands, "articles", commands.articles)
    articles.add_argument("index", metavar="INDEX", type=Path)
    articles.add_argument("question", metavar="QUESTION")
    articles.add_argument("--count", type=int, default=3, help="default: 3")

    score = subcommands.add_parser("score", help="Score a file of captions or answers.")
    kinds = score.add_subparsers(metavar="KIND", required=True)
    captions = _add(kinds, "captions", scoring.score_captions, json=True)
    captions.add_argument("results", metavar="RESULTS", type=Path)
    captions.add_argument("references", metavar="REFERENCES", type=Path)
    vqa = _add(kinds, "vqa", scoring.score_vqa, json=True)
    vqa.add_argument("results", metavar="RESULTS", type=Path)
    vqa.add_argument("annotations", metavar="ANNOTATIONS", type=Path)
    vqa.add_argument("--subset", action="store_true", help="score the answered questions alone")
    vqa.add_argument("--question-types", action="store_true", help="add the score of each question type")
    vqa.add_argument("--against", metavar="OTHER", type=Path, help="add the gain over these results, with its interval")

    download = _add(subcommands, "download", commands.download)
    download.add_argument("dataset", choices=[*get_args(Dataset), "dbpedia"])
    download.add_argument("--root", type=Path, default=Path("data"), help="default: data")
    download.add_argument("--test", action="store_true", help="fetch the test split too")
    download.add_argument("--mirror", metavar="URL", help="a folder that has the official zip files")

    demo = _add(subcommands, "demo", commands.demo)
    demo.add_argument("--folder", type=Path, default=Path("runs/demo"), help="default: runs/demo")
    demo.add_argument("--config", metavar="FILE", help="settings to lay over both recipes")
    return parser, subcommands


def _describe_training(parser: argparse.ArgumentParser, fits: bool) -> None:
    """For --help alone. Lightning's parser takes seconds to build, and lists hundreds of options."""
    parser.add_argument("--config", metavar="RECIPE", help="a YAML file, or a shipped one such as captioner/default")
    parser.add_argument("--dataset", metavar="NAME_OR_TABLE", help=f"{', '.join(get_args(Dataset))}, or your own file")
    parser.add_argument("--ckpt_path", metavar="FILE", help="a checkpoint")
    if fits:
        parser.add_argument("--start_from", metavar="MODEL", help="train a checkpoint or an export on new data")
        parser.add_argument("--resume", metavar="FOLDER", help="go on with a run that was stopped")
    parser.add_argument("--SECTION.SETTING", metavar="VALUE", help="such as --trainer.max_epochs=3 or --data.root=data")
    parser.add_argument("--print_config", action="store_true", help="list every setting with its value")
    parser.add_argument("--help-all", action="store_true", help="describe every option")


def _add_for_model(subcommands: Any, name: str, command: Callable[..., None], json: bool = False) -> Any:
    parser = _add(subcommands, name, command, json)
    parser.add_argument("model", metavar="MODEL", type=Path, help="a checkpoint, or an export's folder")
    return parser


def _add(subcommands: Any, name: str, command: Callable[..., None], json: bool = False) -> argparse.ArgumentParser:
    text = inspect.getdoc(command) or ""
    parser = subcommands.add_parser(name, help=text.partition("\n")[0], description=text)
    parser.set_defaults(command=command)
    if json:
        parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")
    return parser
