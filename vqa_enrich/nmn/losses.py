"""What a module network is trained on: the answers, and for its programs any boxes too."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad, smooth_l1_loss

from vqa_enrich.nmn.batch import Lessons
from vqa_enrich.nmn.modules.count import log_total
from vqa_enrich.nmn.modules.detect import Sought
from vqa_enrich.nmn.modules.relate import PACE
from vqa_enrich.nmn.modules.things import DENSITY, NEARNESS, WIDTH
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.parts.base import Trace
from vqa_enrich.text.vocabulary import UNKNOWN

# Weights, beside that of the answers.
_ALONE, _BOXES, _BENDING, _SATURATION = 0.5, 2, 3e-4, 0.008
_SURE = 4  # a logit
_AS_NEW = 0.3  # the share of lessons whose word is taken for a new one, so that new words gain from them too
_PRESENT = 1.5  # how much more a present thing counts than an absent one


def answer_loss(trace: Trace, targets: Tensor) -> Tensor:
    """The cross-entropy with each question's shares of the answers, [questions, answers]."""
    if not (trace.reading and trace.batch.programs):
        return cross_entropy(trace.logits, targets)
    programs, reading = trace.batch.programs, trace.reading
    logits = torch.cat([trace.logits, reading.new_options], 1)
    together = cross_entropy(logits, pad(targets, (0, logits.shape[1] - targets.shape[1])))
    # Without a loss of their own, the programs would leave to the classifier all that it can learn by heart.
    shares = targets.gather(1, programs.outcomes.clamp(min=0)) * (programs.outcomes >= 0)
    program = -(shares * reading.alone).sum(1).mean()
    return together + _ALONE * program


def module_loss(network: NMN, trace: Trace, lessons: Lessons | None) -> Tensor:
    """All that the modules of a network with programs learn from, beside the answers."""
    assert trace.results and trace.scene
    modules = network.interpreter
    with trace.full_precision():
        # A handful of questions that all say yes must not bend a relation. Many that agree outweigh this.
        bends = (modules.relate.broad, *modules.compare.parameters())
        losses = [_BENDING * (PACE * bend).square().sum() for bend in bends]
        if finds := trace.results.finds:
            losses.append(modules.presupposition.loss(finds, modules.find, trace.scene))
            # A map that is too sure of a cell gets no gradient there, and can never withdraw from it.
            excess = (finds.detections.where.abs() - _SURE).relu().square().mean(1).sum()
            losses.append(_SATURATION * excess / len(trace.logits))
        if lessons:
            losses.append(_BOXES * _box_loss(network, trace, lessons))
        return torch.stack(losses).sum()


def _box_loss(network: NMN, trace: Trace, lessons: Lessons) -> Tensor:
    assert trace.text_space and trace.scene
    executor, (words, boxes, members, is_labelled) = network.parts["executor"], lessons
    image = torch.arange(len(words), device=words.device).repeat_interleave(words.shape[1])
    ids, vectors = words.flatten(), trace.text_space.from_text(executor.leaf_vectors[words.flatten()])
    as_new = torch.rand(len(ids), device=ids.device) < _AS_NEW * (trace.text_space.scale > 0)
    found = executor.interpreter.find(trace.scene, Sought(image, ids.masked_fill(as_new, UNKNOWN), vectors))

    shares = _shares(boxes, network.settings.encoder.grid)
    peaks = shares / shares.amax(2, keepdim=True)  # a small thing is as much there as a large one
    where = (members.unsqueeze(3) * peaks.unsqueeze(1)).amax(2).flatten(0, 1)
    weights = members.float()
    density = (weights @ shares).flatten(0, 1)
    sizes = torch.einsum("iwb,ibc,ibs->iwsc", weights, shares, boxes[:, :, 2:].log()).flatten(0, 1)
    sizes = sizes / density.unsqueeze(1).clamp(min=1e-6)
    count = members.sum(2).flatten()
    is_present, density = (count > 0).float(), density / count.clamp(min=1).unsqueeze(1)

    on_things = where / where.sum(1, keepdim=True).clamp(min=1)
    if_present = (
        8 * binary_cross_entropy_with_logits(found.where, where, reduction="none").mean(1)
        - (density * found.things[:, DENSITY].log_softmax(1)).sum(1) / 2
        + 2 * smooth_l1_loss(log_total(found.things), count.clamp(min=1).log(), reduction="none", beta=0.2)
        + ((found.things[:, WIDTH:NEARNESS] - sizes).abs().mean(1) * on_things).sum(1)
    )
    presence = binary_cross_entropy_with_logits(found.presence, is_present, reduction="none")
    return ((presence + is_present * ((_PRESENT - 1) * presence + if_present)) * is_labelled[image]).mean()


def _shares(boxes: Tensor, grid: int) -> Tensor:
    """[images, boxes, 4] -> the share of each box that lies in each cell, [images, boxes, cells]."""
    edges = torch.linspace(0, 1, grid + 1, device=boxes.device)
    before = ((edges - boxes[:, :, :2, None]) / boxes[:, :, 2:, None]).clamp(0, 1)
    across, down = before.diff(dim=3).unbind(2)
    return (down.unsqueeze(3) * across.unsqueeze(2)).flatten(2) + 1e-9
