"""A folder for each run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import Timeout

from lightning_app.output.saving import replace_file
from vqa_enrich.errors import UserError
from vqa_enrich.locks import LEASE_SECONDS, has_flock, lock_of

CONFIG, SCORES = "config.yaml", "scores.json"  # in a run's folder
_LOCK = ".lock"
_SECONDS_TO_DIE = 10  # a killed run's loader workers hold its lock until they notice


@dataclass(frozen=True)
class RunSettings:
    """What happens in the folder of runs, `trainer.default_root_dir`.

    Args:
        name: This run's folder. By default, its task, data set and time.
        link: A link that is pointed at the best checkpoint when a fit finishes, unless the run was cut short or is
            worse on the same data.
        captioner_recipe: The recipe of the captioner that is trained first if a VQA fit finds none. If unset, a public
            data set gets the default one, and a table does without captions.
        wandb: Whether to send the settings, the scores and some of the scored photos to Weights & Biases.
    """

    name: str | None = None
    link: str | None = None
    captioner_recipe: str | None = None
    wandb: bool = False


def claim_folder(runs: Path, name: str | None, label: str) -> Path:
    """Make a folder that no other run has."""
    stem = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in count(1):
        folder = runs / (name or (stem if attempt == 1 else f"{stem}-{attempt}"))
        try:
            folder.mkdir(parents=True)
            break
        except OSError as error:
            if not folder.exists():
                raise UserError(f"Cannot make {folder} ({error.strerror}). Set trainer.default_root_dir.") from error
            if name:
                raise UserError(
                    f"{folder} exists, and no run overwrites another. Set another run.name, or use --resume {folder}."
                ) from error
    return folder


@contextmanager
def locked_folder(folder: Path, wait: bool = False) -> Iterator[None]:
    """Makes the folder if need be, and keeps other processes from working in it."""
    try:
        patience = _SECONDS_TO_DIE + (0 if has_flock(folder) else LEASE_SECONDS)
        lock = lock_of(folder / _LOCK).acquire(timeout=-1 if wait else patience)
    except Timeout as error:
        raise UserError(f"Another process is working in {folder}. Wait for it, or stop it.") from error
    except OSError as error:
        raise UserError(f"Cannot write in {folder} ({error.strerror}). Name another folder.") from error
    with lock:
        yield


def is_unused(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir()))


def remove_if_unused(folder: Path) -> None:
    """For a run that was refused before it began."""
    if {path.name for path in folder.iterdir()} <= {_LOCK}:
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()


def save_config(folder: Path, text: str) -> None:
    """The settings from before a resume that changed some stay as config-1.yaml, and so on."""
    path = folder / CONFIG
    if path.exists() and (earlier := path.read_bytes()) != text.encode():
        replace_file(folder / f"config-{len(list(folder.glob('config-*.yaml'))) + 1}.yaml", earlier)
    replace_file(path, text.encode())
