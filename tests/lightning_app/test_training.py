import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml

import vqa_enrich
from lightning_app.commands.training import train
from lightning_app.recipes import CONF, data_config, default_recipe
from lightning_app.vqa import VQAModule
from tests.processes import same_weights, weights_in
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.sources.captioner import FrozenCaptioner
from vqa_enrich.text.sentences import SentenceSettings

FROZEN_WORK = ("Encoding images", "Captioning images", "Parsing questions", "Encoding words", "Encoding questions")


def test_the_captioner_learns_to_tell_scenes_apart(cli, captioner_run, captioner, photos):
    assert captioner_run.scores()["val"]["token_accuracy"] > 70
    captions = {line.split("\t")[1] for line in cli("caption", captioner, photos[0].parent).ok().out.splitlines()}
    assert len(captions) > len(photos) / 2


def test_the_nmn_learns_what_the_question_alone_cannot_tell(vqa_run):
    assert vqa_run.scores()["val"]["accuracy"] > 55  # guessing gives about 40


@pytest.mark.parametrize(("run", "score"), [("captioner_run", "cider"), ("vqa_run", "accuracy")])
def test_a_run_reports_its_best_epoch(request, run, score):
    outcome = request.getfixturevalue(run)
    with (outcome.run_folder() / "metrics.csv").open() as file:
        epochs = [float(row[f"val/{score}"]) for row in csv.DictReader(file) if row[f"val/{score}"]]
    reported = outcome.scores()["val"][score]
    assert reported == pytest.approx(max(epochs))
    low, high, count = (outcome.scores()["val"][f"{part}/{score}"] for part in ("low", "high", "count"))
    assert low < reported < high and count == (17 if score == "cider" else 182)
    row = f"{score} {reported:.2f} {low:.1f} to {high:.1f} {count:.0f}"
    assert row.split() in [line.split() for line in outcome.out.splitlines()]
    assert len(outcome.out.splitlines()) < 10 and "Epoch 0" in outcome.err


@pytest.mark.parametrize("dataset", sorted(path.stem for path in (CONF / "data").iterdir()))
def test_every_data_set_fits_and_its_predictions_score_as_the_run_said(cli, fit, evaluate, root, captioner, dataset):
    captions = dataset in ("flickr8k", "coco")
    run = fit(dataset, *([] if captions else [f"--model.captioner={captioner}"]))
    checkpoint = run.run_folder() / "checkpoints/best.ckpt"
    results = evaluate("predict", checkpoint, "--config", data_config(dataset), "--data.predict_split=val").ok().out
    if dataset == "flickr8k":
        assert set(run.scores()) == {"val", "test"}
        assert len(json.loads(Path(results.strip()).read_text())) == 17
    elif captions:
        scores = cli("score", "captions", results.strip(), root / "coco/annotations/captions_val2014.json", "--json")
        assert scores.json().items() < run.scores()["val"].items()
    else:
        (annotations,) = (root / dataset).glob("*val2014_annotations.json")
        scores = cli("score", "vqa", results.strip(), annotations, "--json").json()
        assert scores["overall"] == run.scores()["val"]["accuracy"]


def test_test_splits_without_labels_are_predicted_and_not_scored(evaluate, root, vqa, captioner):
    asked = json.loads((root / "vqa1/OpenEnded_mscoco_test2015_questions.json").read_text())["questions"]
    answers = json.loads(Path(evaluate("predict", vqa).ok().out.strip()).read_text())
    assert [row["question_id"] for row in answers] == [row["question_id"] for row in asked]
    captions = json.loads(Path(evaluate("predict", captioner, "-c", data_config("coco")).ok().out.strip()).read_text())
    assert [row["image_id"] for row in captions] == list(range(9_000_113, 9_000_120))
    assert "no public labels" in evaluate("test", vqa).error()
    assert "no test split" in evaluate("predict", vqa, "--data.dataset=okvqa").error()


def test_a_second_run_repeats_no_frozen_work_and_trains_the_same_weights(fit, captioner, cold_cache):
    first, second = (fit("vqa1", f"--model.captioner={captioner}") for _ in range(2))
    assert [work in first.err for work in FROZEN_WORK] == [True] * 5
    assert [work in second.err for work in FROZEN_WORK] == [False] * 5
    assert len(list((cold_cache / "features").iterdir())) == 1  # both models share the encoder
    assert first.run_folder() != second.run_folder()
    assert same_weights(*(Checkpoint.read(r.run_folder() / "checkpoints/best.ckpt").weights for r in (first, second)))


def test_another_captioner_captions_again(fit, vqa_run, tmp_path):
    fit("coco", "--seed_everything=5").ok()
    log = fit("vqa1").ok().err
    assert "Captioning images" in log and "trained on 96 images of coco" in log


def test_the_frozen_captioner_is_bit_identical_and_in_eval_mode_after_vqa_training(
    fit_args, captioner, tmp_path, cold_cache
):
    before = Checkpoint.read(captioner).weights
    module = train(fit_args("vqa1", tmp_path, f"--model.captioner={captioner}", "--trainer.max_epochs=2")).model
    frozen = module.train().preprocessor.sources.captioner.network
    assert not any(part.training for part in frozen.modules())
    assert not any(parameter.requires_grad for parameter in frozen.parameters())
    fresh = FrozenCaptioner(Checkpoint.read(captioner), torch.device("cpu")).network
    features, words = torch.randn(2, 17, fresh.channels), torch.randint(4, len(fresh.words), (2, 1, 9))
    assert same_weights(frozen.state_dict(), fresh.state_dict())
    assert torch.equal(frozen(features, words).logits, fresh(features, words).logits)  # packed weights count too
    assert same_weights(Checkpoint.read(tmp_path / "vqa.ckpt").captioner().weights, before)


def test_ranks_with_no_captioner_train_one_on_the_same_split(on_ranks, fit_args, tiny_config, tmp_path):
    recipe = yaml.safe_load(Path(default_recipe("captioner")).read_text())
    recipe["model"]["init_args"] |= json.loads(tiny_config.read_text())["model"]["init_args"]
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe | {"trainer": {"max_epochs": 1}}))
    (tmp_path / "ids.txt").write_text("9000001\n9000002\n")
    options = [f"--run.captioner_recipe={tmp_path / 'recipe.yaml'}", f"--data.holdout={tmp_path / 'ids.txt'}"]
    run, other = on_ranks(2, *fit_args("vqa1", tmp_path / "runs", *options))
    assert other.ok() and len(list(tmp_path.glob("runs/captioner-coco-*"))) == 1
    assert "trained on 111 images of coco, with ids.txt held out" in run.ok().err
    assert str((tmp_path / "runs/captioner.ckpt").resolve()) in (run.run_folder() / "config.yaml").read_text()


def test_a_model_without_captions_needs_no_captioner(cli, fit, photos, tmp_path):
    fit("vqa1", "--model.network.use_caption=false").ok()
    assert not (tmp_path / "runs/captioner.ckpt").exists()
    assert (
        cli("ask", tmp_path / "runs/vqa.ckpt", photos[0], "Is there a red circle?", "--json").json()["caption"] is None
    )
    assert "without a captioner" in cli("caption", tmp_path / "runs/vqa.ckpt", photos[0]).error()


def test_no_run_overwrites_another(fit):
    fit("coco", "--run.name=trial").ok()
    assert "no run overwrites another" in fit("coco", "--run.name=trial").error()


def test_a_saved_config_repeats_its_run(cli, fit, captioner):
    first = fit("vqa1", f"--model.captioner={captioner}")
    assert cli("fit", "--config", first.run_folder() / "config.yaml").scores() == first.scores()


def test_training_stops_early_when_the_score_stalls(fit):
    stalled = ["--early_stopping.min_delta=1000", "--early_stopping.patience=2", "--trainer.max_epochs=9"]
    log = fit("coco", *stalled).ok().err
    assert "Epoch 2" in log and "Epoch 3" not in log


def test_a_run_that_ends_before_any_validation_keeps_its_weights(fit, tmp_path):
    run = fit("coco", "--trainer.max_steps=2")
    assert run.scores()["val"]["count/cider"] == 17 and torch.load(tmp_path / "runs/captioner.ckpt")["global_step"] == 2
    assert same_weights(weights_in(run.run_folder(), "final"), weights_in(run.run_folder()))


def test_loader_workers_change_nothing(fit):
    assert fit("coco", "--data.workers=1").scores() == fit("coco").scores()


def test_the_demo_ends_with_an_answer(cli, tiny_config, bert, tmp_path, monkeypatch):
    shutil.copytree(bert, tmp_path / SentenceSettings.name)  # a folder of that name stands in for the hub
    monkeypatch.chdir(tmp_path)
    short = json.loads(tiny_config.read_text()) | {"trainer": {"max_epochs": 1, "limit_train_batches": 3}}
    (tmp_path / "short.yaml").write_text(json.dumps(short))
    lines = cli("demo", "--folder", tmp_path, "--config", tmp_path / "short.yaml").ok().out.splitlines()
    question = next(line.removeprefix("Question: ") for line in lines if line.startswith("Question: "))
    assert lines[-1].split()[:2] == [
        "Answer:",
        cli("ask", tmp_path / "vqa.ckpt", tmp_path / "scene.png", question).out[:-1],
    ]
    assert f"Caption:  {vqa_enrich.load(tmp_path / 'captioner.ckpt').caption(tmp_path / 'scene.png')}" in lines


def test_overfitting_takes_the_same_batch_in_each_epoch(fit, monkeypatch):
    batches, loss = [], VQAModule.loss
    monkeypatch.setattr(VQAModule, "loss", lambda self, batch: batches.append(batch.targets) or loss(self, batch))
    fit("vqa1", "--model.network.use_caption=false", "--trainer.overfit_batches=1", "--trainer.max_epochs=2").ok()
    assert len(batches) == 2 and torch.equal(*batches)
