"""Each feature through each interface, on one item, the usual number and ten times that."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pyarrow
import requests
from pyarrow import parquet

import vqa_enrich
from benchmarks.speed.measuring import COMMAND, FULL_SIZE, PHONE_SIZE, Bench, now, run
from data_modules.formats.abstracts import read_abstracts
from vqa_enrich.inference.model import TrainedModel

_REPLIER = "HuggingFaceTB/SmolVLM-256M-Instruct"


class Growth(NamedTuple):
    work: str
    counts: tuple[int, int, int]
    seconds: list[float]
    gigabytes: list[float]  # a command's peak


def growth(work: str, usual: int, prepare: Callable[[int], Callable[[], object]]) -> Growth:
    result = Growth(work, (1, usual, 10 * usual), [], [])
    for count in result.counts:
        job, start = prepare(count), now()
        outcome = job()
        result.seconds.append(now() - start)
        result.gigabytes.extend([outcome] if isinstance(outcome, float) else [])
    return result


def commands(bench: Bench) -> Iterator[Growth]:
    def caption(size: tuple[int, int], count: int) -> Callable[[], float]:
        return partial(run, COMMAND, "caption", bench.model, bench.photos(count, size)[0].parent)

    def score_captions(count: int) -> Callable[[], float]:
        images = list(enumerate(islice(cycle(example.items for example in bench.captioned), count)))
        results = bench.table("results.csv", ["image", "caption"], ((n, texts[0]) for n, texts in images))
        truths = bench.table("truths.csv", ["image", "caption"], ((n, t) for n, texts in images for t in texts[1:]))
        return partial(run, COMMAND, "score", "captions", results, truths)

    def score_vqa(suffix: str, count: int) -> Callable[[], float]:
        questions = enumerate(islice(cycle(question for _, asked in bench.asked for question in asked), count))
        header, rows = ["image", "question", "answer"], [(str(n), q.text, q.answers[0]) for n, q in questions]
        results = bench.table("results.csv", header, rows)
        truths = results.with_suffix(suffix)
        if suffix == ".parquet":
            parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), names=header), truths)
        elif suffix == ".xlsx":
            book = openpyxl.Workbook()
            for row in (header, *rows):
                book.active.append(row)
            book.save(truths)
        return partial(run, COMMAND, "score", "vqa", results, truths)

    def index(count: int) -> Callable[[], float]:
        articles = islice(read_abstracts(bench.root / "knowledge/abstracts.jsonl.bz2"), count)
        lines = (json.dumps({"title": article.title, "text": article.text}) + "\n" for article in articles)
        (source := bench.scratch / "abstracts.jsonl").write_text("".join(lines))
        return partial(run, COMMAND, "index", source, "--out", bench.scratch / f"index-{count}")

    yield growth("`caption`, full-size photos", 50, partial(caption, FULL_SIZE))
    yield growth("`caption`, phone-size photos", 10, partial(caption, PHONE_SIZE))
    yield growth("`ask --table`, photos with three questions", 50, partial(_asking, bench))
    yield growth("`score captions`, photos", 5000, score_captions)
    for suffix in (".csv", ".parquet", ".xlsx"):
        yield growth(f"`score vqa`, questions in a `{suffix}`", 20_000, partial(score_vqa, suffix))
    yield growth("`index`, articles", 1000, index)


def python(bench: Bench) -> Iterator[Growth]:
    yield growth("`model.caption`, photos", 10, lambda count: partial(_loaded(bench).caption, bench.photos(count)))
    yield growth("`model.stream_answers`, photos with three questions", 10, partial(_streaming, bench))


def http(bench: Bench) -> Iterator[Growth]:
    with _serving(bench) as clients:
        yield growth("`/api/caption`, full-size photos", 10, partial(clients, "caption", FULL_SIZE))
        yield growth("`/api/ask`, full-size photos", 10, partial(clients, "ask", FULL_SIZE))
        yield growth("`/api/explain`, phone-size photos", 10, partial(clients, "explain", PHONE_SIZE))


def replier(bench: Bench) -> Iterator[Growth]:
    option = f"--replier={_REPLIER}"
    yield growth("`ask --table` with a replier, photos with three questions", 4, lambda n: _asking(bench, n, option))
    yield growth("`model.stream_answers`, the same", 4, partial(_streaming, bench, replier=_REPLIER))
    with _serving(bench, option) as clients:
        yield growth("`/api/ask` with a replier, full-size photos", 4, partial(clients, "ask", FULL_SIZE))


def _asking(bench: Bench, count: int, *options: str) -> Callable[[], float]:
    table = bench.table("asked.csv", ["image", "question"], _pairs(bench, count))
    return partial(run, COMMAND, "ask", bench.model, "--table", table, *options)


def _loaded(bench: Bench, replier: str | None = None) -> TrainedModel:
    """Anew, so that it remembers no photo."""
    model = vqa_enrich.load(bench.model, replier=replier)
    model.load_all_parts()
    return model


def _streaming(bench: Bench, count: int, replier: str | None = None) -> Callable[[], object]:
    return partial(list, _loaded(bench, replier).stream_answers(_pairs(bench, count)))


@contextmanager
def _serving(bench: Bench, *options: str) -> Iterator[Callable[..., Callable[[], object]]]:
    """Gives a function from a route, a size of photo and a count to the work of eight clients."""

    def post(route: str, mark: bytes, photo: Path, question: str) -> None:
        image = photo.read_bytes() + mark  # so that the server has not met it
        requests.post(f"{address}/api/{route}", {"question": question}, files={"image": image}).raise_for_status()

    def clients(route: str, size: tuple[int, int], count: int) -> Callable[[], object]:
        questions = [asked[0].text for _, asked in bench.asked[:count]]
        photos, send = bench.photos(count, size), partial(post, route, str(now()).encode())
        return lambda: list(ThreadPoolExecutor(8).map(send, photos, questions))

    command = [COMMAND, "serve", str(bench.model), "--port=0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=sys.stderr, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            clients("caption", FULL_SIZE, 1)()  # waits for the server
            yield clients
        finally:
            server.terminate()


def _pairs(bench: Bench, count: int) -> list[tuple[Path, str]]:
    photos = zip(bench.photos(count), bench.asked, strict=False)
    return [(path, question.text) for path, (_, asked) in photos for question in asked]
