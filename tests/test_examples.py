"""Each file in examples/, through the commands that docs/extending.md gives."""

import json
import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from PIL import Image

import vqa_enrich
from tests.own_files import write_table
from tests.processes import SIGNAL_AT
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.text.sentences import SentenceSettings
from vqa_enrich.vision.settings import EncoderSettings

EXAMPLES = Path(__file__).parents[1] / "examples"
COLORS, LOCATE, CLEVR = (f"--plugin={EXAMPLES / name}.py" for name in ("main_colors", "locate", "clevr"))
BLIND = [f"--model.network.{s}" for s in ("read_cells=none", "use_whole_image=false", "match_answers=false")]
NO_CAPTIONS = "--model.network.use_caption=false"


def best(run):
    return run.run_folder() / "checkpoints/best.ckpt"


def test_a_text_source_tells_a_blind_network_the_colour(fit, tmp_path):
    rows = [[f"{size}.png", "What color is it?", ["red", "blue", "yellow"][size % 3]] for size in range(20, 56)]
    for size, (name, _, color) in enumerate(rows, 20):
        photo = Image.new("RGB", (size, 64), color)
        photo.paste("white", (0, 0, size, 16))
        photo.save(tmp_path / name)
    table = write_table(tmp_path / "t.csv", ["image", "question", "answer"], rows)
    options = ["--trainer.max_epochs=8", "--data.match_looks=false", "--data.val_share=0.4", NO_CAPTIONS, *BLIND]
    assert fit(table, *options).scores()["val"]["accuracy"] < 60
    told = fit(table, *options, COLORS, "--model.network.sources=[{name: MainColors, options: {count: 2}}]")
    assert told.scores()["val"]["accuracy"] == 100

    why = vqa_enrich.load(best(told)).explain(tmp_path / "21.png", "What color is it?")
    assert (why.answer.answer, why.answer.caption) == ("red", "mostly red and white")
    assert [word for word, _ in why.caption_words] == why.answer.caption.split()


def test_a_model_with_plugins_opens_only_where_the_caller_passes_them(start, fit_args, captioner, photos, tmp_path):
    both = ["--model.network.sources=[{name: MainColors}]", "--model.network.parts=[{name: Locate}]", COLORS, LOCATE]
    args = fit_args("vqa1", tmp_path, f"--model.captioner={captioner}", *both, SIGNAL_AT, "--run.name=run")
    assert start(*args, env={"STOP_AT": "3 SIGTERM"}).outcome().status == 143
    run = start("fit", "--resume", tmp_path / "run").outcome()  # config.yaml names the files
    stored = Checkpoint.read(best(run))
    assert stored.manifest.settings["parts"] == [{"name": "Locate", "options": {"hidden": 32}}]

    asked = [photos[0], "Is the circle red?", "--json"]
    for command in (["ask", best(run), *asked], ["validate", "--ckpt_path", best(run)]):
        refusal = start(*command, env={"PYTHONPATH": str(EXAMPLES)}).outcome().error()
        assert "which is not registered" in refusal and "--plugin" in refusal
    answer = start("ask", best(run), *asked, COLORS, LOCATE).outcome().json()
    assert answer["caption"].startswith(f"{vqa_enrich.load(captioner).caption(photos[0])} mostly white")
    validated = start("validate", "--ckpt_path", best(run), COLORS, LOCATE, f"--trainer.default_root_dir={tmp_path}")
    assert validated.outcome().table() == run.table()

    start("export", best(run), tmp_path / "export", COLORS, LOCATE).outcome().ok()
    assert "MainColors, Locate" in (tmp_path / "export/README.md").read_text()
    assert start("ask", tmp_path / "export", *asked, COLORS, LOCATE).outcome().json() == answer


def test_a_module_is_trained_on_two_ranks_and_decides_the_answer(on_ranks, fit_args, fit, photos, tmp_path):
    options = [NO_CAPTIONS, LOCATE, "--model.network.parts=[{name: Locate, options: {hidden: 5}}]"]
    path = best(on_ranks(2, *fit_args("vqa1", tmp_path, *options))[0])
    entries = torch.load(path)
    assert entries["state_dict"]["network.parts.Locate_0.read.2.weight"].zero_().shape == (64, 5)
    torch.save(entries, tmp_path / "without.ckpt")
    models = (vqa_enrich.load(file, plugins=[EXAMPLES / "locate.py"]) for file in (path, tmp_path / "without.ckpt"))
    assert len({model.ask(photos[0], "Where is the circle?").confidence for model in models}) == 2
    assert "read_cells=modules" in fit("vqa1", *options, *BLIND).error()


def test_a_data_set_is_unpacked_trained_on_and_submitted(cli, start, fit, root, tmp_path):
    data, expected = tmp_path / "data", []
    (data / "clevr").mkdir(parents=True)
    with zipfile.ZipFile(data / "clevr/CLEVR_v1.0.zip", "w") as archive:
        for name, folder in (("train", "train2014"), ("val", "val2014"), ("test", "test2015")):
            images = sorted((root / "coco" / folder).iterdir())
            asked = [
                (path.name, text, answer) for text, answer in (("Why?", "cube"), ("How many?", 2)) for path in images
            ]
            rows = [
                {"question_index": n, "image_filename": file, "question": text}
                | ({} if name == "test" else {"answer": a})
                for n, (file, text, a) in enumerate(asked)
            ]
            expected = [str(answer) for *_, answer in asked]
            archive.writestr(f"CLEVR_v1.0/questions/CLEVR_{name}_questions.json", json.dumps({"questions": rows}))
            for path in images:
                archive.write(path, f"CLEVR_v1.0/images/{name}/{path.name}")
    run = fit(
        "vqa1", CLEVR, "--data", "clevr.ClevrDataModule", f"--data.root={data}", NO_CAPTIONS, "--trainer.max_epochs=3"
    )
    assert run.scores()["val"]["accuracy/number"] == 100 and "of clevr: 17 images and 34 questions" in run.err

    predict = ["predict", "--ckpt_path", best(run), f"--trainer.default_root_dir={tmp_path}"]
    assert "clevr.ClevrDataModule. Add --plugin" in start(*predict, env={"PYTHONPATH": str(EXAMPLES)}).outcome().error()
    assert Path(cli(*predict, CLEVR).ok().out.strip()).with_name("answers.txt").read_text().split() == expected


@pytest.mark.parametrize("script", ["plain_trainer", "own_loop"])
def test_a_script_trains_a_model_that_ask_opens(own, encoder, bert, tmp_path, monkeypatch, capsys, script):
    for name, folder in ((EncoderSettings.name, encoder), (SentenceSettings.name, bert)):
        shutil.copytree(folder, tmp_path / name)  # a folder of that name stands in for the hub
    monkeypatch.chdir(tmp_path)
    asked = {"Why?": "because", "How many?": "2", "Is it?": "no"}
    rows = [[photo, *pair] for photo in (own / "photos").iterdir() for pair in asked.items()]
    write_table(tmp_path / "questions.csv", ["image", "question", "answer"], rows)
    monkeypatch.setattr(sys, "argv", [script, "questions.csv", "model.ckpt"])
    runpy.run_path(str(EXAMPLES / f"{script}.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith(" Why? because\n")
    assert [answer.answer for answer in vqa_enrich.load("model.ckpt").ask(rows[0][0], asked)] == list(asked.values())
