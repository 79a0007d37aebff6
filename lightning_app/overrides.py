"""Which network settings may differ from those that a checkpoint was trained with."""

import logging
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, TypeVar

from vqa_enrich.captioning.captioner import CaptionerSettings
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.knowledge.index import KnowledgeSettings
from vqa_enrich.nmn.settings import NMNSettings

log = logging.getLogger(__name__)

Settings = TypeVar("Settings", CaptionerSettings, NMNSettings)

# An encoder is known by its revision and an index by its fingerprint, so their folders may move.
_FREE = re.compile(
    r"search\..*|.*dropout|encoder\.(precision|name)|sentence\.name|knowledge\.index|decoder\.pretrained"
)


def settings_for_checkpoint(given: Settings, checkpoint: Checkpoint) -> Settings:
    """`given`, if the checkpoint's weights mean the same under them."""
    stored = checkpoint.settings()
    given = _with_stored_revision(given, stored, "encoder")
    if isinstance(stored, NMNSettings):
        given = _with_stored_index(_with_stored_revision(given, stored, "sentence"), stored.knowledge)
    given = given.pinned()
    for (name, value), (_, trained) in zip(_flat(asdict(given)), _flat(asdict(stored)), strict=True):
        if value == trained:
            continue
        if not _FREE.fullmatch(name):
            raise UserError(
                f"{checkpoint.source} was trained with network.{name}={trained}, and can't run with {value}. "
                "Leave that setting out, and the checkpoint's own is used."
            )
        log.info("Using network.%s=%s instead of the checkpoint's %s", name, value, trained)
    return given


def _with_stored_revision(given: Any, stored: Any, part: str) -> Any:
    ours, theirs = getattr(given, part), getattr(stored, part)
    if ours.revision is None and ours.name == theirs.name:
        return replace(given, **{part: replace(ours, revision=theirs.revision)})
    return given


def _with_stored_index(given: Any, stored: KnowledgeSettings) -> Any:
    knowledge = replace(given.knowledge, index=given.knowledge.index or stored.index, fingerprint=stored.fingerprint)
    return replace(given, knowledge=knowledge)


def _flat(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
