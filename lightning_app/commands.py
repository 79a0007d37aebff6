"""The subcommands that work with models and data. Their docstrings are their help."""

import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from data_modules.archives import DBPEDIA_ABSTRACTS, DBPEDIA_TYPES, Dataset, official_splits
from vqa_enrich.errors import Stopped, UserError, first_line
from vqa_enrich.nmn.layouts import LayoutSettings, check_question, make_layout

# Lightning's advice on what we do on purpose.
_EXPECTED_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    "Checkpoint directory .* exists and is not empty",
    "You're resuming from a checkpoint that ended before the epoch ended",  # our sampler starts at the next batch
    "The dirpath has changed",
    "Using `DistributedSampler`",  # our metrics count a repeated item once
    "Be aware that when using `ckpt_path`",
    "Total length of `list` across ranks is zero",  # no validation with train_on_val
    ".*LeafSpec",
)


def show_logs(level: int) -> None:
    for package in ("vqa_enrich", "data_modules", "lightning_app"):
        logger = logging.getLogger(package)
        logger.setLevel(level)
        logger.handlers = [logging.StreamHandler()]


def train(args: list[str]) -> None:
    from lightning.fabric.utilities.exceptions import MisconfigurationException

    from lightning_app.cli import TrainingCLI
    from lightning_app.ranks import is_first_process

    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    if not is_first_process():  # every rank would say the same
        show_logs(logging.WARNING)
    with warnings.catch_warnings():
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            TrainingCLI(args)
        except MisconfigurationException as error:
            raise UserError(f"Check the trainer's settings: {first_line(error)}") from error
        except Stopped:
            if is_first_process():  # the others end quietly, or their launcher would kill this one in mid-message
                raise


def sweep(file: Path, trials: int | None, folder: Path | None, options: list[str]) -> None:
    """Search over settings on this machine, and rank the trials. The same command goes on after a stop.

    Any other option, such as --data.root=data, goes to each trial's `fit`.
    """
    from lightning_app.recipes import find_config
    from lightning_app.sweep import run_sweep

    run_sweep(find_config(str(file)), folder, trials, options)


def export(model: Path, folder: Path, index: Path | None) -> None:
    """Write a folder that holds all of a model, with a card, and opens with no network."""
    from lightning_app.export import export_model

    export_model(model, folder.expanduser(), index)
    print(folder)


def serve(model: Path, host: str, port: int, index: Path | None) -> None:
    """Serve a web page and an HTTP API for a model, to this machine alone unless --host says otherwise."""
    if not all(map(find_spec, ("gradio", "fastapi", "uvicorn"))):
        raise UserError("Serving needs Gradio. Run `make serve`, or install with the extra [serve].")
    from lightning_app.web.server import run_server

    run_server(model, host, port, index)


def layout(question: str, parse: Literal["short", "longest"]) -> None:
    """Show the modules that would answer a question."""
    from vqa_enrich.nmn.parsing import parse_questions

    check_question(question)
    print(make_layout(parse_questions([question])[0], LayoutSettings(parse)))


def index(sources: list[Path], out: Path, vectors: str, epochs: int) -> None:
    """Build a knowledge index from DBpedia dumps or JSON Lines. Films, songs, albums and the like are dropped."""
    from data_modules.indexing import build_index

    manifest = build_index(sources, out.expanduser(), vectors, epochs)
    print(f"{out}: {manifest.articles:,} articles, and {manifest.dropped:,} dropped")


def articles(index: Path, question: str, count: int) -> None:
    """Show the titles that a question retrieves from a knowledge index, the best first."""
    from vqa_enrich.knowledge.index import KnowledgeIndex, KnowledgeSettings
    from vqa_enrich.nmn.parsing import parse_questions

    check_question(question)
    for hit in KnowledgeIndex(KnowledgeSettings(str(index), count)).search(parse_questions([question])[0].nouns):
        print(hit.title)


def download(dataset: Dataset | Literal["dbpedia"], root: Path, test: bool, mirror: str | None) -> None:
    """Fetch a data set's train and val splits now. Training does the same for what it misses."""
    from data_modules.downloads import provide

    if dataset == "dbpedia":
        provide(root, [DBPEDIA_TYPES, DBPEDIA_ABSTRACTS], mirror=mirror)
        print(root / DBPEDIA_TYPES.folder)
        return
    splits = (sources for name, sources in official_splits(dataset).items() if test or name != "test")
    provide(root, (file for sources in splits for file in sources.files()), mirror=mirror)
    print(root / dataset)


def demo(folder: Path, config: str | None) -> None:
    """Train both models on generated scenes, and ask a question about a new one."""
    from lightning_app.demo import run_demo

    run_demo(folder, config)
