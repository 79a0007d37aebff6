"""`caption`, `ask`, `score` and the Python interface, on many photos."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest
import torch
from PIL import Image

import vqa_enrich
from data_modules.synthetic import scenes
from tests.own_files import rows_of, write_table
from tests.processes import same_weights
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inference.explanation import ModuleMap
from vqa_enrich.metrics.intervals import values_of
from vqa_enrich.sources.captioner import FrozenCaptioner
from vqa_enrich.vision import encoder

QUESTIONS = ["What color is the circle?", "How many shapes are there?", "Is there a red square?"]
MARKUP = '<img src=x onerror="alert(1)"> {{ 7 * 7 }}'


@pytest.fixture
def model(vqa):
    return vqa_enrich.load(vqa)


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that an encoder gets."""
    sizes, features = [], encoder.FrozenEncoder.features
    monkeypatch.setattr(encoder.FrozenEncoder, "features", lambda self, x: sizes.append(len(x)) or features(self, x))
    return sizes


def lines(run):
    return [json.loads(line) for line in run.out.splitlines()]


def test_a_shuffled_table_keeps_its_order_and_encodes_each_photo_once(cli, vqa, model, own_copy, encoded):
    rows = sorted(rows_of(own_copy / "questions.csv"), key=lambda row: row[1])
    table = write_table(own_copy / "t.csv", ["Image", "Question"], [row[:2] for row in rows])
    answers = lines(cli("ask", vqa, "--table", table, "--json").ok())
    assert sum(encoded) == 24
    assert [[line["image"], line["question"]] for line in answers] == [row[:2] for row in rows]
    assert (
        " ".join(answers[0])
        == "image question answer confidence alternatives layout caption articles calibrated doubts source reply"
    )
    for line in answers[::9]:
        alone = model.ask(own_copy / line["image"], line["question"])
        assert (line["answer"], line["layout"], line["caption"]) == (alone.answer, alone.layout, alone.caption)
        assert line["confidence"] == pytest.approx(alone.confidence, abs=0.02)


@pytest.mark.parametrize("flags", [["--json"], []])
def test_score_grades_our_own_lines_against_a_table(cli, vqa, own, tmp_path, flags):
    table, results = own / "questions.csv", tmp_path / "results.txt"
    given = lines(cli("ask", vqa, "--table", table, "--json"))
    right = [line["answer"] == row[2] for line, row in zip(given, rows_of(table), strict=True)]
    results.write_text(cli("ask", vqa, "--table", table, *flags).ok().out)
    scores = cli("score", "vqa", results, table, "--json").json()
    assert 25 < scores["overall"] == pytest.approx(100 * np.mean(right))
    assert scores["count/overall"] == len(right) and scores["low/overall"] < scores["overall"]
    assert (
        list(values_of(scores)) == ["overall", "yes/no", "number", "other", "metric"]
        and scores["metric"] == "exact_match"
    )
    results.write_text(results.read_text().partition("\n")[2])
    assert "doesn't answer line 2 of" in cli("score", "vqa", results, table).error()

    scores = []
    for source in ([own / "photos"], ["--table", own / "captions.csv"]):
        results.write_text(cli("caption", vqa, *source, *flags).ok().out)
        scores.append(cli("score", "captions", results, own / "captions.csv", "--json").json())
    assert scores[0] == pytest.approx(scores[1]) and scores[0]["bleu1"] > 50


def test_score_takes_a_table_on_one_side_by_question_id(cli, root, tmp_path):
    truths = write_table(tmp_path / "t.csv", ["question_id", "image", "question", "answer"], [[7, "a", "Who?", "None"]])
    (tmp_path / "r.json").write_text('[{"question_id": 7, "answer": "None"}]')
    assert cli("score", "vqa", tmp_path / "r.json", truths, "--json").json()["overall"] == 100
    official = root / "vqa1/mscoco_val2014_annotations.json"
    first = json.loads(official.read_text())["annotations"][0]
    results = write_table(
        tmp_path / "r.csv", ["question_id", "answer"], [[first["question_id"], first["multiple_choice_answer"]]]
    )
    assert cli("score", "vqa", results, official, "--subset", "--json").json()["overall"] == 100


def test_a_bad_photo_or_row_is_named_and_the_rest_are_done(cli, vqa, own_copy):
    (own_copy / "photos/scène 1.jpg").write_bytes(b"no photo")
    run = cli("caption", vqa, own_copy / "photos", "absent.jpg")
    assert (run.status, len(run.out.splitlines())) == (1, 23)
    assert "scène 1.jpg" in run.err and "absent.jpg" in run.err and "2 of 25 failed" in run.err

    rows = [["photos/scène 1.jpg", "Why?"], ["photos/scène 2.jpg", " "], ["photos/scène 2.jpg", "Why?"], ["", "Why?"]]
    run = cli("ask", vqa, "--json", "--table", write_table(own_copy / "t.csv", ["image", "question"], rows))
    assert (run.status, [line["image"] for line in lines(run)]) == (1, ["photos/scène 2.jpg"])
    assert all(cause in run.err for cause in ("line 2: Cannot read", "line 3: no question", "line 5: no image"))


def test_one_question_on_a_folder_and_several_on_a_photo(cli, vqa, model, own, photos):
    assert len(cli("ask", vqa, own / "photos", QUESTIONS[0]).ok().out.splitlines()) == 24
    rows = [line.split("\t") for line in cli("ask", vqa, photos[0], *QUESTIONS).ok().out.splitlines()]
    assert [row[1:3] for row in rows] == [[text, model.ask(photos[0], text).answer] for text in QUESTIONS]


def test_a_line_stays_one_line_of_text_in_a_spreadsheet(cli, vqa, own_copy):
    rows = [["photos/scène 0.jpg", text, "no"] for text in ("=SUM(A1)?", '"Red"\tor\nblue\x1b[2J?')]
    table = write_table(own_copy / "t.csv", ["image", "question", "answer"], rows)
    out = cli("ask", vqa, "--table", table).ok().out
    assert [line.split("\t")[1] for line in out.splitlines()] == ["'=SUM(A1)?", '"""Red"" or blue [2J?"']
    (own_copy / "out.tsv").write_text(out)
    assert "overall" in cli("score", "vqa", own_copy / "out.tsv", table).ok().out


@pytest.mark.parametrize(("question", "cause"), [("", "has no words"), (" ? ", "no words"), ("Why " * 501, "2,000")])
def test_a_question_that_cannot_be_asked(cli, model, photos, question, cause):
    assert cause in cli("ask", "never-opened.ckpt", photos[0], question).error()
    with pytest.raises(vqa_enrich.UserError, match=cause):
        model.ask(photos[0], question)


def test_a_photo_is_remembered_by_its_content(model, photos, tmp_path, encoded):
    path = shutil.copy(photos[0], tmp_path / "photo.jpg")
    first = model.ask(path, QUESTIONS)
    encoded.clear()
    assert model.ask(path, QUESTIONS) == first and model.caption(path) == first[0].caption and not encoded
    shutil.copy(photos[1], path)
    assert model.ask(path, QUESTIONS) == model.ask(Image.open(photos[1]), QUESTIONS) != first


def test_streams_are_lazy_and_give_errors_in_place(model, photos):
    endless = ((photos[number % 5] if number != 1 else "absent.jpg", QUESTIONS[0]) for number in count())
    first, second, third = islice(model.stream_answers(endless), 3)
    assert isinstance(second, vqa_enrich.UserError) and third.caption == model.caption(photos[2])
    assert next(model.stream_captions(photos[0] for _ in count())) == first.caption


def test_threads_share_a_model(vqa, model, photos):
    expected = [vqa_enrich.load(vqa).ask(photo, QUESTIONS) for photo in photos[:8]]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda photo: model.ask(photo, QUESTIONS), photos[:8])) == expected


@pytest.mark.parametrize("failing", [None, 2])
def test_photos_that_wait_go_together_and_a_failed_turn_costs_one_caller(vqa, model, photos, monkeypatch, failing):
    expected, sizes, caption = vqa_enrich.load(vqa).caption(photos[:6]), [], FrozenCaptioner.caption

    def slowly(self, images, *options):
        sizes.append(len(images))
        deadline = time.monotonic() + 30
        while len(sizes) == 1 and len(images) + len(model._viewer._waiting) < 6 and time.monotonic() < deadline:
            time.sleep(0.01)
        if len(sizes) == failing:
            raise MemoryError
        return caption(self, images, *options)

    monkeypatch.setattr(FrozenCaptioner, "caption", slowly)
    with ThreadPoolExecutor(6) as threads:
        calls = [threads.submit(model.caption, photos[0])]
        while not (sizes or calls[0].done()):
            time.sleep(0.01)
        calls += [threads.submit(model.caption, photo) for photo in photos[1:6]]
    right = [not call.exception() and call.result() == text for call, text in zip(calls, expected, strict=True)]
    assert sizes[:2] == [1, 5] and sum(right) == (5 if failing else 6)


def test_an_explanation_is_of_the_answer_that_ask_gives(model):
    photo = scenes.draw([scenes.Figure("red", "square", 56, 56, 40)]).resize((600, 200))
    why = model.explain(photo, QUESTIONS[2])
    assert why.answer == model.ask(photo, QUESTIONS[2])
    assert [module.module for module in why.maps] == ["find[square]", "filter[red]", "exist"]
    assert all(module.attention.sum() == pytest.approx(1) for module in why.maps)
    assert why.maps[0].over(why.photo).size == (560, 187)
    assert " ".join(word for word, _ in why.caption_words) == why.answer.caption
    assert sum(weight for _, weight in why.caption_words) == pytest.approx(1)


def test_a_map_colours_its_own_part_of_a_wide_photo():
    attention = np.zeros((7, 7))
    attention[0, 6] = 1
    green = np.asarray(ModuleMap("and", attention).over(Image.new("RGB", (700, 70), "white")))[:, :, 1]
    assert green[5, 650] < 100 and green[65, 650] == green[5, 50] > 240
    assert ModuleMap("and", attention).place == "most at the top right"
    assert ModuleMap("and", np.full((7, 7), 1 / 49)).place == "spread over the photo"


def test_the_explanations_page_stands_alone_and_shows_markup_as_text(cli, vqa, photos, tmp_path):
    photo, page = shutil.copy(photos[0], tmp_path / "<b>.jpg"), tmp_path / "new" / "why.html"
    answer = cli("ask", vqa, photo, MARKUP, "--explain", page).ok().out.strip()
    text = page.read_text()
    assert f"Answer: {answer}" in text and "&lt;b&gt;.jpg" in text and "&lt;img src=x" in text and "{{ 7 * 7 }}" in text
    assert "<b>" not in text and text.count("<img") == text.count('<img src="data:image/jpeg') >= 2
    assert str(tmp_path) not in text
    assert "why.html" in cli("ask", vqa, photo, "Why?", "--explain", "why.png").error()
    assert "one image and one question" in cli("ask", vqa, photo, *QUESTIONS, "--explain", page).error()


def test_the_frozen_captioner_writes_what_the_trained_one_does(captioner, photos):
    checkpoint = Checkpoint.read(captioner)
    trained, frozen = checkpoint.network().eval(), FrozenCaptioner(checkpoint, torch.device("cpu"))
    features = torch.cat(list(frozen.reads.encode(photos)))
    assert frozen.caption(features) == trained.generate(trained.encode_images(features))
    assert same_weights(checkpoint.weights, Checkpoint.read(captioner).weights)


def test_a_choice_that_training_lacked_is_scored_and_the_confidence_is_marked(cli, vqa, model, photos):
    answer = model.ask(photos[0], QUESTIONS[0], ["okapi", "red", "blue"])
    confidences = dict([answer[:2], *answer.alternatives])
    assert confidences.keys() == {"okapi", "red", "blue"} and all(0 < value < 1 for value in confidences.values())
    known = model.ask(photos[0], QUESTIONS[0], ["red", "blue"])
    assert confidences[known.answer] / confidences[known.alternatives[0].answer] == pytest.approx(
        known.confidence / known.alternatives[0].confidence, rel=1e-3
    )
    assert known.calibrated and not answer.calibrated
    assert "never learnt one of the choices" in cli("ask", vqa, photos[0], "Who?", "--choices", "okapi", "red").ok().err
    for choices in ("okapi", ["red", " "]):
        with pytest.raises(vqa_enrich.UserError, match="list of texts"):
            model.ask(photos[0], "Who?", choices)


@pytest.mark.parametrize("without", ["match_answers=false", "encoder.name={cnn}"])
def test_a_model_with_no_text_tower_refuses_such_a_choice_by_name(cli, fit, cnn, photos, tmp_path, without):
    fit("vqa1", "--model.network.use_caption=false", f"--model.network.{without.format(cnn=cnn)}").ok()
    ask = ["ask", tmp_path / "runs/vqa.ckpt", photos[0], "Which?", "--choices"]
    assert "never learnt the answer okapi, -2," in cli(*ask, "okapi", "red", "-2").error()
    assert cli(*ask, "A circle", "the square").ok().out in ("A circle\n", "the square\n")
