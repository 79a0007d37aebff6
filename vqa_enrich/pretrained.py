"""Naming a pretrained model so exactly that the name can stand in for its weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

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

    @property
    def transformers_options(self) -> dict[str, object]:
        return {"trust_remote_code": False, "revision": None if self.is_local else self.revision}

    def file(self, name: str) -> Path:
        """Fetched if need be."""
        path = self.config_file.with_name(name)
        return (
            path if self.is_local or path.exists() else Path(hf_hub_download(self.name, name, revision=self.revision))
        )


def find_pretrained(name: str, revision: str | None) -> PretrainedModel:
    """Pin a hub id or a folder to a revision. Needs no network once the model has been fetched."""
    folder = Path(name).expanduser()
    if folder.is_absolute() or folder.is_dir():
        return _in_folder(folder.resolve(), revision)
    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
        config = Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json", revision=revision))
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
        return model_class.from_pretrained(source.name, dtype=dtype, **source.transformers_options).eval()


def load_tokenizer(source: PretrainedModel) -> Any:
    from transformers import AutoTokenizer

    with quiet_transformers():
        return AutoTokenizer.from_pretrained(source.name, **source.transformers_options)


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
