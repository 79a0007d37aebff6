"""All the text sources of one model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Self

import msgspec
import torch

from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.cache import Cache
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.plugins import Plugin, code_digest
from vqa_enrich.sources.base import Asked, TextSource
from vqa_enrich.sources.captioner import FrozenCaptioner
from vqa_enrich.sources.pretrained_captioner import PretrainedCaptioner, is_pretrained


@dataclass(frozen=True)
class TextSources:
    """One source of captions, and then those that the network's settings name.

    Args:
        captions: A captioner, or files of captions.
        temperature: That of a captioner's training captions.
        mutes_captions: Whether the network gets empty captions, since the real ones would leak.
    """

    captions: TextSource | None = None
    temperature: float = 0.8
    mutes_captions: bool = False
    _plugins: dict[bytes, TextSource] = field(default_factory=dict, repr=False)  # built once, by their settings

    @property
    def captioner(self) -> FrozenCaptioner | PretrainedCaptioner | None:
        return self.captions if isinstance(self.captions, FrozenCaptioner | PretrainedCaptioner) else None

    def with_captioner(self, captioner: Checkpoint | str | PathLike[str]) -> Self:
        """Ours, or a transformers model's hub id or folder."""
        if not isinstance(captioner, Checkpoint) and is_pretrained(captioner):
            return replace(self, captions=PretrainedCaptioner(str(captioner)))
        checkpoint = captioner if isinstance(captioner, Checkpoint) else Checkpoint.read(captioner, "captioner")
        return replace(self, captions=FrozenCaptioner(checkpoint, torch.device("cpu"), self.temperature))

    def restored(self, checkpoint: Checkpoint) -> Self:
        """With the captioner that a VQA checkpoint holds or names, unless captions have a source already."""
        if self.captions:
            return self
        if named := checkpoint.manifest.pretrained_captioner:
            return replace(self, captions=PretrainedCaptioner(**named))
        return self.with_captioner(held) if (held := checkpoint.captioner()) else self

    def require_captions(self, settings: NMNSettings) -> None:
        if settings.use_caption and not self.captions:
            raise UserError("The model reads captions. Set --model.captioner, or --model.captions to a file of them.")

    def in_use(self, settings: NMNSettings, device: torch.device) -> list[TextSource]:
        first = [self.captions] if self.captions and settings.use_caption and not self.mutes_captions else []
        sources = [*first, *map(self._built, settings.sources)]
        for source in sources:
            if source.device != device:
                source.to(device)
                source.device = device
        return sources

    def texts(
        self, settings: NMNSettings, device: torch.device, asked: Asked, cache: Cache, captions: Sequence[str | None]
    ) -> list[str]:
        """What all sources write for each question. Any `captions` stand in for those of the captions' source."""
        sources = [source for source in self.in_use(settings, device) if not (captions and source is self.captions)]
        columns = [captions or [""] * len(asked.questions), *(source.texts(asked, cache) for source in sources)]
        return [" ".join(filter(None, texts)) for texts in zip(*columns, strict=True)]

    def _built(self, plugin: Plugin) -> TextSource:
        identity = msgspec.to_builtins(plugin.pinned(TextSource))
        if (key := msgspec.json.encode(identity)) not in self._plugins:
            source = self._plugins[key] = plugin.build(TextSource)
            source.identity = identity | {"code": code_digest(type(source))}
        return self._plugins[key]
