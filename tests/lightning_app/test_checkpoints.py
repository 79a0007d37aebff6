import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from lightning import Trainer
from PIL import Image

import vqa_enrich
from data_modules.vqa import VQADataModule
from lightning_app.recipes import data_config
from lightning_app.vqa import VQAModule


def test_a_checkpoint_copied_alone_gives_the_same_output(cli, fit, own_root, photos, tmp_path, cold_cache):
    def outputs(folder):
        asked = cli("ask", folder / "vqa.ckpt", photos[0], "What color is the circle?", "--json").json()
        return asked, *(cli("caption", folder / name, *photos).ok().out for name in ("captioner.ckpt", "vqa.ckpt"))

    for dataset in ("coco", "vqa1"):
        fit(dataset, f"--data.root={own_root}").ok()
    before = outputs(tmp_path / "runs")
    (tmp_path / "elsewhere").mkdir()
    for name in ("captioner.ckpt", "vqa.ckpt"):
        shutil.copy(tmp_path / "runs" / name, tmp_path / "elsewhere")
    for folder in (tmp_path / "runs", own_root, cold_cache):
        shutil.rmtree(folder)
    assert outputs(tmp_path / "elsewhere") == before
    assert before[1] == before[2]


@pytest.mark.parametrize("other_encoder", [False, True])
def test_ask_gives_the_answers_of_validation(fit, evaluate, make_encoder, root, captioner, vqa, other_encoder):
    if other_encoder:
        options = [f"--model.network.encoder.name={make_encoder(3)}", "--model.network.encoder.grid=2"]
        run = fit("vqa1", f"--model.captioner={captioner}", "--trainer.max_epochs=4", *options)
        vqa = run.run_folder() / "checkpoints/best.ckpt"
    results = json.loads(Path(evaluate("predict", vqa, "--data.predict_split=val").ok().out.strip()).read_text())
    model, examples = vqa_enrich.load(vqa, "cpu"), VQADataModule(root=root).split("val").examples
    asked = [model.ask(photo.path, question.text) for photo, questions in examples for question in questions]
    assert [answer.answer for answer in asked] == [row["answer"] for row in results]
    assert asked[0].caption == vqa_enrich.load(captioner, "cpu").caption(examples[0].photo.path)


def test_the_python_interface(cli, vqa, photos):
    model = vqa_enrich.load(vqa)
    assert model.caption([photos[0], Image.open(photos[1])]) == [model.caption(str(path)) for path in photos[:2]]
    assert model.caption([]) == []
    answer = model.ask(Image.open(photos[0]), "What color is the circle?")
    assert answer.layout == "describe[color](find[circle])"
    assert cli("ask", vqa, photos[0], "What color is the circle?").out == f"{answer.answer}\n"
    confidences = [answer.confidence, *(alternative.confidence for alternative in answer.alternatives)]
    assert confidences == sorted(confidences, reverse=True) and 0.5 < sum(confidences) <= 1.001
    assert "find[zebra" in model.ask(photos[0], "Where are the zebras?").layout


def test_lightning_opens_a_checkpoint_too(vqa_run, vqa, root):
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    data = VQADataModule(root=root, download=False)
    (scores,) = trainer.validate(VQAModule.load_from_checkpoint(vqa), data, verbose=False)
    assert scores["val/accuracy"] == pytest.approx(vqa_run.scores()["val"]["accuracy"])


def test_the_command_line_wins_over_saved_settings_or_says_why_not(evaluate, captioner, vqa):
    run = evaluate("predict", captioner, "--config", data_config("coco"), "--model.network.search.max_words=2")
    assert {len(row["caption"].split()) for row in json.loads(Path(run.ok().out.strip()).read_text())} <= {1, 2}
    error = evaluate("validate", vqa, "--model.network.layout.parse=short").error()
    assert "trained with network.layout.parse=program" in error


def test_a_changed_encoder_is_refused(cli, fit, make_encoder, photos, tmp_path):
    folder = make_encoder(4)
    fit("coco", f"--model.network.encoder.name={folder}").ok()
    shutil.copytree(make_encoder(5), folder, dirs_exist_ok=True)
    assert "has changed" in cli("caption", tmp_path / "runs/captioner.ckpt", photos[0]).error()


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.mkdir, (self.path,)


def test_opening_a_checkpoint_runs_no_code(vqa, tmp_path):
    torch.save(torch.load(vqa) | {"extra": MakesAFolder(tmp_path / "made")}, tmp_path / "bad.ckpt")
    with pytest.raises(vqa_enrich.UserError, match=r"bad\.ckpt"):
        vqa_enrich.load(tmp_path / "bad.ckpt")
    assert not (tmp_path / "made").exists()


def test_a_later_format_is_refused_with_the_remedy(vqa, tmp_path):
    entries = torch.load(vqa)
    entries["vqa_enrich"]["format_version"] += 1
    torch.save(entries, tmp_path / "later.ckpt")
    with pytest.raises(vqa_enrich.UserError, match="Upgrade"):
        vqa_enrich.load(tmp_path / "later.ckpt")


@pytest.mark.parametrize("share", [0.001, 0.2, 0.5, 0.9])
def test_a_checkpoint_that_is_damaged_anywhere_is_refused(cli, fit, vqa, own, photos, tmp_path, share):
    content, path = bytearray(vqa.read_bytes()), tmp_path / "damaged.ckpt"
    start = int(share * len(content))
    content[start : start + 4096] = b"\x3c" * 4096  # a small and finite number
    path.write_bytes(content)
    assert f"{path} is damaged" in cli("ask", path, photos[0], "Why?").error()
    assert f"{path} is damaged" in fit(own / "questions.csv", f"--start_from={path}").error()


@pytest.mark.parametrize(
    ("value", "cause"), [(torch.nan, "not finite numbers, such as"), (3e38, "not a finite number")]
)
@pytest.mark.parametrize(("model", "command"), [("vqa", ["ask", "Why?"]), ("captioner", ["caption"])])
def test_weights_that_give_no_number_give_no_answer(request, cli, photos, tmp_path, model, command, value, cause):
    entries = torch.load(request.getfixturevalue(model))
    entries["state_dict"]["network.standardize.mean"].fill_(value)
    torch.save(entries, tmp_path / "nan.ckpt")
    assert cause in cli(command[0], tmp_path / "nan.ckpt", photos[0], *command[1:]).error()


def test_validate_and_test_use_the_checkpoints_own_data_from_any_folder(cli, fit, own_root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ids.txt").write_text("9000001_5ce2e.jpg\n9000100_5ce2e.jpg")
    run = fit("flickr8k", "--data.root=data", "--data.holdout=ids.txt", "--data.mirror=http://me:secret@127.0.0.1:9")
    path = run.run_folder() / "checkpoints/best.ckpt"
    assert b"secret" not in path.read_bytes()
    monkeypatch.chdir(tmp_path / "runs")
    for command, split, images in (("validate", "val", 2), ("test", "test", 7)):
        for recipe in ([], ["--config", "captioner/default"]):
            cli(command, *recipe, "--ckpt_path", path, f"--run.name={split}{len(recipe)}").ok()
            scores = json.loads(Path(f"runs/{split}{len(recipe)}/scores.json").read_text())[split]
            assert scores == run.scores()[split] and scores["count/cider"] == images

    own_root.rename(tmp_path / "moved")
    assert "Downloading is switched off" in cli("validate", "--ckpt_path", path).error()
    assert "2 images" in cli("validate", "--ckpt_path", path, f"--data.root={tmp_path / 'moved'}").ok().err


def test_a_tables_model_is_validated_on_its_table(cli, fit, own, tmp_path):
    for options in (["--data.val_share=0.3"], []):
        run = fit(own / "questions.csv", "--model.network.use_caption=false", *options)
        path = run.run_folder() / "checkpoints/best.ckpt"
        validated = cli("validate", "--ckpt_path", path, f"--trainer.default_root_dir={tmp_path}")
        assert validated.table() == run.table()


@pytest.mark.parametrize("place", ["data", "hyper_parameters", "settings", "options"])
def test_no_class_that_a_checkpoint_names_is_imported(evaluate, vqa, tmp_path, monkeypatch, place):
    (tmp_path / "named.py").write_text("class Named: pass")
    monkeypatch.syspath_prepend(tmp_path)
    entries, spec = torch.load(vqa), {"class_path": "named.Named", "init_args": {}}
    if place == "hyper_parameters":
        entries[place] = {"_class_path": "named.Named", "width": 1}
    elif place == "data":
        entries["vqa_enrich"]["data"] = spec
    else:
        more = (
            {"encoder": spec} if place == "settings" else {"parts": [{"name": "named.Named", "options": {"a": spec}}]}
        )
        entries["vqa_enrich"]["settings"] |= more
    torch.save(entries, tmp_path / "other.ckpt")
    assert evaluate("validate", tmp_path / "other.ckpt").status == (0 if place == "hyper_parameters" else 2)
    assert "named" not in sys.modules


def test_a_checkpoint_parses_by_its_own_rules_and_takes_no_default(vqa, photos, tmp_path):
    entries = torch.load(vqa)
    entries["vqa_enrich"]["rules"]["lexicon"]["filler"] += ", circle"
    torch.save(entries, tmp_path / "other.ckpt")
    layouts = [
        vqa_enrich.load(path).ask(photos[0], "Is the circle red?").layout for path in (vqa, tmp_path / "other.ckpt")
    ]
    assert ["find[circle]" in layout for layout in layouts] == [True, False]

    del entries["vqa_enrich"]["settings"]["layout"]["measure"]
    torch.save(entries, tmp_path / "other.ckpt")
    with pytest.raises(vqa_enrich.UserError, match=r"lacks layout\.measure"):
        vqa_enrich.load(tmp_path / "other.ckpt")
