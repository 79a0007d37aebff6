"""Our DataModules and LightningModules, apart and in a user's own Trainer."""

import shutil

import pytest
import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import vqa_enrich
from data_modules.coco import CocoDataModule
from data_modules.own import OwnDataModule
from data_modules.vqa import VQADataModule
from lightning_app.captioner import CaptionerModule
from lightning_app.vqa import VQAModule
from tests.processes import same_weights
from vqa_enrich.captioning.captioner import CaptionerSettings
from vqa_enrich.inputs.rows import split_from_rows
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.preprocessing.questions import QuestionPreprocessor
from vqa_enrich.text.sentences import SentenceSettings
from vqa_enrich.vision.settings import EncoderSettings


@pytest.fixture
def settings(encoder):
    return NMNSettings(
        EncoderSettings(str(encoder), grid=4), sentence=SentenceSettings(None), use_caption=False, width=32
    )


def trainer(**options):
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": False,
    }
    return Trainer(accelerator="cpu", **quiet | options)


def test_a_data_module_needs_no_trainer_and_no_model(root, own, encoder, bert, tmp_path, monkeypatch):
    for name, folder in ((EncoderSettings.name, encoder), (SentenceSettings.name, bert)):
        shutil.copytree(folder, tmp_path / name)  # a folder of that name stands in for the hub
    monkeypatch.chdir(tmp_path)
    data = VQADataModule(root=root, batch_size=40)
    with pytest.raises(vqa_enrich.UserError, match=r"setup\('fit'\)"):
        data.train_dataloader()
    data.setup("fit")
    assert [len(batch.inputs.features) for batch in data.train_dataloader()] == [40, 40, 16]
    assert [r.question for batch in data.val_dataloader() for r in batch.records] == data.split("val").items

    for data in (CocoDataModule(root, batch_size=5), OwnDataModule(own / "captions.csv", batch_size=5)):
        data.setup("fit")
        assert next(iter(data.train_dataloader())).features.shape == (5, 50, 48)


def test_training_and_ask_make_the_same_tensors(vqa, root):
    model, module = vqa_enrich.load(vqa, "cpu"), VQAModule.load_from_checkpoint(vqa)
    data = VQADataModule(root=root, batch_size=1).use(module.preprocessor)
    data.setup("validate")
    batch, seen = next(iter(data.val_dataloader())), []
    model._network.question.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.ask(batch.records[0].photo.path, [record.question.text for record in batch.records])
    torch.testing.assert_close(seen, [batch.inputs], atol=2e-3, rtol=0)


def test_a_plain_trainer_goes_on_in_mid_epoch_to_the_same_weights(root, settings, tmp_path):
    def fit(*callbacks, ckpt_path=None):
        seed_everything(0)
        module, fitter = (
            VQAModule(settings),
            trainer(max_epochs=2, callbacks=list(callbacks), enable_checkpointing=bool(callbacks)),
        )
        fitter.fit(module, VQADataModule(root=root, batch_size=8), ckpt_path=ckpt_path)
        return module.state_dict()

    unbroken = fit(ModelCheckpoint(tmp_path, "step", every_n_train_steps=17))
    assert same_weights(fit(ckpt_path=tmp_path / "step.ckpt"), unbroken)


@pytest.mark.parametrize("task", ["vqa", "captioner"])
def test_our_module_trains_on_a_users_own_loader(root, settings, photos, tmp_path, task):
    labels = [["Which?", name] if task == "vqa" else [f"a {name} thing"] for name in ("odd", "even")]
    rows = [(photo, *labels[number % 2]) for number, photo in enumerate(photos)]
    train, val = split_from_rows("train", rows[:6]), split_from_rows("val", rows[6:])
    module = VQAModule(settings) if task == "vqa" else CaptionerModule(CaptionerSettings(settings.encoder))
    module.preprocessor.fit(train)
    loaders = [DataLoader(d, 4, collate_fn=d.collate) for d in map(module.preprocessor.dataset, (train, val))]
    fitter = trainer(max_epochs=60, check_val_every_n_epoch=60)
    fitter.fit(module, *loaders)
    assert module.measured.scores[f"count/{module.score_names[0]}"] == 11

    fitter.save_checkpoint(tmp_path / "model.ckpt")
    model = vqa_enrich.load(tmp_path / "model.ckpt")
    learnt = [model.ask(photo, "Which?").answer if task == "vqa" else model.caption(photo) for photo in photos[:6]]
    assert learnt == [row[-1] for row in rows[:6]]
    with pytest.raises(vqa_enrich.UserError, match="trained on 1 of the 12 val images"):
        module.preprocessor.dataset(split_from_rows("val", rows[5:]))
    with pytest.raises(vqa_enrich.UserError, match="for training"):
        fitter.validate(module, loaders[0])


def test_steps_in_the_wrong_order_are_named(settings, photos):
    split = split_from_rows("train", [(photos[0], "Why?", "no")])
    with pytest.raises(vqa_enrich.UserError, match="Call `fit`"):
        QuestionPreprocessor(settings).dataset(split)
    with pytest.raises(vqa_enrich.UserError, match=r"preprocessor\.fit"):
        trainer().fit(VQAModule(settings), DataLoader([0]))
    with pytest.raises(vqa_enrich.UserError, match="Row 1 of the val split"):
        split_from_rows("val", [(photos[0], "Why?", "no"), (photos[0], "Why?", 2)])
