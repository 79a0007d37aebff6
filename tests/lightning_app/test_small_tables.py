"""A small table is learnt whole, and scored and calibrated by folds."""

import random
import signal
from functools import partial

import pytest
from PIL import Image

import vqa_enrich
from data_modules import own as own_module
from data_modules.own import OwnDataModule
from data_modules.synthetic import scenes
from lightning_app.vqa import VQAModule
from tests.own_files import rows_of, write_table
from tests.processes import logged, same_weights, weights_in
from tests.wandb_logs import offline_runs
from vqa_enrich.checkpoints.checkpoint import Checkpoint

COLUMNS = ["image", "question", "answer"]
BLIND = "--model.network.use_caption=false"
BY_HEART = [BLIND, "--trainer.max_epochs=20", "--model.optimization.learning_rate=0.01", "--data.batch_size=16"]
BY_HEART += [f"--model.network.{name}=0" for name in ("dropout", "hidden_dropout")]
BY_HEART += ["--model.network.layout.parse=longest"]


def test_random_labels_with_copies_score_as_chance_and_are_given_with_doubt(cli, fit, tmp_path):
    rng, rows = random.Random(0), []
    for number in range(48):
        photo, side = scenes.draw(scenes.random_scene(rng)), rng.choice(["north", "south", "east", "west"])
        photo.save(tmp_path / f"{number}.jpg")
        photo.resize((200, 200), Image.Resampling.BILINEAR).save(tmp_path / f"copy {number}.jpg")
        rows += [[f"{name}{number}.jpg", "Which way?", side] for name in ("", "copy ")]
    table = write_table(tmp_path / "t.csv", COLUMNS, rows)
    assert fit(table, *BY_HEART, "--data.match_looks=false", "--run.link=null").scores()["val"]["accuracy"] > 60
    scores = fit(table, *BY_HEART).scores()["val"]
    assert scores["low/accuracy"] < 25 < scores["high/accuracy"] < 55 and scores["count/accuracy"] == 96

    model = vqa_enrich.load(tmp_path / "runs/vqa.ckpt")
    assert sum(model.ask(tmp_path / name, text).answer == side for name, text, side in rows) > 85  # it learnt all
    answers = [model.ask(scenes.draw(scenes.random_scene(rng)), "Which way?") for _ in range(30)]
    assert all(answer.calibrated and answer.confidence < 0.6 for answer in answers)


def test_each_photo_is_scored_once_by_a_model_that_never_saw_it(cli, fit, own, monkeypatch):
    scored, update = [], VQAModule.update_scores

    def noted(self, batch):
        assert {record.digest for record in batch.records}.isdisjoint(self.preprocessor.trained_on.names.split())
        scored.extend(record.question.id for record in batch.records)
        return update(self, batch)

    monkeypatch.setattr(VQAModule, "update_scores", noted)
    run, questions = fit(own / "questions.csv", BLIND, "--run.wandb=true"), len(rows_of(own / "questions.csv"))
    assert sorted(scored) == list(range(2, questions + 2))
    folder, accuracy = run.run_folder(), run.scores()["val"]["accuracy"]
    manifest = Checkpoint.read(folder / "checkpoints/best.ckpt").manifest
    assert manifest.trained_on.description == "24 images of questions.csv"
    assert manifest.scores[f"5 folds of questions.csv: 24 images and {questions} questions, by exact match"]
    assert offline_runs(folder)[0].logged("val/accuracy") == list(logged(folder, "val/accuracy").values()) == [accuracy]
    assert "The most confident mistakes" in (folder / "report.html").read_text()

    again = ["--config", folder / "config.yaml", "--ckpt_path", folder / "checkpoints/best.ckpt", "--run.wandb=false"]
    assert cli("validate", *again).table() == run.table()
    assert "trained on every photo" in cli("predict", *again, "--data.predict_split=val").error()


def test_a_captioner_learns_all_its_photos_and_a_table_about_some_of_them_is_scored_without_it(fit, own, own_copy):
    first = fit(own / "captions.csv")
    assert first.scores()["val"]["count/cider"] == 24 and "Training on 120 captions of 24 photos" in first.err
    rows = [row for row in rows_of(own / "questions.csv") if len(row[0]) == len("photos/scène 0.jpg")]
    for options in ([], ["--data.val_share=0.1"]):
        run = fit(write_table(own_copy / "t.csv", COLUMNS, rows), *options)
        assert "5 folds, without captions, of t.csv: 10 images" in run.ok().err
        assert vqa_enrich.load(run.run_folder() / "checkpoints/best.ckpt").ask(own / rows[0][0], "Why?").caption


@pytest.mark.parametrize(
    ("options", "scored"),
    [([], "5 folds of questions.csv: 18 images"), (["--data.val_share=0.99"], "val split of questions.csv: 18 images")],
)
def test_photos_that_the_captioner_saw_are_trained_on_and_not_scored(fit, own_copy, options, scored):
    captions = write_table(own_copy / "captions.csv", ["image", "caption"], rows_of(own_copy / "captions.csv")[:30])
    fit(captions, "--data.train_on_val=true").ok()
    assert scored in fit(own_copy / "questions.csv", *options).ok().err


def test_a_model_that_was_never_validated_says_so_with_each_answer(cli, fit, own, photos, tmp_path):
    fit(own / "questions.csv", BLIND, "--data.train_on_val=true").ok()
    run = cli("ask", tmp_path / "runs/vqa.ckpt", photos[0], "Why?", "--json", "--explain", tmp_path / "why.html")
    assert run.json()["calibrated"] is False
    assert "not calibrated" in run.err and "not calibrated" in (tmp_path / "why.html").read_text()


def test_a_few_validation_photos_choose_no_epoch(fit, own):
    run = fit(
        own / "questions.csv",
        BLIND,
        "--data.val_share=0.2",
        "--trainer.max_epochs=12",
        "--model.optimization.learning_rate=0.3",
    )
    *epochs, reported = logged(run.run_folder(), "val/accuracy").values()
    assert reported == epochs[-1] < max(epochs)


@pytest.mark.parametrize(("limit", "value"), [("_LEAST_HELD_OUT", 1), ("_MOST_CROSS_VALIDATED", 100)])
def test_a_large_table_holds_out_a_tenth(own, monkeypatch, limit, value):
    def splits():
        data = OwnDataModule(str(own / "captions.csv"))
        data.may_cross_validate = True
        return data.splits_for("fit")

    assert splits() == ["train"]
    monkeypatch.setattr(own_module, limit, value)
    assert splits() == ["train", "val"]


def test_a_stop_among_the_folds_loses_no_training_and_changes_no_result(cli, start, fit_args, own, tmp_path):
    def command(name):
        return fit_args(own / "questions.csv", tmp_path, BLIND, "--trainer.max_epochs=8", f"--run.name={name}")

    unbroken = cli(*command("unbroken"))
    for number in (signal.SIGTERM, signal.SIGINT):
        # A shell has a background job ignore Ctrl-C, and its children too.
        process = start(
            *command(number.name), prelude=partial(signal.signal, signal.SIGINT, signal.default_int_handler)
        )
        process.wait_until(lambda process=process: "fold 2 of 5" in process.logged())
        process.send(number)
        assert process.outcome().status in (128 + number, -number)
        assert not (tmp_path / number.name / "checkpoints/best.ckpt").exists()
        resumed = cli("fit", "--resume", tmp_path / number.name)
        assert resumed.scores() == unbroken.scores() and "Epoch" not in resumed.err
        assert same_weights(weights_in(resumed.run_folder(), "best"), weights_in(unbroken.run_folder(), "best"))


def test_two_ranks_cross_validate_from_a_trained_model(on_ranks, fit_args, own, vqa, tmp_path):
    first, second = on_ranks(2, *fit_args(own / "questions.csv", tmp_path, f"--start_from={vqa}"))
    assert second.ok() and first.scores()["val"]["count/accuracy"] == len(rows_of(own / "questions.csv"))
    assert "at the start" in first.err and "fold 5 of 5" in first.err
