"""`caption` and `ask`."""

import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import vqa_enrich
from data_modules.tables.photo_paths import PhotoFinder
from data_modules.tables.reading import read_table
from data_modules.tables.row_items import BadRow, id_or_text, image_of, question_of
from lightning_app.output.lines import answer_fields, json_line, tab_line
from lightning_app.output.saving import replace_file
from vqa_enrich.errors import SomeFailed, UserError
from vqa_enrich.programs.layouts import check_question

log = logging.getLogger(__name__)


class Job(NamedTuple):
    photo: Path
    fields: dict[str, Any]  # the start of its line
    place: str = ""  # in a table
    fault: str = ""


def caption(
    model: Path,
    paths: Sequence[Path] = (),
    *,
    table: Path | None = None,
    images: Path | None = None,
    columns: str | None = None,
    json: bool = False,
    plugin: tuple[str, ...] = (),
) -> None:
    """Caption images. Prints a line an image: its path, a tab and the caption.

    Args:
        model: A checkpoint, or an export's folder or hub id.
        paths: Images, or folders of them.
        table: A table with an image column.
        images: The folder that the table's paths start from. By default the table's own.
        columns: Which of the table's headings is which column, such as image=pic,question=prompt.
        json: Print JSON.
        plugin: A .py file with classes of your own that the model uses.
    """
    if bool(paths) == bool(table):
        raise UserError("Name some images or folders, or else a --table.")
    if table:
        jobs = list(
            {job.fields["image"] or job.place: job for job in _table_jobs(table, images, columns, ["image"])}.values()
        )
    else:
        jobs = [Job(path, {"image": str(path)}) for path in _photos(paths)]

    def captions(jobs: Iterable[Job]) -> Iterator[dict[str, Any] | UserError]:
        results = vqa_enrich.load(model, plugins=plugin).stream_captions(job.photo for job in jobs)
        return (result if isinstance(result, UserError) else {"caption": result} for result in results)

    _print_lines(jobs, captions, json_line if json else tab_line)


def ask(
    model: Path,
    image: Path | None = None,
    questions: Sequence[str] = (),
    *,
    explain: Path | None = None,
    choices: Sequence[str] = (),
    caption: str | None = None,
    table: Path | None = None,
    images: Path | None = None,
    columns: str | None = None,
    index: Path | None = None,
    replier: str | None = None,
    json: bool = False,
    plugin: tuple[str, ...] = (),
) -> None:
    """Answer questions about an image or a folder of them, or those of a table.

    One question on one image prints its answer, and warns of any doubt. Anything else, and --json, prints a line each:
    image, question, answer, confidence, alternatives, layout, caption, articles, whether the confidence is calibrated,
    doubts, the answer's source, and any replier's reply.

    Args:
        model: A checkpoint, or an export's folder or hub id.
        image: An image, or a folder of them.
        explain: Write a page that shows why, such as why.html.
        choices: Answer with the best of these.
        caption: A caption to read instead of the captioner's.
        table: A table with image and question columns.
        images: The folder that the table's paths start from. By default the table's own.
        columns: Which of the table's headings is which column, such as image=pic,question=prompt.
        index: The model's knowledge index, if it has moved.
        replier: A transformers model to ask where the network is unsure: its hub id or folder.
        json: Print JSON.
        plugin: A .py file with classes of your own that the model uses.
    """
    if table and not image:
        jobs = _table_jobs(table, images, columns, ["image", "question"])
    elif image and questions and not table:
        for question in questions:
            check_question(question)
        jobs = [Job(path, {"image": str(path), "question": text}) for path in _photos([image]) for text in questions]
    else:
        raise UserError("Name an IMAGE and a QUESTION, or else a --table.")
    single = bool(image and len(questions) == 1 and not image.is_dir())
    if explain and not single:
        raise UserError("--explain takes one image and one question.")
    if explain and explain.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--explain writes a web page. Name it {explain.with_suffix('.html')}.")

    def answers(jobs: Iterable[Job]) -> Iterator[dict[str, Any] | UserError]:
        loaded = vqa_enrich.load(model, index=index, plugins=plugin, replier=replier)
        queries = ((job.photo, job.fields["question"], choices, caption) for job in jobs)
        if explain:
            explanation = loaded.explain(*next(queries))
            replace_file(explain.expanduser(), explanation.html().encode(), "Name another file.")
            return iter([fields_of(explanation.answer)])
        return (found if isinstance(found, UserError) else fields_of(found) for found in loaded.stream_answers(queries))

    @cache
    def warn_once() -> None:
        log.warning(
            "The confidences are not calibrated, and may be far too high: "
            "%s was validated on few questions or none%s%s.",
            model,
            ", or without this replier" * bool(replier),
            ", or never learnt one of the choices" * bool(choices),
        )

    def fields_of(answer: Any) -> dict[str, Any]:
        if not answer.calibrated:
            warn_once()
        if answer.doubts and single and not json:
            log.warning("Don't rely on this answer. %s", " ".join(answer.doubts))
        if answer.source != "network" and single and not json:
            log.info("This answer rests on the reply of %s.", answer.source)
        return answer_fields(answer)

    _print_lines(jobs, answers, json_line if json else (lambda fields: fields["answer"]) if single else tab_line)


def _photos(given: Sequence[Path]) -> list[Path]:
    if len(given) == 1 and not given[0].exists():  # before the seconds that loading a model takes
        raise UserError(f"There is no image file or folder {given[0]}. Check the path.")
    return [path for item in given for path in (vqa_enrich.photos_in(item) if item.is_dir() else [item])]


def _table_jobs(table: Path, folder: Path | None, renamed: str | None, columns: list[str]) -> list[Job]:
    rows = read_table(table, columns, renamed=renamed)
    finder, jobs = PhotoFinder(table, (row.text("image") for row in rows), folder), []
    paths = {name: finder.path(name) for name in {row.text("image") for row in rows}}
    for row in rows:
        fields: dict[str, Any] = {column: row.text(column) for column in columns}
        job = Job(paths[row.text("image")], fields, f"{table}, {row.place}: ")
        try:
            image_of(row)
            if "question" in columns:
                question_of(row, answered=False)
                fields |= {"question_id": id_or_text(row.text("question_id"))} if row.text("question_id") else {}
        except BadRow as fault:
            job = job._replace(fault=f"{fault}.")
        jobs.append(job)
    return jobs


def _print_lines(
    jobs: Sequence[Job],
    work: Callable[[Iterable[Job]], Iterator[dict[str, Any] | UserError]],
    line: Callable[[dict[str, Any]], str],
) -> None:
    """In the jobs' order, each as soon as those above it are done. A photo's jobs are worked on together."""
    from tqdm import tqdm

    by_photo = defaultdict(list)
    for number, job in enumerate(jobs):
        if not job.fault:
            by_photo[job.photo].append(number)
    order = [number for numbers in by_photo.values() for number in numbers]
    results = zip(order, work(jobs[number] for number in order), strict=True)
    early: dict[int, dict[str, Any] | UserError] = {}
    failed = 0
    with tqdm(total=len(order), delay=3, unit="line", disable=True if sys.stdout.isatty() else None) as bar:
        for number, job in enumerate(jobs):
            while not job.fault and number not in early:
                early.update([next(results)])
                bar.update()
            result = UserError(job.fault) if job.fault else early.pop(number)
            if not isinstance(result, UserError):
                print(line(job.fields | result), flush=True)
            elif len(jobs) == 1:
                raise UserError(f"{job.place}{result}")
            else:
                failed += 1
                log.error("error: %s%s", job.place, result)
    if failed:
        raise SomeFailed(f"{failed:,} of {len(jobs):,} failed, and the other {len(jobs) - failed:,} are done.")
