"""Programs, boxes and doubts, through `fit`, `ask` and the page."""

import json
import random
from statistics import fmean

import numpy as np
import pytest
from PIL import Image

import vqa_enrich
from data_modules.coco import coco_boxes
from data_modules.synthetic import scenes
from data_modules.vqa import VQADataModule
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.records import Box
from vqa_enrich.preprocessing.lessons import BoxLessons, boxes_of, names_of
from vqa_enrich.text.vocabulary import Vocabulary

SCENE = scenes.draw([scenes.Figure("red", "square", 56, 56, 40), scenes.Figure("blue", "circle", 168, 168, 40)])
QUICK = ("--model.network.use_caption=false", "--trainer.limit_train_batches=1", "--trainer.limit_val_batches=1")


@pytest.fixture(scope="module")
def model(vqa):
    return vqa_enrich.load(vqa)


def test_opposite_questions_get_opposite_answers(model):
    questions = ["Is the red shape left of the blue shape?", "Is the red shape right of the blue shape?"]
    questions += ["Is the red shape not left of the blue shape?", "On which side is the blue shape?"]
    assert [answer.answer for answer in model.ask(SCENE, questions)] == ["yes", "no", "no", "right"]


def test_a_choice_is_answered_with_an_option_that_training_lacked(model):
    answer = model.ask(SCENE, "Is this an okapi or a kettle?")
    assert {answer.answer, answer.alternatives[0].answer} == {"okapi", "kettle"}


def test_an_explanation_follows_the_program(model):
    why = model.explain(SCENE, "How many blue shapes are right of the square?")
    *steps, last = [step.words for step in why.maps]
    assert steps == ['Looking for "blue"', "Looking for the square", "Right of that", "What is in step 1 and in step 3"]
    assert last.startswith("Counted ") and all(0 <= step.strength <= 1 for step in why.maps)
    assert model.explain(SCENE, "Where is the blue shape?").maps[0].words == "Looking for what is blue"
    assert "3. Right of that" in why.html() and "strength" in why.html()
    assert [step.module for step in model.explain(SCENE, "Why is the square red?").maps][-1] == "and"


def test_an_unknown_word_and_an_unfamiliar_photo_are_doubted(cli, model, vqa, tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 80, (8, 8, 3), np.uint8))
    plain, nonsense = model.ask(SCENE, ["Is there a red square?", "Is there a red blorf?"])
    assert plain.doubts == [] and nonsense.doubts == ['The word "blorf" is unknown.'] and nonsense.confidence <= 0.25
    noise.save(tmp_path / "noise.png")
    run = cli("ask", vqa, tmp_path / "noise.png", "Is there a square?", "--explain", tmp_path / "why.html").ok()
    assert "The photo is unlike" in run.err and "The photo is unlike" in (tmp_path / "why.html").read_text()


def test_a_thing_that_is_not_there_is_reported(model):
    rng, present, absent = random.Random(0), [], []
    for scene in (scenes.random_scene(rng) for _ in range(20)):
        answers = model.ask(scenes.draw(scene), [f"What color is the {shape}?" for shape in scenes.SHAPES])
        for shape, answer in zip(scenes.SHAPES, answers, strict=True):
            is_reported = f"No {shape} was found." in answer.doubts and answer.confidence <= 0.25
            (present if any(figure.shape == shape for figure in scene) else absent).append(is_reported)
    assert fmean(present) <= 0.05 and fmean(absent) >= 0.8


def test_boxes_teach_by_default_and_only_those_of_training_images(vqa, root, tmp_path):
    assert Checkpoint.read(vqa).manifest.vocabularies["taught"] == sorted(scenes.SHAPES)
    (tmp_path / "ids.txt").write_text("9000000\n9000100\n")
    train = VQADataModule(root=root, holdout=tmp_path / "ids.txt").split("train")
    assert {9000000, 9000100}.isdisjoint(photo.id for photo, _ in train.examples)
    for (_, questions), boxes in zip(train.examples, boxes_of(train), strict=True):
        assert questions[0].answers[0] == str(len(boxes))


def test_programs_and_boxes_train_in_mixed_precision(fit):
    assert "boxes" in fit("vqa1", *QUICK, "--trainer.precision=bf16-mixed").ok().err


def test_a_run_goes_on_without_boxes_but_not_with_broken_ones(fit, own_root):
    def taught(*options):
        run = fit("vqa1", f"--data.root={own_root}", *QUICK, *options).ok()
        return Checkpoint.read(run.run_folder() / "checkpoints/best.ckpt").manifest.vocabularies["taught"], run.err

    path = coco_boxes("train2014").path(own_root)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"categories": []}))
    assert path.name in fit("vqa1", f"--data.root={own_root}", *QUICK).error()
    assert taught("--data.boxes=false")[0] == []
    path.unlink()
    words, said = taught()
    assert words == [] and "without COCO's boxes" in said and path.name in said


def test_a_lesson_has_each_words_own_boxes_under_any_of_its_names():
    dog, cat, couch = (Box(name, left, 0, 0.25, 0.5) for name, left in (("dog", 0), ("cat", 0.25), ("couch", 0.5)))
    names = names_of(["dog", "cat", "couch"], str)
    leaves = Vocabulary(["dog", "cat", "couch", "sofa", "animal"])
    lessons = BoxLessons([[dog, cat], [couch], None], names, leaves).batch(np.arange(3))
    lefts = [
        {word: boxes[own, 0].tolist() for word, own in zip(leaves.decode(words.tolist()), members, strict=True)}
        for words, boxes, members, _ in zip(*lessons, strict=True)
    ]
    assert lefts[0] == {"dog": [0], "cat": [0.25], "animal": [0, 0.25], "couch": [], "sofa": []}
    assert lefts[1] == {"dog": [], "cat": [], "animal": [], "couch": [0.5], "sofa": [0.5]}
    assert lessons.is_labelled.tolist() == [True, True, False]
