"""What a GPU would run. A meta tensor has no values, so any step that would have the host wait for one fails."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from tests.vqa_enrich.test_nmn import DEFAULT_VARIANTS, PAPER_VARIANTS, batch, network
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.vision.settings import EncoderSettings


class Elsewhere(torch.Tensor):
    is_cpu = False


@pytest.mark.parametrize("kind", ["transformer", "lstm", "bert"])
def test_a_captioners_step_reads_no_value(kind):
    settings = CaptionerSettings(EncoderSettings(grid=2), DecoderSettings(kind, width=16, heads=2))
    captioner = Captioner(settings, {"words": ["a", "b"]}, channels=8).to("meta")
    features, captions = torch.empty(3, 5, 8, device="meta"), torch.empty(3, 5, 20, dtype=torch.long, device="meta")
    logits, targets = captioner(captioner.encode_images(features), captions, words=100)
    cross_entropy(logits, targets).backward()
    assert len(logits) == 100 and all(weight.grad is not None for weight in captioner.parameters())
    with pytest.raises(RuntimeError, match="meta"):
        captioner(features, captions)


@pytest.mark.parametrize("options", PAPER_VARIANTS + DEFAULT_VARIANTS)
def test_a_module_networks_step_reads_no_value_and_gives_the_cpus_logits(options):
    nmn = network(**options)
    inputs = batch(torch.randn(3, 10, 8))
    elsewhere = nmn(inputs.map(lambda part: part.as_subclass(Elsewhere)))
    torch.testing.assert_close(elsewhere.as_subclass(torch.Tensor), nmn(inputs))

    nmn.to("meta").train()(inputs.map(lambda part: part.to("meta"))).sum().backward()
    assert all(weight.grad is not None for weight in nmn.parameters())
