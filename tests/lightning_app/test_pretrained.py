"""Pretrained captioners and repliers, and an encoder whose top layers are trained."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import vqa_enrich
from data_modules.vqa import VQADataModule
from tests import generative_models
from tests.own_files import write_table
from tests.servers import Server
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.generative.model import GenerativeModel
from vqa_enrich.vision.encoder import TopLayers

WHEN = "When is it?"
NO_CAPTIONS = "--model.network.use_caption=false"


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return generative_models.write_vision_language_model(tmp_path_factory.mktemp("models") / "tiny-vlm")


@pytest.fixture(scope="module")
def plain_captioner(tmp_path_factory):
    return generative_models.write_plain_captioner(tmp_path_factory.mktemp("models") / "tiny-blip")


@pytest.fixture(scope="module")
def shots(tmp_path_factory):
    """Noisy photos, of which the even ones are dark."""
    folder, random = tmp_path_factory.mktemp("shots"), np.random.default_rng(0)
    for number in range(72):
        pixels = random.integers(-20, 20, (8, 8, 3)) + (235 if number % 2 else 30)
        Image.fromarray(pixels.astype(np.uint8)).resize((64, 64)).save(folder / f"{number}.png")
    return folder


def table_of(shots, name, answer, training=12):
    """Past the first photos, all are for validation. With `training` at 0, the table names no split."""
    rows = [[f"{n}.png", WHEN, answer(n), ("train" if n < training else "val") if training else ""] for n in range(72)]
    return write_table(shots / name, ["image", "question", "answer", "split"], rows)


def time_of(number):
    return "day" if number % 2 else "night"


@pytest.fixture(scope="module")
def beyond_training(shots):
    """Training has none of the validation answers."""
    return table_of(shots, "beyond.csv", lambda n: f"hour {n}" if n < 12 else time_of(n))


@pytest.fixture(scope="module")
def replied(cli, fit_args, beyond_training, vlm, tmp_path_factory):
    options = [NO_CAPTIONS, f"--model.network.replier.name={vlm}"]
    return cli(*fit_args(beyond_training, tmp_path_factory.mktemp("runs"), *options)).ok()


def accuracy_of(run):
    return float(run.table()[1].split()[1])


def best_of(run):
    return run.run_folder() / "checkpoints/best.ckpt"


def test_a_reply_becomes_the_answer_and_says_where_it_came_from(cli, replied, shots, tmp_path):
    assert replied.scores()["val"]["accuracy"] == 100 and replied.scores()["val"]["ece_percent"] < 15
    assert "tiny-vlm may have seen (training data unknown)" in replied.err
    page = tmp_path / "why.html"
    answer = cli("ask", best_of(replied), shots / "20.png", WHEN, "--json", "--explain", page).json()
    assert (answer["answer"], answer["source"], answer["reply"]) == ("night", "tiny-vlm", "night")
    assert answer["calibrated"] and answer["confidence"] > 0.8
    assert "tiny-vlm was asked. It replied &ldquo;night&rdquo;" in page.read_text()
    assert "That changed the answer" in page.read_text()
    assert "reply of tiny-vlm" in cli("ask", best_of(replied), shots / "21.png", WHEN).ok().err


def test_a_replier_joins_a_trained_model_in_each_interface(cli, fit, start, beyond_training, replied, shots, vlm):
    alone, photo = best_of(fit(beyond_training, NO_CAPTIONS)), shots / "20.png"
    assert vqa_enrich.load(alone, "cpu").ask(photo, WHEN).reply is None

    answer = vqa_enrich.load(alone, "cpu", replier=vlm).ask(photo, WHEN)
    assert (answer.answer, answer.source, answer.calibrated) == ("night", "tiny-vlm", False)
    asked = cli("ask", alone, photo, WHEN, "--replier", vlm).ok()
    assert asked.out == "night\n" and "without this replier" in asked.err
    server = Server.of(start("serve", alone, "--port=0", "--replier", vlm))
    assert server.post("ask", photo, WHEN).json()[0]["answer"] == "night"

    own = [vqa_enrich.load(best_of(replied), "cpu", replier=name).ask(photo, WHEN) for name in (None, vlm)]
    assert own[0] == own[1], "its own replier keeps the blend that was fitted"


def test_a_captioner_takes_no_replier(captioner, vlm):
    with pytest.raises(vqa_enrich.UserError, match="a VQA model is needed"):
        vqa_enrich.load(captioner, "cpu", replier=vlm)


def test_a_reply_stays_among_the_choices_and_a_question_stays_text(replied, shots):
    model = vqa_enrich.load(best_of(replied), "cpu")
    chosen = model.ask(shots / "20.png", WHEN, ["hour 1", "hour 2", "hour 3"])
    assert chosen.reply == "night" and chosen.answer.startswith("hour")
    assert model.ask(shots / "21.png", "When <image> is {it}?").reply == "day"


def test_replies_are_cached_and_the_replier_is_asked_only_where_the_network_is_unsure(evaluate, replied, monkeypatch):
    monkeypatch.setattr(GenerativeModel, "generate", None)
    assert evaluate("validate", best_of(replied)).table() == replied.table()
    for option in ("below=0", "name=null"):
        alone = evaluate("validate", best_of(replied), f"--model.network.replier.{option}")
        assert accuracy_of(alone) == 0


def test_a_replier_that_is_no_use_on_a_table_changes_no_answer(fit, shots, vlm):
    table = table_of(shots, "opposite.csv", lambda number: time_of(number + 1))
    options = [NO_CAPTIONS, f"--model.network.replier.name={vlm}", "--model.network.replier.below=1"]
    run = fit(table, *options, "--trainer.max_epochs=6", "--trainer.check_val_every_n_epoch=6")
    answer = vqa_enrich.load(best_of(run), "cpu").ask(shots / "20.png", WHEN)
    assert run.scores()["val"]["accuracy"] == 100
    assert (answer.answer, answer.source, answer.reply) == ("day", "network", "night")


def test_folds_set_the_blend_of_a_small_table(fit, shots, vlm):
    table = table_of(shots, "small.csv", lambda n: time_of(n) if n > 8 else "never", training=0)
    options = ["--model.network.max_answers=1", "--model.network.replier.below=1", NO_CAPTIONS]
    run = fit(table, f"--model.network.replier.name={vlm}", *options)
    assert run.scores()["val"]["accuracy"] == pytest.approx(100 * 63 / 72) and "training data unknown" in run.err
    answers = [vqa_enrich.load(best_of(run), "cpu").ask(shots / f"{n}.png", WHEN) for n in (20, 21)]
    assert [(answer.answer, answer.calibrated) for answer in answers] == [("night", True), ("day", True)]


def test_two_ranks_set_the_blend_of_one(on_ranks, fit_args, replied, beyond_training, vlm, tmp_path, cold_cache):
    options = [NO_CAPTIONS, f"--model.network.replier.name={vlm}", "--data.batch_size=4"]
    first, second = on_ranks(2, *fit_args(beyond_training, tmp_path, *options))
    assert second.ok() and first.scores()["val"]["accuracy"] == 100
    ours, theirs = (Checkpoint.read(best_of(run)).weights["blend.weights"] for run in (first, replied))
    torch.testing.assert_close(ours, theirs, atol=0.3, rtol=0)


def test_a_trained_model_takes_a_replier_but_keeps_what_its_program_decides(evaluate, vqa, vlm, photos, monkeypatch):
    asked, generate = [], GenerativeModel.generate
    monkeypatch.setattr(GenerativeModel, "generate", lambda *a, **k: asked.extend(a[1]) or generate(*a, **k))
    evaluate("validate", vqa, f"--model.network.replier.name={vlm}", "--model.network.replier.below=1").ok()
    assert any("What color" in question for question in asked)
    assert not any(" left of " in question and question.startswith("Is") for question in asked)


@pytest.mark.parametrize("name", ["vlm", "plain_captioner"])
def test_a_pretrained_captioner_is_read_and_exported_with_a_text_replier(
    request, cli, fit, beyond_training, shots, tmp_path, name
):
    captioner = shutil.copytree(request.getfixturevalue(name), tmp_path / "describer")
    reader = generative_models.write_text_model(tmp_path / "reader")
    run = fit(beyond_training, f"--model.captioner={captioner}", f"--model.network.replier.name={reader}")
    assert run.scores()["val"]["accuracy"] == 100 and "which describer may have seen" in run.err
    assert cli("fit", "--resume", run.run_folder()).table() == run.table()

    cli("export", best_of(run), tmp_path / "export").ok()
    shutil.rmtree(captioner)
    shutil.rmtree(reader)
    assert "describer, whose training data is unknown" in (tmp_path / "export/README.md").read_text()
    model = vqa_enrich.load(shutil.move(tmp_path / "export", tmp_path / "moved"), "cpu")
    assert model.caption([shots / "20.png", shots / "21.png"]) == ["a dark photo", "a light photo"]
    answer = model.ask(shots / "20.png", WHEN)
    assert (answer.answer, answer.caption, answer.source) == ("night", "a dark photo", "reader")
    assert model.ask(shots / "20.png", WHEN, caption="a light photo").answer == "day"


def test_a_model_of_the_wrong_kind_is_refused_before_any_encoding(fit, encoder, plain_captioner, tmp_path, cold_cache):
    (reader := tmp_path / "reader").mkdir()
    (reader / "config.json").write_text(json.dumps({"architectures": ["T5ForConditionalGeneration"]}))
    assert "SiglipModel, which writes no text" in fit("vqa1", f"--model.captioner={encoder}").error()
    assert "can't describe a photo" in fit("vqa1", f"--model.captioner={reader}").error()
    assert "hub did not give it" in fit("vqa1", "--model.captioner=nobody/nothing").error()
    assert "no checkpoint file" in fit("vqa1", "--model.captioner=nowhere/captioner.ckpt").error()
    assert "takes no questions" in fit("vqa1", NO_CAPTIONS, f"--model.network.replier.name={plain_captioner}").error()
    assert "from 0 to 1" in fit("vqa1", NO_CAPTIONS, "--model.network.replier.below=50").error()
    assert not (cold_cache / "features").exists()


def test_tuned_layers_start_from_the_frozen_model_and_are_trained_and_stored(cli, fit, evaluate, vqa, root, tmp_path):
    tuned = "--model.network.tuned_layers=1"
    exact = "--model.network.encoder.precision=float32"
    before, after = (accuracy_of(evaluate("validate", vqa, exact, *options)) for options in ([], [tuned]))
    assert after == pytest.approx(before, abs=1.5)  # the cache's float16 may tip an answer or two

    run = fit("vqa1", tuned, NO_CAPTIONS)
    stored = Checkpoint.read(best_of(run))
    pretrained = TopLayers(stored.settings().encoder, 1).state_dict()
    moved = {name for name, weight in pretrained.items() if not torch.equal(weight, stored.weights[f"encoder.{name}"])}
    assert any("layers.0.mlp" in name for name in moved) and not any("head" in name for name in moved)

    results = Path(evaluate("predict", best_of(run), "--data.predict_split=val").ok().out.strip())
    photo, questions = VQADataModule(root=root).split("val").examples[0]
    cli("export", best_of(run), tmp_path / "export").ok()
    answers = [a.answer for a in vqa_enrich.load(tmp_path / "export").ask(photo.path, [q.text for q in questions])]
    assert answers == [row["answer"] for row in json.loads(results.read_text())[: len(answers)]]
    assert "tuned_layers=1" in evaluate("validate", best_of(run), "--model.network.tuned_layers=0").error()


def test_a_run_goes_on_with_a_replier_and_tuned_layers_that_it_began_without(cli, fit, beyond_training, vlm):
    run = fit(beyond_training, NO_CAPTIONS)
    added = [f"--model.network.replier.name={vlm}", "--model.network.tuned_layers=1", "--trainer.max_epochs=2"]
    resumed = cli("fit", "--resume", run.run_folder(), *added)
    assert (accuracy_of(run), accuracy_of(resumed)) == (0, 100)


def test_only_layers_that_a_siglip_encoder_has_can_be_tuned(fit, cnn):
    assert "has 1. Lower it" in fit("vqa1", NO_CAPTIONS, "--model.network.tuned_layers=2").error()
    options = [NO_CAPTIONS, "--model.network.tuned_layers=1", f"--model.network.encoder.name={cnn}"]
    assert "for SigLIP encoders" in fit("vqa1", *options).error()
