"""An export that someone has put on the Hugging Face hub."""

import re
from os import PathLike
from pathlib import Path

from huggingface_hub import snapshot_download

from vqa_enrich.checkpoints import exported
from vqa_enrich.errors import UserError, first_line
from vqa_enrich.pretrained import fetching, find_pretrained

_ID = re.compile(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?")


def is_hub_id(name: str | PathLike[str]) -> bool:
    """As owner/model or owner/model@revision. A mistyped path, such as runs/vq, is none, and goes to no host."""
    path = Path(name)
    if not _ID.fullmatch(path.as_posix()):
        return False
    return not (path.suffix == ".ckpt" or path.parent.exists() or path.parent.name == "runs")


def config_of(hub_id: str) -> Path:
    name, _, revision = hub_id.partition("@")
    return find_pretrained(name, revision or None).config_file


def fetch_export(hub_id: str) -> Path:
    """Its folder in the hub's cache. As with any pretrained model, a copy on this machine needs no network."""
    try:
        config = config_of(hub_id)
    except UserError as error:
        raise UserError(
            f"There is no file or folder {hub_id}, and the Hugging Face hub did not give it "
            f"({first_line(error.__cause__ or error)}). Check the name and the connection."
        ) from error
    if not exported.is_config(config):
        raise UserError(f"{hub_id} on the Hugging Face hub is no vqa-enrich export. Name one that `export` wrote.")
    try:
        with fetching(hub_id):
            return Path(snapshot_download(hub_id.partition("@")[0], revision=config.parent.name))
    except OSError as error:
        raise UserError(f"Fetching {hub_id} failed ({first_line(error)}). A new try goes on from here.") from error
