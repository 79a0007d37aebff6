"""Exports and pretrained models that are named by their id, on a hub of our own."""

import hashlib
import json
from urllib.parse import unquote, urlsplit

import pytest
import torch
from huggingface_hub import constants
from transformers import AutoModel

import vqa_enrich
from tests.servers import QuietHandler, on_loopback
from vqa_enrich.pretrained import find_pretrained, load_text_model, load_tokenizer
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.settings import EncoderSettings

COMMIT = "c0" * 20
QUESTION = "What color is the circle?"


class Hub(QuietHandler):
    def do_HEAD(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        self.server.requests.append(path)
        if "additional_chat_templates" in path:
            content = b"[]"
        elif path.startswith("/api/models/lab/shapes/tree/"):
            listed = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in files.items()
            ]
            content = json.dumps(listed).encode()
        elif path.startswith("/api/models/lab/shapes"):
            content = json.dumps(
                {"id": "lab/shapes", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
            ).encode()
        elif not path.startswith("/lab/shapes/resolve/") or (content := files.get(path.split("/", 5)[5])) is None:
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound" if "lab/shapes" in path else "RepoNotFound")
            return self.end_headers()
        self.send_response(200)
        for header in {
            "X-Repo-Commit": COMMIT,
            "ETag": hashlib.sha1(content).hexdigest(),
            "Content-Length": len(content),
        }.items():
            self.send_header(*header)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write((self.do_HEAD() or b"")[: self.server.cut_after if ".safetensors" in self.path else None])


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with on_loopback(Hub) as server:
        server.cut_after, server.requests, address = None, [], server.url
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.chdir(tmp_path)
        yield server


def test_an_export_is_asked_and_trained_on_from_its_hub_id(cli, hub, vqa, own, photos, tmp_path):
    cli("export", vqa, tmp_path / "export").ok()
    hub.files = files_of(tmp_path / "export")
    assert "no checkpoint file" in cli("ask", "runs/vq", photos[0], QUESTION).error() and not hub.requests
    assert "no file or folder lab/absent" in cli("ask", "lab/absent", photos[0], QUESTION).error()
    expected = vqa_enrich.load(vqa).ask(photos[0], QUESTION)
    assert vqa_enrich.load("lab/shapes").ask(photos[0], QUESTION) == expected

    hub.requests.clear()
    assert cli("ask", f"lab/shapes@{COMMIT}", photos[0], QUESTION).ok().out.strip() == expected.answer
    options = ["--dataset", own / "questions.csv", "--data.val_share=0.3", "--trainer.max_epochs=1"]
    run = cli("fit", "--start_from=lab/shapes", *options, "--trainer.accelerator=cpu")
    assert "at the start" in run.ok().err and not hub.requests
    assert (
        vqa_enrich.load(run.run_folder() / "checkpoints/best.ckpt").ask(photos[0], QUESTION).caption == expected.caption
    )


def test_a_cut_download_gets_a_message_and_a_whole_one_needs_no_host_again(hub, bert, monkeypatch):
    def load():
        source = find_pretrained("lab/shapes", None)
        return load_tokenizer(source).tokenize("circle"), load_text_model(
            source, AutoModel, "float32"
        ).config.hidden_size

    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.files, hub.cut_after = files_of(bert), 0
    with pytest.raises(vqa_enrich.UserError, match="Fetching lab/shapes failed"):
        load()
    hub.cut_after = None
    assert load() == (["circle"], 32)
    hub.requests.clear()
    assert load() == (["circle"], 32) and not hub.requests


def test_a_timm_model_needs_no_host_again(hub, cnn, photos):
    def features():
        return next(FrozenEncoder(EncoderSettings("lab/shapes", grid=2), torch.device("cpu")).encode(photos[:1]))

    hub.files = files_of(cnn)
    first = features()
    hub.requests.clear()
    assert torch.equal(features(), first) and not hub.requests


def test_a_naflex_encoder_is_refused(fit, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "siglip2"}')
    assert "NaFlex" in fit("coco", f"--model.network.encoder.name={tmp_path}").error()
