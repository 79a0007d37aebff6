"""What a GPU would run. A meta tensor has no values, so any step that would have the host wait for one fails."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from tests.vqa_enrich.test_nmn import DEFAULT_VARIANTS, PAPER_VARIANTS, batch, network
from vqa_enrich.captioning.captioner import Captioner, CaptionerSettings
from vqa_enrich.captioning.decoder import DecoderSettings
from vqa_enrich.hardware import best_device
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


@pytest.mark.parametrize(
    ("works", "capability", "cause"), [(False, (9, 0), "its driver"), (True, (7, 0), "no code for a Tesla V100")]
)
def test_a_gpu_that_torch_cannot_use_gets_one_message(fit, monkeypatch, works, capability, cause):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    said = {"device_count": 1, "is_available": works, "get_device_capability": capability}
    for name, value in (said | {"get_device_name": "Tesla V100", "get_arch_list": ["sm_75", "sm_100"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    error = fit("coco", "--trainer.accelerator=auto").error()
    assert cause in error and "--trainer.accelerator=cpu" in error and best_device().type == "cpu"
