"""Photos -> what a model needs of each. A bad photo stops no other, and a recent one isn't encoded again."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vqa_enrich.digests import digest, file_digest
from vqa_enrich.inputs.cache import Cache
from vqa_enrich.inputs.photos import ImageReader, ImageTensors, Photos, Positions
from vqa_enrich.streams import in_batches, in_threads
from vqa_enrich.vision.encoder import FrozenEncoder, images_at_once
from vqa_enrich.vision.images import BadPhoto, ImageSource, PixelReader

_REMEMBERED = 256  # photos, at 77 kB each with the default encoder
_CAPTIONED_AT_ONCE = 32
_ANY_READER = PixelReader(8, Image.Resampling.NEAREST)  # a model that doesn't look still names a damaged photo


class View(NamedTuple):
    digest: str
    tensors: dict[ImageReader, Tensor]  # features [rows, channels], or pixels
    caption: str | None = None


class Views(NamedTuple):
    """Viewed photos, as the `Photos` that a preprocessor takes."""

    views: Sequence[View]

    @property
    def digests(self) -> list[str]:
        return [view.digest for view in self.views]

    def subset(self, positions: Positions) -> "Views":
        return Views([self.views[position] for position in positions])

    def tensors(self, reader: ImageReader, cache: Cache) -> ImageTensors:
        return _Rows([view.tensors[reader] for view in self.views])


class _Rows(NamedTuple):
    rows: list[Tensor]

    def read(self, positions: Positions) -> Tensor:
        return torch.stack([self.rows[position] for position in positions])


@dataclass
class _Unseen:
    digest: str
    pixels: dict[PixelReader, np.ndarray]
    view: View | None = None  # set by whichever thread's turn it joins


class Viewer:
    """Reads photos in threads, and encodes and captions them in batches."""

    def __init__(
        self,
        readers: Sequence[ImageReader],
        caption: Callable[[Photos], list[str]] | None,
        device: torch.device,
        lock: threading.RLock,
    ) -> None:
        """The lock keeps threads from running the models at once."""
        self._readers, self._caption, self._lock = readers, caption, lock
        encoded = (reader.batch_size for reader in readers if isinstance(reader, FrozenEncoder))
        self._at_once = max(_CAPTIONED_AT_ONCE, images_at_once(device), *encoded)
        self._recent: OrderedDict[str, View] = OrderedDict()
        self._waiting: deque[_Unseen] = deque()

    def view(self, images: Iterable[ImageSource]) -> Iterator[View | BadPhoto]:
        read = partial(self._read, self._pixel_readers)
        for batch in in_batches(in_threads(read, images, self._at_once), self._at_once):
            if unseen := [photo for photo in batch if isinstance(photo, _Unseen)]:
                self._take_turn(unseen)
            yield from (cast(View, photo.view) if isinstance(photo, _Unseen) else photo for photo in batch)

    @cached_property
    def _pixel_readers(self) -> set[PixelReader]:
        with self._lock:  # this loads the encoders
            return set(map(_pixel_reader, self._readers)) or {_ANY_READER}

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
            views = {view.digest: view for view in self._views(list({p.digest: p for p in photos}.values()))}
            for photo in photos:
                photo.view = views[photo.digest]
            self._recent.update(views)
            while len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)

    def _views(self, photos: list[_Unseen]) -> list[View]:
        tensors = {reader: _tensors_of(reader, photos) for reader in self._readers}
        views = [
            View(photo.digest, {reader: rows[row].clone() for reader, rows in tensors.items()})
            for row, photo in enumerate(photos)
        ]
        if not self._caption:
            return views
        return [view._replace(caption=text) for view, text in zip(views, self._caption(Views(views)), strict=True)]


def _pixel_reader(reader: ImageReader) -> PixelReader:
    return reader.reader if isinstance(reader, FrozenEncoder) else reader


def _tensors_of(reader: ImageReader, photos: Iterable[_Unseen]) -> Tensor:
    pixels = torch.from_numpy(np.stack([photo.pixels[_pixel_reader(reader)] for photo in photos]))
    return pixels if isinstance(reader, PixelReader) else reader.features(pixels)
