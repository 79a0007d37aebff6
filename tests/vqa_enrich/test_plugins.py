"""Classes from outside the packages. test_examples.py has a text source, a part and a data set that work."""

import json
import sys

import pytest
import torch

import vqa_enrich
from vqa_enrich.plugins import import_plugins

FAMILY = """
import torch
from PIL import Image
import vqa_enrich
from vqa_enrich.vision.backbones import Backbone
from vqa_enrich.vision.families import EncoderFamily
from vqa_enrich.vision.images import PixelReader

class Tower:
    def encode(self, texts):
        return torch.tensor([[float(name in text) for name in ("red", "green", "blue")] for text in texts]) + 0.1

@vqa_enrich.register
class MeanColour(EncoderFamily):
    def backbone(self, settings, dtype):
        model = torch.nn.Conv2d(3, 3, 1, bias=False, dtype=dtype)
        model.weight.data = torch.eye(3, dtype=dtype)[:, :, None, None]
        read_out = lambda model, pixels: (model(pixels).mean((2, 3)), model(pixels))
        return Backbone(model, read_out, PixelReader(16, Image.Resampling.BOX), [0.5] * 3, [0.5] * 3)

    def text_tower(self, device, dtype):
        return Tower()
"""
ECHO = """
import vqa_enrich
from vqa_enrich.sources.base import TextSource

@vqa_enrich.register
class Echo(TextSource):
    reads_question = True

    def write(self, photos, questions):
        return [{} for question in questions]
"""


def test_an_encoder_with_its_text_tower(cli, fit, photos, tmp_path):
    (tmp_path / "mean_colour.py").write_text(FAMILY)
    (model := tmp_path / "model").mkdir()
    (model / "config.json").write_text("{}")
    options = [f"--model.network.encoder.{setting}" for setting in (f"name={model}", "family=MeanColour")]
    run = fit("vqa1", "--plugin", tmp_path / "mean_colour.py", "--model.network.use_caption=false", *options).ok()
    assert "no text tower" not in run.err and torch.load(tmp_path / "runs/vqa.ckpt")["vqa_enrich"]["channels"] == 3
    asked = cli("ask", tmp_path / "runs/vqa.ckpt", photos[0], "Is it red?", "--choices", "dark blue", "pale green")
    assert asked.ok().out in ("dark blue\n", "pale green\n")


def test_each_question_gets_its_own_text_and_edited_code_writes_it_again(start, fit_args, photos, tmp_path):
    plugin = f"--plugin={tmp_path / 'echo.py'}"
    args = fit_args(
        "vqa1", tmp_path, plugin, "--model.network.use_caption=false", "--model.network.sources=[{name: Echo}]"
    )
    for text, word in (('"old " + question', "old"), ('"new word " + question', "new")):
        (tmp_path / "echo.py").write_text(ECHO.format(text))
        path = start(*args).outcome().run_folder() / "checkpoints/best.ckpt"
        assert {"old", "new"} & set(torch.load(path)["vqa_enrich"]["vocabularies"]["caption_words"]) == {word}
    lines = start("ask", path, photos[0], "Why?", "Where?", "--json", plugin).outcome().ok().out.splitlines()
    assert [json.loads(line)["caption"] for line in lines] == ["new word Why?", "new word Where?"]

    (tmp_path / "echo.py").write_text(ECHO.format("None"))
    assert "Echo.write must give one string" in start(*args).outcome().error()
    wrong = "--model.network.sources=[{name: Echo, options: {loud: true}}]"
    assert "options of Echo" in start(*args, wrong).outcome().error()
    assert "Echo is no Part" in start(*args, "--model.network.parts=[{name: Echo}]").outcome().error()


@pytest.mark.parametrize(
    ("name", "cause"), [("absent.py", "no plugin file"), ("json.py", "another Python module"), ("absent", "Install")]
)
def test_a_plugin_that_cannot_be_imported(tmp_path, monkeypatch, name, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "json.py").touch()
    with pytest.raises(vqa_enrich.UserError, match=cause):
        import_plugins([name])
