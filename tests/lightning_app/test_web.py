"""`serve`, through HTTP and through a real Chromium."""

import http.client
import os
import select
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import vqa_enrich
from tests.processes import Process, impatience

QUESTION = "What color is the circle?"
MARKUP = '<img src=x onerror="document.title=1"> {{7*7}} ${7*7}?'


class Server(NamedTuple):
    address: str
    temporary: Path

    def post(self, route, photo, *questions, **options):
        files = {"image": (photo.name, photo.read_bytes())}
        return requests.post(f"{self.address}/api/{route}", {"question": questions}, files=files, **options)


@pytest.fixture(scope="module")
def server(vqa, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (temporary := folder / "tmp").mkdir()
    process = Process(["serve", vqa, "--port=0"], folder / "log", {"TMPDIR": str(temporary)}, impatience)
    try:
        process.wait_until(lambda: process.printed().endswith("\n"))
        yield Server(process.printed().strip(), temporary)
        assert list(temporary.glob("vqa-enrich-*"))
        process.send(signal.SIGTERM)
        assert "Traceback" not in process.outcome().err and not list(temporary.glob("vqa-enrich-*"))
    finally:
        process.kill()


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    assert path, "CI needs Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


def serious_findings(page):
    findings = Axe().run(page).response["violations"]
    return {f["id"]: [node["html"] for node in f["nodes"]] for f in findings if f["impact"] in ("serious", "critical")}


def test_eight_clients_at_once_each_get_their_own_answer(server, vqa, photos):
    assert server.address.startswith("http://127.0.0.1:")
    asked = [(photo, f"Is there a {color} square?") for photo in photos[:4] for color in ("red", "blue")]
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(lambda pair: server.post("ask", *pair).json(), asked))
    model = vqa_enrich.load(vqa)
    for (photo, question), (reply,) in zip(asked, replies, strict=True):
        answer = model.ask(photo, question)
        assert (reply["image"], reply["question"], reply["confidence"]) == (photo.name, question, answer.confidence)
    assert server.post("caption", photos[0]).json()["caption"] == model.caption(photos[0])
    assert len(server.post("ask", photos[0], QUESTION, "Why?").json()) == 2
    assert "find[circle]" in server.post("explain", photos[0], QUESTION).text


def test_bad_requests_are_refused_with_their_cause(server, photos, tmp_path):
    (damaged := tmp_path / "mine.jpg").write_bytes(b"no photo")
    for reply, status, cause in [
        (server.post("ask", damaged, QUESTION), 400, "Cannot read the image mine.jpg ("),
        (server.post("ask", photos[0], ""), 400, "has no words"),
        (server.post("ask", photos[0], "Why " * 501), 400, "2,000"),
        (server.post("ask", photos[0], *["Why?"] * 101), 400, "100 questions"),
        (server.post("caption", photos[0], headers={"Host": "elsewhere.test"}), 403, "localhost"),
        (server.post("caption", photos[0], headers={"Origin": "http://elsewhere.test"}), 403, "Other sites"),
    ]:
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text

    connection = http.client.HTTPConnection(server.address.removeprefix("http://"), timeout=60)
    connection.request("POST", "/api/ask", headers={"Content-Length": "102000000"})  # and none of it is sent
    reply = connection.getresponse()
    assert (reply.status, b"100 MB" in reply.read()) == (413, True)


@pytest.mark.parametrize("route", ["/api/ask", "/gradio_api/upload"])
@pytest.mark.parametrize("drips", [False, True])
def test_an_upload_that_stalls_or_drips_is_closed(server, photos, route, drips):
    host = server.address.removeprefix("http://")
    head = f"POST {route} HTTP/1.1\r\nHost: {host}\r\nContent-Length: 90000\r\n"
    head += "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    part = '--b\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
    with socket.create_connection(("127.0.0.1", int(host.partition(":")[2])), timeout=60) as client:
        client.sendall((head + part).encode())
        deadline = time.monotonic() + 60
        while drips and not select.select([client], [], [], 0.3)[0]:
            assert time.monotonic() < deadline
            client.sendall(b"x")
        reply = client.makefile("rb").read()  # to the connection's end
    assert reply.startswith(b"HTTP/1.1 408") and b"stalled" in reply
    assert server.post("caption", photos[0]).ok


def test_a_port_in_use_is_named(cli, server, vqa):
    assert "Set another --port" in cli("serve", vqa, "--port", server.address.rpartition(":")[2]).error()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_by_keyboard_alone(server, browser, vqa, photos, tmp_path, scheme):
    page, fetched = browser.new_page(color_scheme=scheme), []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("filechooser", lambda _: None)  # or the first could open before Playwright listens
    page.goto(server.address)
    caption, answer = (page.locator(f"#{name}").get_by_role("status") for name in ("caption", "answer"))
    for control in (page.get_by_label("Your question"), page.locator("#photo"), page.get_by_role("button", name="Ask")):
        expect(control).to_be_visible(timeout=60_000)  # Gradio loads each kind of control by itself
    expect.set_options(timeout=30_000)

    def choose(path):
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Enter")
        chooser.value.set_files(path)

    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Choose a photo")).to_be_focused()
    (tmp_path / "notes.jpg").write_text("no photo")
    choose(tmp_path / "notes.jpg")
    expect(caption).to_contain_text("Cannot read the image notes.jpg")
    Image.open(photos[0]).save(photo := tmp_path / "été <b>.HEIC")
    choose(photo)
    expected = vqa_enrich.load(vqa).ask(photo, QUESTION)
    expect(caption).to_have_text(f"Caption: {expected.caption}.")

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("has no words")
    answer.evaluate("region => region.kept = true")  # only a region that stays is announced
    page.keyboard.type(QUESTION)
    page.keyboard.press("Enter")
    expect(answer).to_contain_text(f"{expected.answer}, with {expected.confidence:.0%} confidence")
    assert answer.evaluate("region => region.kept")
    expect(page.get_by_alt_text("red where the module looked").first).to_be_visible()
    assert serious_findings(page) == {}

    page.get_by_label("Your question").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(answer).to_contain_text(MARKUP)
    assert page.title() == "Ask about a photo"
    assert all(url.startswith((server.address, "data:", "blob:")) for url in fetched), fetched


def test_a_report_and_an_explanation_have_no_serious_finding(cli, browser, vqa_run, vqa, photos, tmp_path):
    cli("ask", vqa, photos[0], QUESTION, "--explain", tmp_path / "why.html").ok()
    page = browser.new_page(bypass_csp=True)  # for axe's own script
    for path in (tmp_path / "why.html", vqa_run.run_folder() / "report.html"):
        page.goto(path.as_uri())
        assert serious_findings(page) == {}
