"""Which network settings may differ from those that a checkpoint was trained with."""

import logging
import re
from dataclasses import asdict, replace
from typing import Any

from vqa_enrich.captioning.captioner import CaptionerSettings
from vqa_enrich.checkpoints.checkpoint import Checkpoint, flat_settings
from vqa_enrich.errors import UserError
from vqa_enrich.knowledge.index import KnowledgeSettings
from vqa_enrich.nmn.settings import NMNSettings

log = logging.getLogger(__name__)


# An encoder is known by its revision and an index by its fingerprint, so their folders may move.
_FREE = re.compile(
    r"(search|replier)\..*|.*dropout|encoder\.(precision|name)|sentence\.name|knowledge\.index|decoder\.pretrained"
)


def settings_for_checkpoint[Settings: (CaptionerSettings, NMNSettings)](
    given: Settings, checkpoint: Checkpoint
) -> Settings:
    """`given`, if the checkpoint's weights mean the same under them."""
    stored = checkpoint.settings()
    given = _with_stored_revision(given, stored, "encoder")
    if isinstance(stored, NMNSettings):
        given = _with_stored_index(_with_stored_revision(given, stored, "sentence"), stored.knowledge)
        given = _with_stored_options(_with_stored_revision(given, stored, "replier"), stored)
        if given.replier.name != stored.replier.name and given.replier.revision == stored.replier.revision:
            given = replace(given, replier=replace(given.replier, revision=None, title=None))  # the other one's
    given, trained_with = given.pinned(), flat_settings(asdict(stored))
    for name, value in flat_settings(asdict(given)).items():
        if value == (trained := trained_with[name]):
            continue
        if not (_FREE.fullmatch(name) or (name, trained) == ("tuned_layers", 0)):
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


def _with_stored_options(given: Any, stored: NMNSettings) -> Any:
    """A plugin's options that the config leaves out are the checkpoint's."""
    for kind in ("sources", "parts"):
        ours, theirs = getattr(given, kind), getattr(stored, kind)
        if [plugin.name for plugin in ours] == [plugin.name for plugin in theirs]:
            merged = [replace(a, options=b.options | a.options) for a, b in zip(ours, theirs, strict=True)]
            given = replace(given, **{kind: merged})
    return given
