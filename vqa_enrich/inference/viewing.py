"""Photos -> what a model needs of each. A bad photo stops no other, and a recent one isn't encoded again."""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vqa_enrich.captioning.frozen import FrozenCaptioner
from vqa_enrich.digests import digest, file_digest
from vqa_enrich.nmn.inputs import no_features
from vqa_enrich.streams import in_batches, in_threads
from vqa_enrich.vision.encoder import FrozenEncoder, TunedEncoder, images_at_once
from vqa_enrich.vision.images import BadPhoto, ImageSource, PixelReader

_REMEMBERED = 256  # photos, at 77 kB each with the default encoder
_CAPTIONED_AT_ONCE = 32
_ANY_READER = PixelReader(8, Image.Resampling.NEAREST)  # a model that doesn't look still names a damaged photo


class View(NamedTuple):
    features: Tensor  # [rows, channels]
    caption: str | None


@dataclass
class _Unseen:
    key: str
    pixels: dict[PixelReader, np.ndarray]
    view: View | None = None  # set by whichever thread's turn it joins


class Viewer:
    def __init__(self, encoder: FrozenEncoder | None, captioner: FrozenCaptioner | None, lock: threading.RLock) -> None:
        """The lock keeps threads from running the models at once."""
        self._encoder, self._captioner, self._lock = encoder, captioner, lock
        self._recent: OrderedDict[str, View] = OrderedDict()
        self._waiting: deque[_Unseen] = deque()
        self._captioners_encoder = (captioner.encoder or captioner.network.encoder) if captioner else None
        self._encoders = list(dict.fromkeys(filter(None, (encoder, self._captioners_encoder))))

    def view(self, images: Iterable[ImageSource]) -> Iterator[View | BadPhoto]:
        at_once = max(_CAPTIONED_AT_ONCE, images_at_once(self._captioner.device) if self._captioner else 0)
        for batch in in_batches(in_threads(partial(self._read, self._readers), images, at_once), at_once):
            if unseen := [photo for photo in batch if isinstance(photo, _Unseen)]:
                self._take_turn(unseen)
            yield from (cast(View, photo.view) if isinstance(photo, _Unseen) else photo for photo in batch)

    @cached_property
    def _readers(self) -> set[PixelReader]:
        with self._lock:  # this loads the encoders
            return {encoder.reader for encoder in self._encoders} or {_ANY_READER}

    def _read(self, readers: set[PixelReader], image: ImageSource) -> _Unseen | View | BadPhoto:
        key = ""
        if not isinstance(image, Image.Image):
            with suppress(OSError, ValueError):  # the reader words these
                key = file_digest(Path(image))
            if view := self._recent.get(key):
                return view
        try:
            pixels = {reader: reader.read(image) for reader in readers}
        except BadPhoto as fault:
            return fault
        key = key or digest(values.tobytes() for values in pixels.values())
        return self._recent.get(key) or _Unseen(key, pixels)

    def _take_turn(self, ours: list[_Unseen]) -> None:
        """A batch is quicker, so a thread also views the photos of those that wait behind it."""
        self._waiting.extend(ours)
        with self._lock:
            if all(photo.view for photo in ours):
                return
            waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
            photos = [photo for photo in (*ours, *waiting) if not photo.view]  # a turn that failed dropped ours
            views = self._views({photo.key: photo for photo in photos})
            for photo in photos:
                photo.view = views[photo.key]

    def _views(self, photos: dict[str, _Unseen]) -> dict[str, View]:
        seen = {encoder: _input_from(encoder, photos.values()) for encoder in self._encoders}
        features = seen[self._encoder] if self._encoder else no_features(len(photos))
        captions: Iterable[str | None] = [None] * len(photos)
        if self._captioner and self._captioners_encoder:
            captions = self._captioner.caption(seen[self._captioners_encoder])
        views = {key: View(row.clone(), text) for key, row, text in zip(photos, features, captions, strict=True)}
        self._recent.update(views)
        while len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        return views


def _input_from(encoder: FrozenEncoder | TunedEncoder, photos: Iterable[_Unseen]) -> Tensor:
    """A frozen encoder's features, or the pixels for a captioner's own."""
    pixels = torch.from_numpy(np.stack([photo.pixels[encoder.reader] for photo in photos]))
    if isinstance(encoder, TunedEncoder):
        return pixels
    return torch.cat([encoder.features(batch) for batch in pixels.split(images_at_once(encoder.device))])
