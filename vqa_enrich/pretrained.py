"""Naming a pretrained model so exactly that the name can stand in for its weights."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, is_offline_mode, try_to_load_from_cache

from vqa_enrich.digests import digest, file_digest, stamp_of
from vqa_enrich.errors import UserError, first_line

_MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".bin", ".pth"}


@dataclass(frozen=True)
class PretrainedModel:
    name: str  # a hub id, or a folder's absolute path
    revision: str  # the hub's commit, or a digest of the folder
    config_file: Path
    is_local: bool

    @property
    def title(self) -> str:
        """For people, with no path of this machine."""
        return Path(self.name).name if self.is_local else self.name

    def load(self, kind: Any, **options: Any) -> Any:
        """By a transformers class's `from_pretrained`. What has been loaded once needs no host again."""
        # Only a note can tell: with files missing, transformers may build an empty tokenizer and not complain.
        note = self.config_file.with_name(f".loaded-{kind.__name__}")
        pin = {"revision": None if self.is_local else self.revision, "local_files_only": note.exists()}
        with fetching(self.name):
            loaded = kind.from_pretrained(self.name, trust_remote_code=False, **pin, **options)
        if not (self.is_local or is_offline_mode()):
            with suppress(OSError):  # a cache may be read-only
                note.touch()
        return loaded

    def file(self, name: str) -> Path:
        """Fetched if need be."""
        path = self.config_file.with_name(name)
        if self.is_local or path.exists():
            return path
        with fetching(self.name):
            return Path(hf_hub_download(self.name, name, revision=self.revision))


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Words a cut connection, which comes as an error of the hub's HTTP library, or wrapped in another."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not type(cause).__module__.startswith("httpx"):
            cause = cause.__cause__
        if not cause or type(cause).__name__ == "HTTPStatusError":  # a file that the hub lacks is the caller's to word
            raise
        raise UserError(
            f"Fetching {name} failed ({first_line(cause)}). Check the connection, and try again."
        ) from error


def find_pretrained(name: str, revision: str | None) -> PretrainedModel:
    """Pin a hub id or a folder to a revision. Needs no network once the model has been fetched."""
    folder = Path(name).expanduser()
    if folder.is_absolute() or folder.is_dir():
        return _in_folder(folder.resolve(), revision)
    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
        with fetching(name):
            config = Path(
                cached if isinstance(cached, str) else hf_hub_download(name, "config.json", revision=revision)
            )
    except (OSError, ValueError) as error:
        raise UserError(
            f"The pretrained model '{name}' is no folder here, and the Hugging Face hub did not give it "
            f"({first_line(error)}). Check the name, such as timm/vgg16.tv_in1k, and the connection."
        ) from error
    return PretrainedModel(name, config.parent.name, config, is_local=False)


def _in_folder(folder: Path, revision: str | None) -> PretrainedModel:
    config = folder / "config.json"
    if not config.is_file():
        raise UserError(f"There is no {config}. Put the pretrained model's files in that folder.")
    files = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_FILE_SUFFIXES)
    found = digest(_digest_once(path, stamp_of(path)).encode() for path in files)
    if revision not in (None, found):
        raise UserError(
            f"The pretrained model in {folder} has changed: its digest is {found}, not {revision}. "
            "Restore the files that were there in training."
        )
    return PretrainedModel(str(folder), found, config, is_local=True)


@cache
def _digest_once(path: Path, stamp: str) -> str:
    """Several parts of a model ask for one folder, which may hold gigabytes."""
    return file_digest(path)


def load_text_model(source: PretrainedModel, model_class: Any, dtype: Any) -> Any:
    """A transformers model in eval mode. A cold cache must not change what a seed trains."""
    import torch

    with quiet_transformers(), torch.random.fork_rng(devices=[]):
        return source.load(model_class, dtype=dtype).eval()


def load_tokenizer(source: PretrainedModel) -> Any:
    from transformers import AutoTokenizer

    with quiet_transformers():
        return source.load(AutoTokenizer)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hides its progress bars, and its report on the weights that we leave out on purpose, such as the other tower."""
    from transformers import logging

    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(_without_bar)
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _without_bar(make_bar: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return make_bar(*args, **options | {"disable": True})
