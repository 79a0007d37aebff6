"""Training on a user's tables, from nothing or from a checkpoint."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

import vqa_enrich
from lightning_app.commands.training import train
from lightning_app.vqa import VQAModule
from tests.own_files import rows_of, write_table
from tests.processes import logged, same_weights, weights_in
from vqa_enrich.checkpoints.checkpoint import Checkpoint

COLUMNS = ["image", "question", "answer"]
FROZEN = "--model.optimization.learning_rate=1e-12"


def test_both_models_train_on_tables_and_the_run_has_a_report(cli, fit, own, tmp_path):
    first = fit(own / "captions.csv", "--data.val_share=0.3")
    assert "The best captions" in (first.run_folder() / "report.html").read_text()
    run = fit(own / "questions.csv", "--trainer.max_epochs=3", "--data.val_share=0.3")
    assert "images of captions.csv" in run.ok().err
    page, scores = (run.run_folder() / "report.html").read_text(), run.scores()["val"]
    assert re.search(
        rf"how many</th><td[^>]*>{scores['question_type/how many']:.2f}</td><td[^>]*>[\d.]+ to [\d.]+<", page
    )
    curve = re.search(r'Accuracy, %</figcaption>.*?points="(.*?)"', page, re.DOTALL)[1]
    assert len(curve.split()) == 3
    assert 'src="http' not in page and "<script" not in page

    again = ["--config", run.run_folder() / "config.yaml", "--ckpt_path", tmp_path / "runs/vqa.ckpt"]
    results = cli("predict", *again, "--data.predict_split=val").ok().out.strip()
    graded = cli("score", "vqa", results, own / "questions.csv", "--subset", "--json").json()
    assert graded["overall"] == pytest.approx(scores["accuracy"])
    assert "was trained on" in cli("test", *again).error()


def test_with_no_captioner_a_table_trains_at_once_without_captions(cli, fit, own, tmp_path):
    run = fit(own / "questions.csv", "--data.val_share=0.3", f"--data.root={tmp_path / 'nothing'}").ok()
    assert "reads no captions. To add them, name a CAPTIONER" in run.err
    assert vqa_enrich.load(tmp_path / "runs/vqa.ckpt").ask(own / "photos/scène 1.jpg", "What is it?").caption is None
    assert cli("fit", "--resume", run.run_folder()).table() == run.table()


def test_a_table_that_names_a_captioner_recipe_gets_one_from_flickr8k(fit, own, encoder, tmp_path):
    network = {"encoder": {"name": str(encoder), "grid": 4}, "decoder": {"width": 32}, "search": {"max_words": 4}}
    recipe = {
        "base": "captioner/default.yaml",
        "model": {"init_args": {"network": network}},
        "trainer": {"max_steps": 2},
    }
    (tmp_path / "quick.yaml").write_text(json.dumps(recipe))
    run = fit(own / "questions.csv", f"--run.captioner_recipe={tmp_path / 'quick.yaml'}")
    assert "96 images of flickr8k" in run.ok().err


def test_one_validation_photo_does_not_keep_the_first_epoch(cli, fit, own, tmp_path):
    run = fit(own / "captions.csv", "--data.val_share=0", "--trainer.max_epochs=3")
    assert run.scores()["val"]["cider"] == 0
    assert same_weights(weights_in(run.run_folder(), "best"), weights_in(run.run_folder()))

    unlabelled = write_table(tmp_path / "t.csv", ["image"], [[own / "photos/scène 1.jpg"]])
    options = ["--dataset", unlabelled, f"--trainer.default_root_dir={tmp_path}"]
    results = cli("predict", "--ckpt_path", tmp_path / "runs/captioner.ckpt", *options).ok().out.strip()
    (row,) = json.loads(Path(results).read_text())
    assert row["caption"] == vqa_enrich.load(tmp_path / "runs/captioner.ckpt").caption(row["image"])


def test_a_table_trains_on_two_ranks(on_ranks, fit_args, own, captioner, tmp_path):
    first, second = on_ranks(2, *fit_args(own / "questions.csv", tmp_path, f"--model.captioner={captioner}"))
    assert (
        second.ok() and f"{first.scores()['val']['accuracy']:.2f}" in (first.run_folder() / "report.html").read_text()
    )


def test_answers_stay_as_typed(fit, own_copy, tmp_path):
    asked = {"Who is it?": "None", "Where is it?": "NA", "Which is it?": "007", "How many?": "0", "Why?": "7"}
    rows = [[f"photos/scène {number}.jpg", *pair] for number in range(24) for pair in asked.items()]
    options = [
        "--model.network.use_caption=false",
        "--trainer.max_epochs=12",
        "--model.optimization.learning_rate=0.01",
    ]
    fit(write_table(own_copy / "t.csv", COLUMNS, rows, delimiter=";"), *options, "--data.train_on_val=true").ok()
    answers = vqa_enrich.load(tmp_path / "runs/vqa.ckpt").ask(own_copy / rows[0][0], asked)
    assert [answer.answer for answer in answers] == list(asked.values())


def test_photos_in_other_forms_train_the_same_weights(fit, own_copy):
    (held_out := own_copy / "held.txt").write_text("scène 0.jpg")  # or the files' new bytes would choose anew

    def weights():
        return weights_in(fit(own_copy / "captions.csv", f"--data.holdout={held_out}").run_folder())

    clean, exif = weights(), Image.Exif()
    exif[0x0112] = 6
    for number, path in enumerate(sorted((own_copy / "photos").iterdir())):
        photo = Image.open(path).rotate(90, expand=True).convert(["RGBA", "CMYK", "RGB"][number % 3])
        photo.save(path, ["PNG", "TIFF", "WEBP"][number % 3], exif=exif, lossless=True)
    assert same_weights(weights(), clean)


def test_a_public_photo_that_was_cropped_is_known_by_its_name(evaluate, root, vqa, tmp_path):
    rows = []
    for path in sorted((root / "coco/train2014").iterdir())[:4]:
        Image.open(path).crop((0, 0, 99, 99)).save(tmp_path / path.name)
        rows.append([path.name, "Why?", "no"])
    assert (
        "trained on 4 of the 4"
        in evaluate("test", vqa, "--dataset", write_table(tmp_path / "t.csv", COLUMNS, rows)).error()
    )


def test_signs_tell_answers_apart_in_training_and_its_score(fit, own_copy):
    rows = [[f"photos/scène {n}.jpg", "Which?", *(("A+", "train") if n < 16 else ("A-", "val"))] for n in range(24)]
    run = fit(write_table(own_copy / "t.csv", [*COLUMNS, "split"], rows), "--model.network.use_caption=false")
    assert run.scores()["val"]["accuracy"] == 0


def test_a_fit_says_what_it_took_and_left_out(fit, own_copy):
    answers = ["A+", "A+", "a +", "A-", "B", "B"]
    rows = [[f"photos/scène {number // 2}.jpg", "Which?", answer] for number, answer in enumerate(answers)]
    options = ["--data.train_on_val=true", "--data.drop_bad_rows=true"]
    table = write_table(own_copy / "t.csv", COLUMNS, [*rows, ["absent.jpg", "Why?", "no"]])
    log = fit(table, *options, "--model.network.use_caption=false", "--model.network.max_answers=2").ok().err
    assert "Took 6 rows on 3 photos" in log and "has 1 bad row" in log
    assert "with 2 answers. Left out: 1 rarer answers past network.max_answers=2, and so 1 questions" in log

    rows = [[f"photos/scène {number}.jpg", "a dog " * words] for number, words in enumerate([25, 25, 70])]
    table = write_table(own_copy / "captions.csv", ["image", "caption"], rows)
    run = fit(table, *options, "--model.network.search.max_words=30")
    assert "3 captions of 3 photos, with 2 words" in run.ok().err and "the ends of 1 captions" in run.err
    assert Checkpoint.read(run.run_folder() / "checkpoints/final.ckpt").settings().search.max_words == 100


@pytest.mark.parametrize("caption", ["एक नीला वृत्त", "一个蓝色的圆", "วงกลมสีน้ำเงิน"])
def test_a_caption_in_another_script_is_written_as_it_was_typed(fit, own_copy, tmp_path, caption):
    table = write_table(
        own_copy / "captions.csv", ["image", "caption"], [[f"photos/scène {n}.jpg", caption] for n in range(8)]
    )
    options = ["--trainer.max_epochs=60", "--model.optimization.learning_rate=0.01", "--model.self_critical.share=0"]
    fit(table, *options, "--data.train_on_val=true").ok()
    assert vqa_enrich.load(tmp_path / "runs/captioner.ckpt").caption(own_copy / "photos/scène 9.jpg") == caption


def test_a_photo_with_very_many_questions_spreads_over_batches(fit_args, own_copy, tmp_path, monkeypatch):
    rows = [[f"photos/scène {n if n < 4 else 0}.jpg", f"Is it {n % 7}?", str(n % 7)] for n in range(1500)]
    table, batches, loss = write_table(own_copy / "t.csv", COLUMNS, rows), [], VQAModule.loss
    monkeypatch.setattr(
        VQAModule, "loss", lambda self, batch: batches.append(batch.targets.argmax(1)) or loss(self, batch)
    )
    train(fit_args(table, tmp_path, "--model.network.use_caption=false", "--data.train_on_val=true"))
    assert len(batches) == 4 and max(map(len, batches)) <= 8 * 64
    assert sorted(torch.cat(batches).bincount().tolist()) == [214] * 5 + [215] * 2  # each question once


@pytest.fixture
def renamed(own_copy):
    """The tables, with words that the scenes' models have never met."""
    for name in ("captions.csv", "questions.csv"):
        text = (own_copy / name).read_text().replace("red", "crimson").replace("circle", "disc")
        (own_copy / name).write_text(text)
    return own_copy


def test_a_captioner_starts_from_a_checkpoint_and_learns_new_words(fit, renamed, captioner, photos):
    def trained(*options):
        run = fit(renamed / "captions.csv", f"--start_from={captioner}", *options)
        return run.run_folder() / "checkpoints/last.ckpt"

    before, untouched = Checkpoint.read(captioner), Checkpoint.read(trained(FROZEN))
    assert untouched.manifest.vocabularies["words"][:-2] == before.manifest.vocabularies["words"]
    for name, weight in before.weights.items():
        torch.testing.assert_close(
            untouched.weights[name][: len(weight)] if weight.ndim else untouched.weights[name], weight
        )
    assert untouched.weights["decoder.grounding.text_space.vectors"][-2:].any(1).all()
    assert re.fullmatch(
        r"96 images of coco, then \d+ images of captions.csv", untouched.manifest.trained_on.description
    )
    learnt = trained("--trainer.max_epochs=20", "--model.optimization.start_rate=1")
    text = " ".join(vqa_enrich.load(learnt).caption(photos))
    assert "crimson" in text and "disc" in text


def test_a_vqa_model_starts_from_a_checkpoint_and_learns_new_answers(cli, fit, renamed, vqa, photos, tmp_path):
    start = shutil.copy(vqa, tmp_path / "start.ckpt")
    table, question = renamed / "questions.csv", "What color is the square?"
    untouched = vqa_enrich.load(fit(table, f"--start_from={start}", FROZEN).run_folder() / "checkpoints/last.ckpt")
    colors = ["red", "green", "blue", "yellow"]
    for photo in photos[:6]:
        assert untouched.ask(photo, question, colors).answer == vqa_enrich.load(vqa).ask(photo, question, colors).answer

    def highest_rate():
        return torch.load(run / "checkpoints/last.ckpt")["optimizer_states"][0]["param_groups"][0]["initial_lr"]

    run = fit(
        table, f"--start_from={start}", "--trainer.max_epochs=8", "--model.optimization.learning_rate=0.05"
    ).run_folder()
    assert highest_rate() == pytest.approx(0.01)
    start.unlink()
    cli("fit", "--resume", run, "--trainer.max_epochs=16").ok()
    assert highest_rate() == pytest.approx(0.01)
    model = vqa_enrich.load(run / "checkpoints/last.ckpt")
    assert {"crimson", "disc"} <= {model.ask(renamed / image, text).answer for image, text, _ in rows_of(table)[:120]}
    assert "--start_from" in fit(table, f"--ckpt_path={vqa}").error()


@pytest.mark.parametrize("options", [[], ["--data.val_share=0.3"]])
def test_the_starting_weights_stay_unless_training_beats_them(cli, fit, own, vqa, photos, tmp_path, options):
    ruinous = ["--model.optimization.learning_rate=5", "--trainer.max_epochs=2"]
    start = shutil.copy(vqa, tmp_path / "start.ckpt")
    run = fit(own / "questions.csv", f"--start_from={start}", *options, *ruinous)
    folder, before = run.run_folder(), Checkpoint.read(vqa)
    assert (
        "keeps the starting weights" in run.err and f"was {run.scores()['val']['accuracy']:.2f} at the start" in run.err
    )
    assert same_weights(weights_in(folder, "best"), before.weights) and not same_weights(
        weights_in(folder, "trained"), before.weights
    )
    assert vqa_enrich.load(tmp_path / "runs/vqa.ckpt").ask(photos[0], "Why?") == vqa_enrich.load(vqa).ask(
        photos[0], "Why?"
    )

    branch = ["--config", folder / "config.yaml", "--ckpt_path", folder / "checkpoints/best.ckpt", "--start_from=null"]
    assert "--start_from" in cli("fit", *branch).error()
    start.unlink()
    assert "keeps the starting weights" in cli("fit", "--resume", folder, "--trainer.max_epochs=3").ok().err


def test_trained_weights_that_beat_the_start_are_kept(fit, renamed, vqa):
    (table := renamed / "t.csv").write_text(
        re.sub(r",(yes|no)\n", ",perhaps\n", (renamed / "questions.csv").read_text())
    )
    run = fit(table, f"--start_from={vqa}", "--trainer.max_epochs=6", "--model.optimization.learning_rate=0.05")
    assert "keeps the starting" not in run.ok().err
    assert "perhaps" in Checkpoint.read(run.run_folder() / "checkpoints/best.ckpt").manifest.vocabularies["answers"]


def test_both_stages_of_a_started_captioner_take_the_lower_rate(fit, own, captioner):
    monitor = '--trainer.callbacks={"class_path": "lightning.pytorch.callbacks.LearningRateMonitor"}'
    options = ["--trainer.max_epochs=2", "--model.self_critical.share=0.5", "--trainer.log_every_n_steps=1", monitor]
    run = fit(own / "captions.csv", f"--start_from={captioner}", "--data.train_on_val=true", *options)
    rates = logged(run.run_folder(), "lr-Adam/pg1")
    assert (rates[0], rates[3]) == pytest.approx((0.2 * 2e-3, 0.2 * 4e-5))


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("questions.csv", ",red", ",crimson", "lacks (crimson)"),
        ("questions.csv", ",yes", ",no", "other rows"),
        ("captions.csv", "red", "crimson", "lacks (crimson)"),
    ],
)
def test_a_run_does_not_go_on_with_a_table_that_has_changed(cli, fit, own_copy, captioner, name, old, new, cause):
    options = [f"--model.captioner={captioner}"] * (name == "questions.csv")
    folder, text = fit(own_copy / name, "--data.val_share=0.2", *options).run_folder(), (own_copy / name).read_text()
    (own_copy / name).write_text(text.replace(old, new))
    error = cli("fit", "--resume", folder, "--trainer.max_epochs=2").error()
    assert cause in error and "--start_from" in error
    header, *rows = text.splitlines()
    (own_copy / name).write_text("\n".join([header, *rows[::-1]]))
    cli("fit", "--resume", folder, "--trainer.max_epochs=2").ok()
