"""The tools for finding a model's mistakes: its predictions, its report and `score`."""

import csv
import html
import json
import re
import shutil
from inspect import signature
from statistics import fmean

import pytest

import vqa_enrich
from data_modules.own import OwnDataModule
from data_modules.vqa import VQADataModule
from lightning_app.main import main
from lightning_app.reporting.baselines import blind_accuracy
from lightning_app.reporting.curves import Curve, how_it_went
from lightning_app.training.predictions import AnswerRow
from tests.own_files import rows_of, write_table

COLUMNS = ["image", "question", "answer"]
BLIND = "--model.network.use_caption=false"


def predictions(folder, split="val"):
    with (folder / f"{split}_predictions.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_each_scored_question_has_a_row_and_the_report_explains_the_surest_mistakes_as_ask_does(vqa_run, vqa):
    rows, scores, model = predictions(vqa_run.run_folder()), vqa_run.scores()["val"], vqa_enrich.load(vqa)
    assert len(rows) == scores["count/accuracy"]
    assert 100 * fmean(float(row["credit"]) for row in rows) == pytest.approx(scores["accuracy"], abs=0.01)
    for row in rows[::20]:
        answer = model.ask(row["image"], row["question"])
        assert (row["answer"], row["program"]) == (answer.answer, answer.layout)
        assert float(row["confidence"]) == pytest.approx(answer.confidence, abs=0.002)

    page = html.unescape((vqa_run.run_folder() / "report.html").read_text())
    order = [f"{scores['accuracy']:.1f}% right", "without looking", "The best epoch", "weakest", "confident", "curves"]
    assert sorted(order, key=page.index) == order and "ece_percent" not in page
    wrong, confidences = [row for row in rows if not float(row["credit"])], []
    for section in page.split('<section class="mistake">')[1:]:
        question, name = re.search("<h3>(.*)</h3>", section)[1], re.search(r"COCO\w+\.jpg", section)[0]
        row = next(row for row in wrong if row["question"] == question and row["image"].endswith(name))
        confidences.append(float(row["confidence"]))
        steps = re.findall(r"\d\. (.*)<br>.*note\">([\w ]+)", section.partition("</section>")[0])
        assert steps == [(step.words, step.place) for step in model.explain(row["image"], question).maps]
    assert len(confidences) > 3 and confidences == sorted(confidences, reverse=True)
    assert confidences[0] == max(float(row["confidence"]) for row in wrong)


def test_each_scored_photo_has_a_row_with_its_caption(captioner_run, captioner):
    rows = predictions(captioner_run.run_folder())
    assert [row["caption"] for row in rows] == vqa_enrich.load(captioner).caption([row["image"] for row in rows])
    rouge = 100 * fmean(float(row["rouge_l"]) for row in rows)
    assert len(rows) == 17 and rouge == pytest.approx(captioner_run.scores()["val"]["rouge_l"], abs=0.05)


@pytest.mark.parametrize(
    ("scores", "losses", "said"),
    [
        ([50, 60, 59], [3, 2, 1], "number 2 of 3. There is no sign"),
        ([50, 60, 50], [3, 2, 1], "overfit: validation then fell from 60.0 to 50.0"),
        ([60, 50, 40], [1, 2, 3], "unstable"),
        ([60], [1], "unknown"),
    ],
)
def test_what_the_curves_say(scores, losses, said):
    steps = list(range(1, len(scores) + 1))
    curves = {"val/accuracy": Curve(steps, steps, scores), "train/loss": Curve(steps, steps, losses)}
    assert said in how_it_went(curves, "accuracy", noise=2)


def test_the_blind_score_knows_the_kind_of_question_and_no_more():
    truths = [("is", "yes")] * 7 + [("is", "no")] * 3 + [("how many", "2")] * 10 + [(str(n), str(n)) for n in range(5)]
    rows = [AnswerRow(0, 0, 0, "", "", (truth,), 1, "", kind, "", [], [], []) for kind, truth in truths]
    assert blind_accuracy(rows) == pytest.approx(100 * (7 + 10 + 1) / 25)


def test_a_published_split_that_shares_photos_is_scored_under_that_label(cli, fit, own, tmp_path):
    """The tables lie apart from their photos, have ids with no extension, and head their columns their own way."""
    rows = [[name[7:-4], question, answer] for name, question, answer in rows_of(own / "questions.csv")]
    rows[0][1:] = ["=1+1?", "@x"]
    header, columns = ["pic", "prompt", "answer"], "image=pic,question=prompt"
    train = write_table(tmp_path / "train.csv", header, [row for n, row in enumerate(rows) if n % 5])
    test = write_table(tmp_path / "test.csv", header, rows[::5])
    options = [f"--data.test_file={test}", f"--data.images={own / 'photos'}", f"--data.columns={columns}", BLIND]
    assert "shared_photos=true" in fit(train, *options).error()
    run = fit(train, *options, "--data.shared_photos=true", "--data.train_on_val=true")
    label, scores = "with 24 of its images shared with training", run.scores()["test"]
    assert label in run.err and label in (run.run_folder() / "report.html").read_text()
    assert [predictions(run.run_folder(), "test")[0][name] for name in ("question", "truth")] == ["'=1+1?", "'@x"]

    again = [f"--ckpt_path={tmp_path / 'runs/vqa.ckpt'}", f"--trainer.default_root_dir={tmp_path}"]
    assert label in cli("test", *again).ok().err
    assert "both trained and scored on" in cli("test", *again, "--data.shared_photos=false").error()
    for results in (cli("predict", *again).ok().out.strip(), run.run_folder() / "test_predictions.csv"):
        graded = cli("score", "vqa", results, test, "--columns", columns, "--json").json()
        assert (graded["overall"], graded["count/overall"]) == (pytest.approx(scores["accuracy"]), len(rows[::5]))


def test_a_result_about_another_file_of_the_same_name_is_refused(cli, own, own_copy, tmp_path):
    name, question, answer = rows_of(own / "questions.csv")[0]
    results = write_table(tmp_path / "results.csv", COLUMNS, [[own / name, question, answer]])
    assert "has no row for" in cli("score", "vqa", results, own_copy / "questions.csv", "--subset").error()
    shutil.rmtree(own_copy / "photos")
    assert cli("score", "vqa", results, own_copy / "questions.csv", "--subset", "--json").json()["overall"] == 100


def test_any_accepted_answer_is_right_and_each_type_has_its_difference(cli, tmp_path):
    truths = {"What is it?": ["clock", "wall clock"], "What else?": ["bed, lamp"], "Is it?": ["yes"]}
    rows = [{"image": f"{n}.jpg", "question": q, "answer": a} for n in range(3) for q, a in truths.items()]
    (truth := tmp_path / "truth.json").write_text(json.dumps(rows))

    def results(name, *answers):
        given = [[f"{n}.jpg", *pair] for n in range(3) for pair in zip(truths, answers, strict=True)]
        return write_table(tmp_path / name, COLUMNS, given)

    command = ["score", "vqa", results("a.csv", "Wall clock", "lamp, bed", "no"), truth, "--question-types"]
    command += ["--against", results("b.csv", "clock", "bed", "yes")]
    scores = cli(*command, "--json").json()
    assert (scores["metric"], scores["other"], scores["count/other"], scores["difference"]) == (
        "exact_match",
        100,
        6,
        0,
    )
    assert [scores[f"difference/{kind}"] for kind in ("other", "yes/no", "question_type/what")] == [50, -100, 50]
    assert re.search(r"\nwhat +100.00 .* 6 +50.00 +50.0 to 50.0", cli(*command).ok().out)


def test_the_help_has_every_option_of_the_data(cli, capsys):
    classes = [
        cls for kind in (OwnDataModule, VQADataModule) for cls in kind.__mro__ if "data_modules" in cls.__module__
    ]
    options = {f"--data.{name} " for cls in classes for name in signature(cls).parameters if name != "options"}
    with pytest.raises(SystemExit):
        main(["test", "--help"])
    short, whole = capsys.readouterr().out, cli("fit", "--help-all").ok().out
    assert len(options) > 20 and all(option in short and option in whole for option in options)
    assert all(option in whole for option in ("--trainer.max_epochs", "tuned_layers", "repeat_penalty"))
