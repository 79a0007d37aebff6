"""What the default recipes add: their schedules, the second stage, weak training captions and calibration."""

import json

import pytest
import torch

import vqa_enrich
from data_modules.vqa import VQADataModule
from lightning_app.commands.training import train
from tests.processes import logged
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.cache import MemoryCache
from vqa_enrich.metrics.calibration import expected_calibration_error
from vqa_enrich.metrics.vqa import credit
from vqa_enrich.sources.base import Asked
from vqa_enrich.sources.captioner import FrozenCaptioner

HALF = ["--trainer.max_epochs=2", "--model.self_critical.share=0.5", "--trainer.log_every_n_steps=1"]


@pytest.mark.parametrize(
    ("options", "epochs"),
    [
        (["--length.usual_steps=12"], 2),
        (["--length.usual_steps=3"], 2),
        (["--length.usual_steps=48"], 4),
        (["--length.usual_steps=48", "--trainer.max_epochs=1"], 1),
        (["--length.usual_steps=48", "--trainer.max_steps=6"], 3),
    ],
)
def test_small_data_gets_more_epochs_unless_the_user_sets_an_end(fit_args, tmp_path, options, epochs):
    unset = ["--trainer.max_epochs=null", "--length.epochs=2", "--trainer.limit_train_batches=2"]
    args = fit_args("vqa1", tmp_path, "--model.network.use_caption=false", *unset, *options)
    assert train(args).trainer.global_step == 2 * epochs


def test_the_second_stage_takes_its_share_with_a_rate_of_its_own(fit):
    monitor = '--trainer.callbacks={"class_path": "lightning.pytorch.callbacks.LearningRateMonitor"}'
    folder = fit("coco", *HALF, monitor).run_folder()
    assert list(logged(folder, "train/reward")) == list(range(12, 24))
    rates = list(logged(folder, "lr-Adam/pg1").values())
    assert (rates[0], rates[12]) == pytest.approx((2e-3, 4e-5)) and rates[11] < 1e-4 and rates[23] < 1e-6
    assert not logged(fit("coco", *HALF, "--model.self_critical.share=0").run_folder(), "train/reward")


def test_a_run_that_resumes_in_the_second_stage_goes_on_in_it(cli, fit):
    kept = ["--trainer.max_epochs=4", "--checkpoint.save_top_k=-1", "--checkpoint.filename=e{epoch}"]
    folder = fit("coco", *HALF, *kept).run_folder()
    (third,) = (folder / "checkpoints").glob("*2.ckpt")
    resumed = cli("fit", "--config", folder / "config.yaml", "--ckpt_path", third).run_folder()
    assert list(logged(resumed, "train/reward")) == list(range(36, 48))


def test_only_the_captioners_own_training_images_get_sampled_captions(captioner, root, tmp_path):
    (tmp_path / "ids.txt").write_text("9000100\n")
    train = VQADataModule(root=root, holdout=tmp_path / "ids.txt").split("train")
    frozen, cache = FrozenCaptioner(Checkpoint.read(captioner), torch.device("cpu"), 0.8), MemoryCache()
    asked = Asked.of(train, for_training=True)
    searched, read = (
        frozen.captions(asked.photos, cache),
        dict(zip(asked.image, frozen.texts(asked, cache), strict=True)),
    )
    changed = [read[image] != best for image, best in enumerate(searched)]
    assert sum(changed[:96]) > 48 and changed[96:] == [False] * 16
    assert frozen.texts(Asked.of(train), cache) == [searched[image] for image in asked.image]


def test_the_reported_calibration_error_is_that_of_ask_on_images_that_set_no_temperature(vqa_run, vqa, root):
    model, val = vqa_enrich.load(vqa, "cpu"), VQADataModule(root=root).split("val")
    odd = [example for example, digest in zip(val.examples, val.digests, strict=True) if int(digest, 16) % 2]
    asked = [(model.ask(photo.path, q.text), q.answers) for photo, questions in odd for q in questions]
    credits = [credit(answer.answer, truths) for answer, truths in asked]
    error = expected_calibration_error([answer.confidence for answer, _ in asked], credits, range(len(asked)))
    assert error.value == pytest.approx(vqa_run.scores()["val"]["ece_percent"], abs=0.05)
    assert Checkpoint.read(vqa).weights["calibration.temperatures"].tolist() != [1, 1, 1]


@pytest.mark.parametrize("side", [0, 1])
def test_temperatures_come_from_one_half_of_the_validation_images(fit, own_root, side):
    def temperatures():
        run = fit("vqa1", "--model.network.use_caption=false", f"--data.root={own_root}")
        return Checkpoint.read(run.run_folder() / "checkpoints/best.ckpt").weights["calibration.temperatures"]

    before, val = temperatures(), VQADataModule(root=own_root).split("val")
    spoilt = {e.photo.id for e, digest in zip(val.examples, val.digests, strict=True) if int(digest, 16) % 2 == side}
    path = own_root / "vqa1/mscoco_val2014_annotations.json"
    content = json.loads(path.read_text())
    for row in content["annotations"]:
        for answer in row["answers"] if row["image_id"] in spoilt else []:
            answer["answer"] = "zebra"
    path.write_text(json.dumps(content))
    assert torch.equal(temperatures(), before) == (side == 1)


def test_the_default_recipes_work_on_an_encoder_with_no_text_tower_and_say_so(cli, fit, cnn, vqa_run, photos, tmp_path):
    for dataset, part in (("coco", "decoder.ground_words"), ("vqa1", "match_answers")):
        log = fit(dataset, f"--model.network.encoder.name={cnn}").ok().err
        assert f"{cnn} has no text tower" in log and part in log and "text tower" not in vqa_run.err
    assert 0 < cli("ask", tmp_path / "runs/vqa.ckpt", photos[0], "Is the zebra red?", "--json").json()["confidence"] < 1


def test_grounding_does_not_drown_the_words_where_wide_features_vary_little(fit, make_encoder):
    wide = [f"--model.network.encoder.name={make_encoder(0, width=768)}", "--model.network.decoder.width=256"]
    run = fit("coco", *wide, "--trainer.max_epochs=5", "--trainer.check_val_every_n_epoch=5")
    assert run.scores()["val"]["token_accuracy"] > 30  # the full rate gives 12
