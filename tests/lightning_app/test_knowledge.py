"""Real Lucene, from the command line."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import vqa_enrich
from vqa_enrich.knowledge.index import KnowledgeIndex, KnowledgeSettings

KNOWLEDGE = ("--model.network.use_knowledge=true", "--model.network.use_caption=false")


@pytest.fixture(scope="module")
def opened(index):
    return KnowledgeIndex(KnowledgeSettings(str(index)))


def titles(opened, *nouns):
    return [hit.title for hit in opened.search(nouns)]


def manifest(folder):
    return json.loads((folder / "index.json").read_text())


def test_the_questions_nouns_are_the_query(cli, index):
    assert cli("articles", index, "Why are the people riding with helmets?").ok().out == "Helmet\nCycling\n"
    assert cli("articles", index, "Is this a hot dog?", "--count", 1).ok().out == "Hot dog\n"


def test_a_title_counts_for_more_than_a_body(opened):
    assert titles(opened, "helmet") == ["Helmet", "Cycling"]
    assert titles(opened, "topping") == ["Pizza"]
    assert titles(opened, "circle") == ["Circle"]


@pytest.mark.parametrize("noun", ["-pizza", "pizza*", '"pizza', "(pizza", "pizza^0", "pizza~", "\\pizza\n", "pizza 🍕"])
def test_text_is_never_query_syntax(opened, noun):
    assert titles(opened, noun) == ["Pizza"]


@pytest.mark.parametrize(
    "nouns", [[], [""], ["*:*"], ["piz*"], ["title:pizza"], ["AND"], [f"w{n}" for n in range(2000)]]
)
def test_no_match_gives_zeros(opened, nouns):
    assert opened.search(nouns) == []
    assert opened.mean_vector([]).tolist() == [0] * 300


def test_a_questions_vector_is_the_mean_of_its_articles(opened, index):
    expected = np.load(index / "vectors.npy")[[4, 5]].mean(0)
    np.testing.assert_allclose(opened.mean_vector(opened.search(["helmet"])), expected, atol=0.002)
    assert expected.std() > 0.3


def test_another_process_builds_the_same_index(abstracts, index, tmp_path):
    command = [sys.executable, "-m", "lightning_app", "index", abstracts, "--out", tmp_path / "again"]
    built = subprocess.run(
        command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True, check=True
    )
    assert manifest(tmp_path / "again") == manifest(index)
    assert len(built.stdout.splitlines()) == 1 and "anserini" not in built.stderr.lower()
    assert [path.name for path in tmp_path.iterdir()] == ["again"]


def test_a_sentence_encoder_gives_its_own_vectors_and_can_seed_a_model(cli, fit, abstracts, bert, tmp_path):
    cli("index", abstracts, "--out", tmp_path / "index", "--vectors", bert).ok()
    tokens = AutoTokenizer.from_pretrained(bert)("Circle. A circle is a round shape.", return_tensors="pt")
    expected = AutoModel.from_pretrained(bert)(**tokens).last_hidden_state[0].mean(0)
    stored = torch.from_numpy(np.load(tmp_path / "index/vectors.npy")[0]).float()
    assert torch.cosine_similarity(stored, expected, 0) > 0.9999
    run = fit("vqa1", *KNOWLEDGE, f"--model.network.knowledge.index={tmp_path / 'index'}")
    validated = cli("validate", "-c", run.run_folder() / "config.yaml", "--ckpt_path", tmp_path / "runs/vqa.ckpt")
    assert validated.table() == run.table()


def test_an_index_is_never_overwritten_or_left_half_built(cli, abstracts, index, tmp_path):
    before = manifest(index)
    assert "--out" in cli("index", abstracts, "--out", index).error()
    assert manifest(index) == before
    (tmp_path / "bad.jsonl").write_text("{")
    assert "bad.jsonl" in cli("index", abstracts, tmp_path / "bad.jsonl", "--out", tmp_path / "index").error()
    assert [path.name for path in tmp_path.iterdir()] == ["bad.jsonl"]


@pytest.mark.parametrize("part", ["index.json", "vectors.npy", "lucene/segments_1"])
def test_a_damaged_index_is_named(cli, index, tmp_path, part):
    copy = shutil.copytree(index, tmp_path / "copy")
    (copy / part).write_bytes((copy / part).read_bytes()[:40])
    assert str(copy) in cli("articles", copy, "Is it a dog?").error()


def test_a_fit_builds_the_index_once_and_the_model_accepts_no_other(
    cli, fit, evaluate, own_root, abstracts, photos, tmp_path, cold_cache
):
    (own_root / "knowledge").mkdir()
    shutil.copy(abstracts, own_root / "knowledge")
    first, second = (fit("vqa1", *KNOWLEDGE, f"--data.root={own_root}").ok() for _ in range(2))
    assert [work in run.err for run in (first, second) for work in ("Doc2Vec", "Retrieving")] == [
        True,
        True,
        False,
        False,
    ]
    assert "jnius" not in sys.modules

    model, built, moved = tmp_path / "runs/vqa.ckpt", tmp_path / "runs/index", tmp_path / "moved"
    question = (model, photos[0], "What color is the circle?")
    answer = cli("ask", *question, "--json").json()
    assert answer["articles"] == ["Circle"]
    built.rename(moved)
    assert f"no knowledge index in {built}" in cli("ask", *question).error()
    assert vqa_enrich.load(model, index=moved).ask(*question[1:]).confidence == answer["confidence"]
    assert evaluate("validate", model, f"--model.network.knowledge.index={moved}").table() == second.table()

    cli("index", abstracts, "--out", built, "--epochs", 2).ok()
    assert "another knowledge index" in cli("ask", *question).error()
    assert "another knowledge index" in evaluate("validate", model).error()


def test_loader_workers_run_after_retrieval(fit, index, cold_cache):
    options = (*KNOWLEDGE, f"--model.network.knowledge.index={index}")
    assert fit("vqa1", *options, "--data.workers=1").scores() == fit("vqa1", *options).scores()


def test_without_the_extra_one_line_says_what_to_install_and_all_else_works(abstracts, vqa, photos, tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["pyserini", "gensim", "pyoxigraph", "jnius"]))
import lightning_app.cli.training
from lightning_app.main import main
assert main(["index", {str(abstracts)!r}]) == 2
sys.stderr.write("-----")
assert main(["ask", {str(vqa)!r}, {str(photos[0])!r}, "Is it red?"]) == 0
"""
    log = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr
    (line,) = log.partition("-----")[0].splitlines()
    assert "make knowledge" in line and "[knowledge]" in line


def test_with_only_an_old_java_one_line_says_what_to_install(cli, abstracts, tmp_path, monkeypatch):
    (tmp_path / "release").write_text('JAVA_VERSION="17.0.2"\n')
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("VQA_ENRICH_TOOLS", str(tmp_path / "release" / "tools"))  # so nothing can be fetched
    (line,) = cli("index", abstracts, "--out", tmp_path / "index").error().splitlines()
    assert "Java 21" in line and "JAVA_HOME" in line
