"""An export that is shared by its hub id, on a hub of our own."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

import vqa_enrich

COMMIT = "c0" * 20
QUESTION = "What color is the circle?"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        self.server.requests.append(path)
        if path.startswith("/api/models/lab/shapes/tree/"):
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
            return self.send_error(404)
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
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(cli, vqa, tmp_path, monkeypatch):
    cli("export", vqa, folder := tmp_path / "export").ok()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        server.requests, address = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_an_export_is_asked_and_trained_on_from_its_hub_id(cli, hub, vqa, own, photos):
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
