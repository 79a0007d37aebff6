"""find[word] in a program: whether the thing is there, where, how many of it, and how large."""

from math import gcd, log
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import gelu, logsigmoid

from vqa_enrich.nmn.batch import times_own_image
from vqa_enrich.nmn.modules.things import CHANNELS, cell_centres
from vqa_enrich.text.vocabulary import UNKNOWN
from vqa_enrich.vision.text_space import TextSpace

_WORD_WIDTH, _PROBES, _HIDDEN = 64, 8, 24
_WORD_PACE = 4  # a word's own vector meets few examples, so each has to move it further
_FIRST_SHARPNESS = 1.5  # logits for each standard deviation by which a cell matches better than the others
_PRIOR_LOGIT = -2  # most cells hold something else, and most things are absent
_THINGS_A_PHOTO = 12  # how many would fill it, until training says otherwise


class Scene(NamedTuple):
    """A batch's photos, as `Detector` reads them. Each has a row for the whole photo, then one for each cell."""

    in_text_space: Tensor  # [images, channels, rows]
    in_context: Tensor  # [images, width, rows]


class Sought(NamedTuple):
    """Words to look for, each in one photo."""

    image: Tensor  # [words], in rising order
    ids: Tensor  # [words]: among the leaves
    vectors: Tensor  # [words, channels]: in the text tower's space


class Detections(NamedTuple):
    """A row for each word that was looked for in a photo."""

    things: Tensor  # [words, 5, cells]
    presence: Tensor  # logits [words]
    where: Tensor  # logits [words, cells]
    matches: Tensor  # [words, 3]: the pretrained encoder's own, with the photo, its best cell and its mean cell


class Finds(NamedTuple):
    """A row for each `find` of the batch."""

    question: Tensor
    leaf: Tensor  # its word's position among the question's leaves
    is_definite: Tensor  # whether the question takes the thing to be there
    is_taught: Tensor  # by boxes: 0 or 1
    sought: Sought
    detections: Detections


class Detector(nn.Module):
    """A small detector of any word. It starts from the encoder's own match of the word with each cell.

    A word's learnt vector adds probes of the cells. The layers after those are shared by all words, so what boxes
    teach about the extent and number of dogs holds for a word that training never had.
    """

    heights: Tensor

    def __init__(self, words: int, grid: int, channels: int, width: int) -> None:
        super().__init__()
        self.grid = grid
        self.project = nn.Linear(channels, width)
        self.positions = nn.Parameter(0.02 * torch.randn(1 + grid**2, width))
        self.context = nn.TransformerEncoderLayer(
            width, gcd(width, 4), 2 * width, 0, "gelu", batch_first=True, norm_first=True
        )
        self.own_vectors = nn.Embedding(words, _WORD_WIDTH)
        self.probes, self.adjust = nn.Linear(_WORD_WIDTH, _PROBES * width), nn.Linear(_WORD_WIDTH, 3, bias=False)
        self.neighbours = nn.Sequential(
            nn.Conv2d(_PROBES + 3, _HIDDEN, 3, padding=1), nn.GELU(), nn.Conv2d(_HIDDEN, _HIDDEN, 3, padding=1)
        )
        self.maps = nn.Linear(_HIDDEN, CHANNELS)
        self.presence = nn.Sequential(nn.Linear(2 * _HIDDEN + _PROBES + 3, 64), nn.GELU(), nn.Linear(64, 1))
        for weight in (self.own_vectors.weight, *self.maps.parameters(), *self.presence[-1].parameters()):
            nn.init.zeros_(weight)
        self.register_buffer("heights", cell_centres(grid)[1], persistent=False)

    def read(self, features: Tensor, space: TextSpace) -> Scene:
        """Takes standardised features [images, 1 + cells, channels]."""
        with sdpa_kernel(SDPBackend.MATH):  # on so few rows, a CPU's fused kernel is far slower to train
            in_context = self.context(self.project(features) + self.positions).float()
        in_text_space = torch.cat([space.from_pooled(features[:, :1]), space.from_cells(features[:, 1:])], 1)
        return Scene(in_text_space.mT, in_context.mT / in_context.shape[2] ** 0.5)

    def own(self, ids: Tensor) -> Tensor:
        """What training has learnt of each word: [words, 64], and zeros for an unknown one."""
        return _WORD_PACE * self.own_vectors(ids) * (ids != UNKNOWN).unsqueeze(1)

    def forward(self, scene: Scene, sought: Sought) -> Detections:
        if not sought.ids.is_cpu:
            return self._detect(scene, *sought)
        # A photo's questions share words. A GPU repeats the work sooner than it could tell the host which.
        image, ids, _ = sought
        places = torch.arange(len(ids))
        words = ids.where(ids != UNKNOWN, self.own_vectors.num_embeddings + places)
        distinct, row = (image * (words.max() + 1) + words).unique(return_inverse=True)
        chosen = torch.empty_like(distinct).scatter_reduce_(0, row, places, "amin", include_self=False)
        found = self._detect(scene, *(part[chosen] for part in sought))
        return Detections(*(part.index_select(0, row) for part in found))

    def _detect(self, scene: Scene, image: Tensor, ids: Tensor, vectors: Tensor) -> Detections:
        own = self.own(ids)
        matched = times_own_image(vectors.unsqueeze(1), scene.in_text_space, image)
        probed = times_own_image(self.probes(own).unflatten(1, (_PROBES, -1)), scene.in_context, image)
        photo, cells = matched[:, :, :1], matched[:, :, 1:]
        mean = cells.mean(2, keepdim=True)
        contrast = (cells - mean) / (cells.std(2, correction=0, keepdim=True) + 1e-3)
        matches = torch.cat([photo, cells.amax(2, keepdim=True), mean], 2).squeeze(1)

        planes = torch.cat([probed[:, :, 1:], contrast, cells, photo.expand_as(cells)], 1)
        hidden = gelu(self.neighbours(planes.unflatten(2, (self.grid, self.grid)))).flatten(2)
        where, density, width, height, nearness = self.maps(hidden.mT).unbind(2)
        sharpness, spread, likelihood = self.adjust(own).unsqueeze(2).unbind(1)
        where = where + probed[:, 0, 1:] + (_FIRST_SHARPNESS + sharpness) * contrast.squeeze(1) + spread + _PRIOR_LOGIT

        summary = torch.cat([hidden.amax(2), hidden.mean(2), probed[:, :, 0], matches], 1)
        presence = (
            (self.presence(summary) + likelihood).squeeze(1)
            + probed[:, 1].amax(1)
            + matches[:, :2].mean(1)
            + _PRIOR_LOGIT
        )

        covered, present = logsigmoid(where), logsigmoid(presence).unsqueeze(1)
        there = present + covered - covered.amax(1, keepdim=True)
        side = (covered.logsumexp(1, keepdim=True).detach() - log(self.grid**2)) / 2
        density = density + there + log(_THINGS_A_PHOTO / self.grid**2)
        # What is lower in a photo is nearer, as a rule.
        things = torch.stack([there, density, width + side, height + side, nearness + self.heights], 1)
        return Detections(things, presence, where, matches)
