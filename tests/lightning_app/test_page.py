"""The served page, a report and an explanation, in a real Chromium."""

import os
import shutil
import signal

import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import vqa_enrich
from tests.processes import free_port
from tests.servers import Server, reverse_proxy
from vqa_enrich.pages import percent

QUESTION, OTHER = "What color is the circle?", "How many shapes are there?"
MARKUP = '<img src=x onerror="document.title=1"> {{7*7}} ${7*7}?'


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    assert path, "CI needs Chromium"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP vqa.test 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")
def said(vqa):
    """What the page must say. Two photos can't be taken for each other by it."""
    model = vqa_enrich.load(vqa)

    def line(photo, question=QUESTION):
        answer = model.ask(photo, question)
        return f"{answer.answer} {percent(answer.confidence)} confidence"

    return line


@pytest.fixture(scope="module")
def two(photos, said):
    return photos[0], next(photo for photo in photos if said(photo) != said(photos[0]))


class Tab:
    def __init__(self, page):
        self.page, self.held = page, []
        self.answers, self.earlier = page.locator("#turns .answer"), page.locator("#earlier .answer")
        self.about = page.locator("#about")

    def choose(self, photo):
        self.page.set_input_files("#file", photo)

    def show(self, photo):
        self.choose(photo)
        expect(self.about.locator(".note")).to_have_text(photo.name)

    def ask(self, question=QUESTION):
        self.page.get_by_label("Your question, in English").fill(question)
        self.page.keyboard.press("Enter")

    def hold(self, route):
        """The server is then as slow as the test likes."""
        self.page.route(f"**/page/{route}", lambda request: self.held.append(request))

    def wait_for_held(self, count):
        for _ in range(600):
            if len(self.held) == count:
                return self.held
            self.page.wait_for_timeout(50)
        raise AssertionError(self.held)


@pytest.fixture
def open_tab(browser):
    pages, errors = [], []

    def open_(address, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        return Tab(page)

    yield open_
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def tab(open_tab, server):
    return open_tab(server.address)


def serious_findings(page):
    findings = Axe().run(page).response["violations"]
    return {f["id"]: [node["html"] for node in f["nodes"]] for f in findings if f["impact"] in ("serious", "critical")}


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def is_dark(page):
    colours = page.evaluate(
        "['body', 'main'].map(tag => getComputedStyle(document.querySelector(tag)).backgroundColor)"
    )
    assert colours[0] == colours[1]
    return int(colours[0].removeprefix("rgb(").split(",")[0]) < 128


def test_a_question_is_about_the_photo_that_is_still_being_read(tab, two, said):
    tab.show(two[0])
    tab.hold("photo")
    tab.choose(two[1])
    tab.ask()
    expect(tab.page.locator("#turns .working")).to_be_visible()
    tab.wait_for_held(1)[0].continue_()
    expect(tab.answers).to_have_text([said(two[1])])
    expect(tab.about).to_contain_text(two[1].name)


@pytest.mark.parametrize("order", [1, -1])
def test_the_last_photo_wins_and_each_answer_stays_with_its_own(tab, two, said, order):
    tab.hold("photo")
    for count, photo in enumerate(two, 1):
        tab.choose(photo)
        tab.ask()
        tab.wait_for_held(count)
    for request in tab.held[::order]:
        with tab.page.expect_response("**/page/answer"):
            request.continue_()
    expect(tab.answers).to_have_text([said(two[1])])
    expect(tab.earlier).to_have_text([said(two[0])])
    expect(tab.about).to_contain_text(two[1].name)
    expect(tab.page.locator("#earlier > figure")).to_contain_text(two[0].name)


def test_a_slow_server_shows_its_work_and_answers_every_question(tab, two, said):
    tab.show(two[0])
    tab.hold("answer")
    tab.ask()
    tab.ask(OTHER)
    expect(tab.page.locator(".working")).to_have_count(2)
    for request in tab.wait_for_held(2)[::-1]:
        request.continue_()
    expect(tab.answers).to_have_text([said(two[0], OTHER), said(two[0])])
    expect(tab.page.locator(".working")).to_have_count(0)


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_photo_is_dropped_or_pasted(tab, two, said, event):
    send = """([kind, bytes]) => {
        const data = new DataTransfer();
        const options = {bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data};
        data.items.add(new File([new Uint8Array(bytes)], "mine.jpg"));
        const events = kind == "drop" ? [new DragEvent("dragover", options), new DragEvent("drop", options)]
            : [new ClipboardEvent("paste", options)];
        return events.map(event => document.body.dispatchEvent(event));
    }"""
    assert not any(tab.page.evaluate(send, [event, list(two[0].read_bytes())])), "the browser would leave the page"
    tab.ask()
    expect(tab.answers).to_have_text([said(two[0])])


@pytest.mark.parametrize(("width", "height"), [(1366, 657), (390, 720), (1920, 1080)])
def test_the_photo_and_the_newest_answer_are_in_view_and_nothing_overflows(
    open_tab, server, two, tmp_path, width, height
):
    tab = open_tab(server.address, viewport={"width": width, "height": height})
    Image.open(two[0]).resize((600, 900)).save(photo := tmp_path / f"{'IMG_20270109' * 12}.jpg")
    tab.show(photo)
    for count in range(1, 5):
        tab.ask()
        expect(tab.answers).to_have_count(count)
        expect(tab.answers.first).to_be_in_viewport(ratio=1)
        tab.page.get_by_text("Why?").first.click()
    tab.page.evaluate("scrollTo(0, 500)")
    expect(tab.page.get_by_alt_text("Your photo")).to_be_in_viewport(ratio=1)  # of which there must be one alone
    tab.page.get_by_role("button", name="How many people are there?").click()
    expect(tab.answers).to_have_count(5)
    expect(tab.answers.first).to_be_in_viewport(ratio=1)

    caption, box = tab.about.evaluate("about => about.firstChild.data"), tab.page.locator("main").bounding_box()
    assert tab.page.inner_text("main").count(caption) == 1 and not overflows(tab.page)
    assert abs(2 * box["x"] + box["width"] - width) < 20


def test_errors_look_like_errors_and_the_good_photo_stays(tab, two, said, tmp_path):
    errors = tab.page.locator(".error:not(:empty)")
    tab.ask()
    expect(errors).to_have_text(["Choose a photo first."])
    tab.show(two[0])
    (tmp_path / "notes.jpg").write_text("no photo")
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(100_000_001)
    for name, words in [("notes", "Cannot read the image notes.jpg"), ("huge", "has 101 MB, and the most is 100 MB")]:
        tab.choose(tmp_path / f"{name}.jpg")
        expect(errors).to_contain_text(words)
        expect(tab.about).to_contain_text(two[0].name)
    tab.ask(" ")
    expect(errors.last).to_have_text("Type a question first.")
    assert errors.last.evaluate("error => getComputedStyle(error, '::before').content") == '"Error: "'
    tab.ask()
    expect(tab.answers).to_have_text([said(two[0])])

    tab.hold("photo")
    tab.choose(tmp_path / "notes.jpg")
    tab.ask(OTHER)
    tab.wait_for_held(1)[0].continue_()
    expect(tab.page.locator("article .error")).to_contain_text("not asked, since notes.jpg")
    expect(tab.answers).to_have_text([said(two[0])])
    assert serious_findings(tab.page) == {}


def test_the_page_goes_on_after_a_cut_and_a_restart_and_the_server_stops_quietly(open_tab, start, vqa, two, said):
    command = ("serve", vqa, f"--port={free_port()}")
    server = Server.of(start(*command))
    tab = open_tab(server.address)
    tab.show(two[0])
    tab.page.context.set_offline(True)
    tab.ask()
    expect(tab.page.get_by_text("Waiting for the server")).to_be_visible()
    tab.page.context.set_offline(False)
    expect(tab.answers).to_have_text([said(two[0])])

    server.process.send(signal.SIGINT)
    assert server.process.outcome().err == ""
    tab.page.evaluate("() => { const wait = setTimeout; window.setTimeout = then => wait(then) }")
    tab.ask(OTHER)
    expect(tab.page.locator("article .error")).to_contain_text("can't be reached")
    Server.of(start(*command))
    tab.page.get_by_role("button", name="Try again").click()
    expect(tab.answers).to_have_text([said(two[0], OTHER), said(two[0])])


@pytest.mark.parametrize("keeps_host", [True, False])
def test_the_page_behind_a_proxy_with_its_token(open_tab, start, captioner, photos, keeps_host):
    port = free_port()
    with reverse_proxy(port, "/lab/vqa", keeps_host) as public:
        address = f"http://vqa.test:{public}/lab/vqa"
        server = Server.of(start("serve", captioner, f"--port={port}", f"--proxy={address}"))
        tab = open_tab(f"{address}/")
        tab.choose(photos[0])
        expect(tab.page.get_by_role("alert")).to_contain_text("needs its token")
        tab.page.goto(server.address)
        tab.show(photos[0])
        expect(tab.about).to_contain_text(vqa_enrich.load(captioner).caption(photos[0]))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_by_keyboard_alone(open_tab, server, photos, said, tmp_path, scheme):
    tab, fetched = open_tab(server.address, color_scheme=scheme), []
    page = tab.page
    page.on("request", lambda request: fetched.append(request.url))
    page.on("filechooser", lambda _: None)  # or it could open before Playwright listens
    page.reload()
    page.keyboard.press("Tab")
    Image.open(photos[0]).save(photo := tmp_path / "été <b>.HEIC")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(photo)
    page.keyboard.press("Tab")
    page.keyboard.type(f"{QUESTION}\n")
    expect(page.get_by_role("log")).to_contain_text(said(photo))
    expect(page.get_by_role("status")).to_contain_text(photo.name)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_alt_text("red where the module looked").first).to_be_visible()
    assert serious_findings(page) == {} and is_dark(page) == (scheme == "dark")

    tab.ask(MARKUP)
    expect(tab.answers).to_have_count(2)
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    assert page.title() == "Ask about a photo"
    assert all(url.startswith((server.address, "data:", "blob:")) for url in fetched), fetched


@pytest.mark.parametrize(("scheme", "width"), [("light", 1366), ("dark", 390)])
def test_a_report_and_an_explanation_are_accessible(cli, open_tab, vqa_run, vqa, photos, tmp_path, scheme, width):
    cli("ask", vqa, photos[0], QUESTION, "--explain", tmp_path / "why.html").ok()
    for path in (tmp_path / "why.html", vqa_run.run_folder() / "report.html"):
        page = open_tab(path.as_uri(), color_scheme=scheme, viewport={"width": width, "height": 720}).page
        assert serious_findings(page) == {} and is_dark(page) == (scheme == "dark") and not overflows(page)
