import json
import shutil

import pytest

import vqa_enrich
from tests.processes import same_weights, weights_in
from vqa_enrich.checkpoints.checkpoint import Checkpoint

QUESTION = "Is the zebra a red circle?"


def test_an_export_opens_with_nothing_else_on_the_machine(
    cli, fit, start, encoder, bert, index, own_root, photos, tmp_path
):
    parts = tmp_path / "parts"
    seen, read, known = (shutil.copytree(part, parts / part.name) for part in (encoder, bert, index))
    shared = [f"--data.root={own_root}", f"--model.network.encoder.name={seen}"]
    fit("coco", *shared).ok()
    options = [f"sentence.name={read}", "use_knowledge=true", f"knowledge.index={known}"]
    run = fit("vqa1", *shared, *(f"--model.network.{option}" for option in options))
    accuracy, checkpoint = run.scores()["val"]["accuracy"], tmp_path / "runs/vqa.ckpt"
    before = cli("ask", checkpoint, photos[0], QUESTION, "--json").json()
    assert before["articles"] == ["Circle"]
    cli("export", checkpoint, tmp_path / "export").ok()

    for folder in (parts, own_root, tmp_path / "runs"):
        shutil.rmtree(folder)
    moved = (tmp_path / "export").rename(tmp_path / "moved here")
    files = [path for path in moved.rglob("*") if path.is_file()]
    assert not any(path.is_symlink() or path.suffix in (".ckpt", ".pth", ".pkl") for path in files)
    assert len(list((moved / "pretrained").iterdir())) == 2  # the two models share their encoder
    card = (moved / "README.md").read_text()
    assert f"| accuracy | {accuracy:.2f} |" in card and "96 images of vqa1" in card and "by VQA accuracy" in card
    assert str(tmp_path) not in card + (moved / "config.json").read_text()

    empty = {"VQA_ENRICH_CACHE": str(tmp_path / "none"), "HF_HOME": str(tmp_path / "none")}
    after = start("ask", moved, photos[0], QUESTION, "--json", "--explain", tmp_path / "why.html", env=empty).outcome()
    assert after.json() == before and not (tmp_path / "none").exists()
    assert before["articles"][0] in (tmp_path / "why.html").read_text()
    shutil.rmtree(moved / "spacy")  # the machine's own must not stand in
    assert "spacy" in cli("ask", moved, photos[0], QUESTION).error()


def test_a_large_encoder_is_exported_at_half_its_size_and_answers_alike(cli, vqa, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("lightning_app.exporting.pretrained_parts._WORTH_HALVING", 0)
    sizes, answers = [], []
    for name, *options in (("exact", "--exact"), ("half",)):
        cli("export", vqa, tmp_path / name, *options).ok()
        sizes.append((tmp_path / name / "pretrained/1/model.safetensors").stat().st_size)
        answers.append(vqa_enrich.load(tmp_path / name).ask(photos[0], QUESTION))
    exact, half = answers
    assert exact == vqa_enrich.load(vqa).ask(photos[0], QUESTION) and sizes[1] < 0.52 * sizes[0]
    assert (half.answer, half.caption) == (exact.answer, exact.caption)
    assert half.confidence == pytest.approx(exact.confidence, abs=0.002)


def test_a_captioners_export_has_its_test_score_and_can_be_trained_on(cli, fit, own, photos, tmp_path):
    scores, export = fit("flickr8k").scores(), tmp_path / "export"
    cli("export", tmp_path / "runs/captioner.ckpt", export).ok()
    card = (export / "README.md").read_text()
    for split, section in zip(("val", "test"), card.split("On the ")[1:], strict=True):
        assert section.startswith(split) and f"| bleu1 | {scores[split]['bleu1']:.2f} |" in section
    assert vqa_enrich.load(export).caption(photos) == vqa_enrich.load(tmp_path / "runs/captioner.ckpt").caption(photos)

    assert "overwrites nothing" in cli("export", export, export).error()
    runs = f"--trainer.default_root_dir={tmp_path / 'more'}"
    more = cli(
        "fit", "--start_from", export, "--dataset", own / "captions.csv", runs, "--trainer.max_epochs=1"
    ).run_folder()
    assert same_weights(weights_in(more, "start"), Checkpoint.read(export).weights)
    assert not same_weights(weights_in(more, "trained"), weights_in(more, "start"))


@pytest.mark.parametrize("name", ["model.safetensors", "captioner.safetensors"])
def test_an_export_with_one_bit_changed_is_refused(cli, vqa, photos, tmp_path, name):
    cli("export", vqa, tmp_path / "export").ok()
    content = bytearray((tmp_path / "export" / name).read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "export" / name).write_bytes(content)
    assert f"{name} doesn't match its checksum" in cli("ask", tmp_path / "export", photos[0], QUESTION).error()


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "pretrained/1/model.safetensors"])
def test_a_damaged_export_is_refused(cli, captioner, photos, tmp_path, name):
    cli("export", captioner, tmp_path / "export").ok()
    assert json.loads((tmp_path / "export/config.json").read_text())["vqa_enrich"]["format_version"] == 2
    (tmp_path / "export" / name).write_bytes((tmp_path / "export" / name).read_bytes()[:500])
    assert str(tmp_path / "export") in cli("caption", tmp_path / "export", photos[0]).error()
