"""Captions from a file, training on val too, multiple choice, and settings of null."""

import json
from functools import reduce
from pathlib import Path

import pytest
import yaml

from lightning_app.main import main
from lightning_app.recipes import data_config
from vqa_enrich.checkpoints.checkpoint import Checkpoint


def predictions(evaluate, checkpoint, *options):
    run = evaluate("predict", checkpoint, "--data.predict_split=val", *options)
    return json.loads(Path(run.ok().out.strip()).read_text())


def test_a_file_of_the_captioners_captions_trains_the_same_model(cli, fit, evaluate, captioner, photos, tmp_path):
    files = [
        evaluate("predict", captioner, "-c", data_config("coco"), f"--data.predict_split={split}").ok().out.strip()
        for split in ("train", "val")
    ]
    from_file = fit("vqa1", f"--model.captions={json.dumps(files)}")
    assert from_file.scores() == fit("vqa1", f"--model.captioner={captioner}", "--model.caption_temperature=0").scores()

    checkpoint = from_file.run_folder() / "checkpoints/best.ckpt"
    assert "--caption" in cli("ask", checkpoint, photos[0], "Is it red?").error()
    assert cli("ask", checkpoint, photos[0], "Is it red?", "--caption", "A dog", "--json").json()["caption"] == "A dog"
    assert "--model.captions" in evaluate("validate", checkpoint).error()
    assert evaluate("validate", checkpoint, f"--model.captions={files[1]}").table() == from_file.table()


def test_captions_from_a_file_replace_a_checkpoints_captioner(evaluate, vqa, root, tmp_path):
    images = json.loads((root / "coco/annotations/captions_val2014.json").read_text())["images"]
    (tmp_path / "c.json").write_text(
        json.dumps([{"image_id": i["file_name"], "caption": "a red square"} for i in images])
    )
    assert predictions(evaluate, vqa, f"--model.captions={tmp_path / 'c.json'}") != predictions(evaluate, vqa)


def test_any_table_of_captions_gives_what_the_captioner_gives(cli, evaluate, vqa, photos, tmp_path):
    printed = cli("caption", vqa, photos[0].parent).ok().out
    pairs = [(Path(path).name, text) for path, text in (line.split("\t") for line in printed.splitlines())]
    numbered = [{"image_id": int(name[-16:-4]), "caption": text} for name, text in pairs]
    tables = {
        "printed.txt": printed,
        "a.csv": "Captions\n\nFile name;Description\n" + "".join(f"{a};{b}\n{a};a second one\n" for a, b in pairs),
        "a.jsonl": "".join(json.dumps({"photo": name, "captions": [text, "more"]}) + "\n" for name, text in pairs),
        "a.json": json.dumps({"annotations": numbered}),
    }
    expected = predictions(evaluate, vqa)
    for name, content in tables.items():
        (tmp_path / name).write_text(content)
        assert predictions(evaluate, vqa, f"--model.captions={tmp_path / name}") == expected
    (tmp_path / "a.csv").write_text("image,caption\n" + "".join(f"{name},\n" for name, _ in pairs))
    assert "no caption in" in evaluate("validate", vqa, f"--model.captions={tmp_path / 'a.csv'}").error()
    (tmp_path / "a.csv").write_text("image,caption\na.jpg,a red, round thing\n")
    assert "line 2: more cells" in evaluate("validate", vqa, f"--model.captions={tmp_path / 'a.csv'}").error()


def test_faults_in_a_source_of_captions_come_before_any_encoding(fit, root, captioner, cold_cache):
    file = f"--model.captions={root / 'coco/annotations/captions_train2014.json'}"
    assert "image_id 9000096, 9000097, 9000098 and 14 more of the val split" in fit("vqa1", file).error()
    assert "one source" in fit("vqa1", file, f"--model.captioner={captioner}").error()
    assert "use_caption=true" in fit("vqa1", file, "--model.network.use_caption=false").error()
    assert not (cold_cache / "features").exists()


def test_a_model_trained_on_val_too_predicts_test_and_is_never_validated(fit, evaluate, captioner, tmp_path):
    run = fit("vqa1", f"--model.captioner={captioner}", "--data.train_on_val=true", "--trainer.max_epochs=2")
    (checkpoint,) = (path for path in (run.run_folder() / "checkpoints").iterdir() if path.name != "last.ckpt")
    assert (run.scores(), checkpoint.name) == ({}, "final.ckpt")
    assert "val/" not in (run.run_folder() / "metrics.csv").read_text()
    assert Checkpoint.read(checkpoint).manifest.trained_on.description.startswith("113 images")
    rows = json.loads(Path(evaluate("predict", checkpoint).ok().out.strip()).read_text())
    assert {row["question_id"] // 100 for row in rows} == set(range(9_000_113, 9_000_120))
    assert "trained on 17 of the 17 val images" in evaluate("validate", checkpoint).error()
    assert "HOLDOUT" in fit("vqa1", "--data.train_on_val=true", f"--data.holdout={tmp_path / 'ids.txt'}").error()


def test_a_captioner_trained_on_val_too_is_scored_on_test(fit):
    assert list(fit("flickr8k", "--data.train_on_val=true").scores()) == ["test"]


def test_a_multiple_choice_answer_is_the_best_on_offer(cli, fit, evaluate, vqa, vqa_run, own_root, photos):
    content = json.loads((own_root / "vqa1/OpenEnded_mscoco_val2014_questions.json").read_text())
    truths = json.loads((own_root / "vqa1/mscoco_val2014_annotations.json").read_text())["annotations"]
    path = own_root / "vqa1/MultipleChoice_mscoco_val2014_questions.json"
    options = [f"--data.root={own_root}", "--data.multiple_choice=true"]
    path.write_text(json.dumps(content))
    assert 'no "multiple_choices"' in evaluate("validate", vqa, *options).error()
    assert "no multiple-choice" in evaluate("validate", vqa, *options, "--data.dataset=vqa2").error()

    for question, truth in zip(content["questions"], truths, strict=True):
        question["multiple_choices"] = ["zebra", "no", truth["multiple_choice_answer"], "red"]
    path.write_text(json.dumps(content))
    chosen = predictions(evaluate, vqa, *options)
    for question, free, offered in zip(content["questions"], predictions(evaluate, vqa), chosen, strict=True):
        assert offered["answer"] in question["multiple_choices"]
        assert offered["answer"] in (free["answer"], "zebra") or free["answer"] not in question["multiple_choices"]
    accuracy = float(evaluate("validate", vqa, *options).ok().out.splitlines()[1].split()[1])
    assert accuracy > vqa_run.scores()["val"]["accuracy"] + 1

    first = content["questions"][0]
    asked = cli("ask", vqa, photos[0], first["question"], "--choices", *first["multiple_choices"])
    assert asked.ok().out.strip() == chosen[0]["answer"]

    plain = fit("vqa1", "--model.network.use_caption=false", "--model.network.match_answers=false").run_folder()
    assert "zebra" not in {row["answer"] for row in predictions(evaluate, plain / "checkpoints/best.ckpt", *options)}


@pytest.mark.parametrize("spelling", [["{}", "null"], ["{}", "None"], ["{}=NULL"], ["{}=~"], ["{}=null"]])
def test_null_is_null_however_it_is_typed(fit_args, tmp_path, capsys, spelling):
    names = ["model.network.sentence.name", "model.network.encoder.revision", "model.captioner", "data.holdout"]
    names += ["run.link", "start_from", "resume"]
    options = [part.format(f"--{name}") for name in names for part in spelling]
    with pytest.raises(SystemExit):
        main(fit_args("vqa1", tmp_path, *options, "--print_config"))
    config = yaml.safe_load(capsys.readouterr().out)
    for name in names:
        assert reduce(lambda part, key: part.get("init_args", part)[key], name.split("."), config) is None, name


@pytest.mark.parametrize("mapping", [["{}", '{{"name": null}}'], ["{}={{name: null}}"], ["{}", "{{'name': None}}"]])
def test_null_within_a_mapping_is_null(fit_args, tmp_path, capsys, mapping):
    options = ["--model.network.sentence.width=5", *(part.format("--model.network.sentence") for part in mapping)]
    with pytest.raises(SystemExit):
        main(fit_args("vqa1", tmp_path, *options, "--print_config"))
    network = yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]["network"]
    assert network["sentence"] == {"name": None, "revision": None, "width": 5} and network["width"] == 64
