"""Why an answer was given: the modules' maps over the photo, and the caption's weights."""

from dataclasses import dataclass
from math import isqrt
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from vqa_enrich.inference.answering import Answer, Answered, Query
from vqa_enrich.inference.narration import narrate
from vqa_enrich.nmn.parts.base import Trace
from vqa_enrich.nmn.ranking import Alternative
from vqa_enrich.pages import render
from vqa_enrich.programs.layouts import Layout
from vqa_enrich.text.tokens import Tokenizer, join_tokens, tokenize
from vqa_enrich.vision.images import read_preview

_PREVIEW_SIDE = 560
_COLOUR = (225, 20, 20)
_STRONGEST = 0.75  # the colour's opacity
_PLACES = [["top left", "top", "top right"], ["left", "centre", "right"], ["bottom left", "bottom", "bottom right"]]


class ModuleMap(NamedTuple):
    """One step: what its module did, and where in the photo it looked."""

    module: str  # such as find[bus]
    attention: np.ndarray  # [rows, columns], whose sum is 1
    words: str = ""  # such as "Looking for the bus"
    strength: float | None = None  # how surely a program's step found something, or reached its result

    @property
    def place(self) -> str:
        """The map in words, for those who can't see it."""
        side = len(self.attention)
        thirds = np.kron(self.attention, np.full((3, 3), 1 / 9)).reshape(3, side, 3, side).sum((1, 3))
        row, column = np.unravel_index(thirds.argmax(), thirds.shape)
        return f"most at the {_PLACES[row][column]}" if thirds.max() > 1.5 / 9 else "spread over the photo"

    def over(self, photo: Image.Image) -> Image.Image:
        """Red on a pale grey copy, so that the photo's own light and colours can't pass for attention."""
        opacity = _STRONGEST * (1 if self.strength is None else 0.2 + 0.8 * self.strength)
        mask = Image.fromarray((255 * opacity * (self.attention / self.attention.max()) ** 0.7).astype(np.uint8))
        pale = photo.convert("L").point(lambda grey: 70 + 0.72 * grey).convert("RGB")
        pale.paste(_COLOUR, mask=mask.resize(photo.size, Image.Resampling.BICUBIC))  # the encoder saw it squashed
        return pale


def module_maps(layout: Layout, trace: Trace, question: int, own: Alternative) -> list[ModuleMap]:
    """The steps by which the network reached its own answer to one of a batch's questions."""
    return [
        ModuleMap(module, cells.softmax(0).view(isqrt(len(cells)), -1).cpu().numpy(), words, strength)
        for module, words, cells, strength in (narrate(layout, trace, question, *own) if trace.maps else ())
    ]


class WeightedWord(NamedTuple):
    word: str
    weight: float


class SecondOpinion(NamedTuple):
    """What the network and the replier each said."""

    own: Alternative
    replier: str
    reply: str
    probability: float  # by the replier's own measure


@dataclass(frozen=True)
class Explanation:
    """An answer, with what the network attended to in the photo and in the caption."""

    name: str | None  # the photo's file, without its folder
    photo: Image.Image
    question: str
    answer: Answer
    maps: list[ModuleMap]  # a program's steps in order, or a flat layout's `find`s and their `and`
    root: str
    caption_words: list[WeightedWord]  # none if the model doesn't attend to its caption
    second_opinion: SecondOpinion | None = None  # if a replier was asked

    @classmethod
    def of(cls, query: Query, answered: Answered, tokenizer: Tokenizer) -> Self:
        (answer,), (layout,), trace, consultation = answered
        own, reply = consultation.own[0][0], consultation.replies.get(0)
        opinion = SecondOpinion(own, consultation.replier, reply.text, reply.probability) if reply else None
        maps = module_maps(layout, trace, 0, own)
        root = layout.program.module if layout.program else layout.root
        weights = [] if trace.caption_weights is None else trace.caption_weights[0].tolist()
        words = [join_tokens([word]) for word in tokenize(answer.caption or "", tokenizer)]
        name = None if isinstance(query.image, Image.Image) else Path(query.image).name
        photo = read_preview(query.image, _PREVIEW_SIDE)
        return cls(name, photo, query.question, answer, maps, root, list(map(WeightedWord, words, weights)), opinion)

    @property
    def telling_words(self) -> list[WeightedWord]:
        """The caption's words that have well over an even share, once each and the heaviest first."""
        heavy = {word: weight for word, weight in self.caption_words if weight > 1.5 / len(self.caption_words)}
        return sorted(map(WeightedWord._make, heavy.items()), key=lambda word: -word.weight)

    def html(self) -> str:
        """A whole page, which needs no other file."""
        return render("explanation_page.html", explanation=self)

    def _repr_html_(self) -> str:
        """The same within another page, such as a notebook."""
        return render("explanation_part.html", explanation=self)
