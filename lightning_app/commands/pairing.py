"""Pairs a file of results with the truth, where either is a table."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from data_modules.formats.image_lists import plain_id
from data_modules.tables.photo_paths import PhotoFinder, folded, parts_of
from data_modules.tables.reading import read_table
from data_modules.tables.row_items import BadRow, captions_of, image_of, lists_accepted_answers, question_of
from data_modules.tables.rows import Row, list_faults
from lightning_app.output.lines import one_line, without_guard
from vqa_enrich.errors import UserError, some_of
from vqa_enrich.folders import is_photo_name


class Truth(NamedTuple):
    label: str  # for messages
    image: Hashable  # or its group
    answers: Sequence[str]
    answer_type: str
    question_type: str
    accepts_any: bool = False


class AnswerTable:
    """A labelled table, whose rows are known by their number."""

    def __init__(self, path: Path, renamed: str | None) -> None:
        self._path, self._rows = path, read_table(path, ["image", "question", "answer"], renamed=renamed)
        accepts_any = lists_accepted_answers(self._rows)
        read = _each_row(path, self._rows, lambda row: (image_of(row), question_of(row, accepts_any=accepts_any)))
        self.truths = {
            number: Truth(
                row.place,
                folded(row.text("group")) or image,
                question.answers,
                question.answer_type,
                question.question_type,
                accepts_any,
            )
            for number, (row, (image, question)) in enumerate(zip(self._rows, read, strict=True))
        }
        if len({question.votes == 1 for _, question in read}) > 1:
            raise UserError(f"{path} has one answer for some questions and several for others. Score them apart.")

    def answers_in(self, results: Path) -> dict[int, str]:
        """By image and question where the results have those, and else by question_id."""
        given = read_table(results, ["answer"], unheaded=["image", "question", "answer"])
        _each_row(results, given, _require_one_answer)
        by_text = all(row.text("image") and row.text("question") for row in given)
        name_in_table = _names_of(self._path, self._rows)

        def key(row: Row, image: str) -> str:
            if not by_text:
                return f"question_id {row.text('question_id')}"
            return f"'{without_guard(one_line(row.text('question')))}' on {image}"

        numbers = defaultdict(list)
        for number, row in enumerate(self._rows):
            numbers[key(row, row.text("image"))].append(number)
        answers = _one_each(results, ((key(row, name_in_table(row)), row.text("answer")) for row in given))
        if not by_text and not all(row.text("question_id") for row in (*given, *self._rows)):
            raise UserError(
                f"Give {results} an image and a question in each row, or it and {self._path} a question_id."
            )
        if unknown := [name for name in answers if name not in numbers]:
            raise UserError(f"{self._path} has no row for {some_of(unknown)} of {results}. Check the table.")
        return {number: answer for name, answer in answers.items() for number in numbers[name]}


def answers_by_id(results: Path) -> dict[int, str]:
    """A table of answers to the questions of a file in VQA's format."""
    rows = read_table(results, ["question_id", "answer"])
    _each_row(results, rows, _require_one_answer)
    if bad := [row.place for row in rows if not row.text("question_id").isdecimal()]:
        raise UserError(f"{results} has no whole number as its question_id in {some_of(bad)}. Fix those.")
    answers = _one_each(results, ((row.text("question_id"), row.text("answer")) for row in rows))
    return {int(question): answer for question, answer in answers.items()}


def captions_and_references(
    results: Path, references: Path, renamed: str | None
) -> tuple[dict[str, str], Mapping[str, list[str]]]:
    """Both by the image's name among the references."""
    rows = read_table(references, ["image", "caption"], renamed=renamed)
    truths: defaultdict[str, list[str]] = defaultdict(list)
    for image, captions in _each_row(references, rows, lambda row: (image_of(row), captions_of(row))):
        truths[image] += captions
    given, name_in_table = read_table(results, ["image", "caption"], ["image", "caption"]), _names_of(references, rows)
    _each_row(results, given, image_of)
    return _one_each(results, ((name_in_table(row), row.text("caption")) for row in given)), truths


def _names_of(table: Path, rows: Sequence[Row]) -> Callable[[Row], str]:
    """A result's image as the table names it. It may be given so, by its image_id, or by its path in any folder."""
    names = dict.fromkeys(row.text("image") for row in rows)
    typed = {row.text("image_id"): row.text("image") for row in rows} | {one_line(name): name for name in names}

    @cache
    def by_path() -> dict[str, str]:
        finder = PhotoFinder(table, names)
        return {os.path.realpath(finder.path(name)): name for name in names}

    @cache
    def elsewhere() -> dict[tuple[str, ...], str]:
        """The photos that aren't found from the table's folder, so that only the end of their path is known."""
        return {_ending(name): name for path, name in by_path().items() if not Path(path).is_file()}

    def name_in_table(result: Row) -> str:
        name = without_guard(one_line(result.text("image")))
        if found := typed.get(name) or by_path().get(os.path.realpath(name)):
            return found
        whole = _ending(name)
        ends = (path[start:] for start in range(len(whole)) for path in (whole, (*whole[:-1], plain_id(whole[-1]))))
        return next((elsewhere()[end] for end in ends if end in elsewhere()), name)

    return name_in_table


def _ending(name: str) -> tuple[str, ...]:
    *folders, file = parts_of(name) or [""]
    return *folders, file if is_photo_name(file) else plain_id(file)


def _require_one_answer(row: Row) -> None:
    if row.fault or len(row.cells.get("answer", ())) > 1:
        raise BadRow(row.fault or "several answers, where a result has one")


def _each_row[Read](path: Path, rows: Iterable[Row], read: Callable[[Row], Read]) -> list[Read]:
    found, faults = [], defaultdict(list)
    for row in rows:
        try:
            found.append(read(row))
        except BadRow as fault:
            faults[str(fault)].append(row.place)
    if faults:
        raise UserError(f"{list_faults(path, faults)}\nFix or remove them.")
    return found


def _one_each(path: Path, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    results: dict[str, str] = {}
    for name, text in pairs:
        if results.setdefault(name, without_guard(text)) != without_guard(text):
            raise UserError(f"{path} has two different results for {name}. Keep one.")
    return results
