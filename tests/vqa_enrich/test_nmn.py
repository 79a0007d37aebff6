from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from vqa_enrich.knowledge.index import KnowledgeSettings
from vqa_enrich.nmn.answer_classes import AnswerClasses, commonest_answers
from vqa_enrich.nmn.choices import offer_of
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.parts.copying import CaptionCopy
from vqa_enrich.nmn.ranking import Ranking
from vqa_enrich.nmn.recurrent import TextSettings
from vqa_enrich.nmn.settings import ModuleSettings, NMNSettings
from vqa_enrich.preprocessing.encoded_programs import EncodedPrograms
from vqa_enrich.preprocessing.encoded_questions import EncodedQuestions, ReadQuestions
from vqa_enrich.preprocessing.question_batches import SoftTargets
from vqa_enrich.programs.layouts import Layout, LayoutSettings, Wording
from vqa_enrich.programs.steps import step
from vqa_enrich.sources.articles import Articles
from vqa_enrich.text.sentences import SentenceSettings
from vqa_enrich.text.tokens import tokenize
from vqa_enrich.text.vocabulary import Vocabulary, frequent_words
from vqa_enrich.vision.settings import EncoderSettings

BUS = step("find", "bus")
CASES = [  # image, question, layout
    (0, "What color is the bus?", Layout("describe", ["bus"], step("describe", "color", BUS))),
    (0, "How many red dogs lie on the big bed?", Layout("measure", ["dog", "bed", "red", "big"])),
    (1, "Why?", Layout("describe", ["thing"])),
    (2, "Is the bus red?", Layout("describe", ["bus", "red"], step("verify", "", BUS, step("find", "red")))),
    (2, "How many zebras?", Layout("measure", ["zebra"])),
]
IMAGE, QUESTIONS, LAYOUTS = (list(column) for column in zip(*CASES, strict=True))
WORDING = Wording(LAYOUTS[2])
CAPTIONS = ["a red bus", "a dog on a bed in a big room", "a bus"]
DRAWS = torch.Generator().manual_seed(0)
KNOWLEDGE, SENTENCES = (torch.randn(len(CASES), width, generator=DRAWS).half() for width in (5, 4))
WORD_VECTORS = {leaf: torch.randn(8, generator=DRAWS).half() for layout in LAYOUTS for leaf in layout.leaves}
WORDS = {
    "question_words": Vocabulary(frequent_words(map(tokenize, QUESTIONS), 1)),
    "caption_words": Vocabulary(frequent_words(map(tokenize, CAPTIONS), 1)),
    "leaves": Vocabulary(frequent_words((layout.leaves for layout in LAYOUTS[:4]), 1)),
}
LSTM = TextSettings("lstm", word_width=6, width=12, pooling="last")
PAPER = {"fusion": "sum", "use_whole_image": False, "question": LSTM, "caption": LSTM, "caption_attention": None}
PAPER |= {"modules": ModuleSettings(open_vocabulary=False), "sentence": SentenceSettings(None)}
PAPER |= {"copy_caption": False, "match_answers": False}
PAPER_VARIANTS = [
    PAPER,
    PAPER | {"question": TextSettings(), "fusion": "gated", "use_whole_image": True, "use_knowledge": True},
    PAPER | {"caption_attention": 7, "use_knowledge": True},
    PAPER | {"caption_attention": 7, "read_cells": "none"},
    PAPER | {"read_cells": "coattention", "fusion": "sum_tanh", "use_knowledge": True},
]
FLAT = {"layout": LayoutSettings("longest")}
DEFAULT_VARIANTS = [
    {},
    FLAT,
    {"use_caption": False, "use_knowledge": True},
    {"read_cells": "none"},
    {"match_answers": False},
]


def network(**options):
    torch.manual_seed(0)
    options = {"sentence": SentenceSettings(width=4)} | options
    settings = NMNSettings(EncoderSettings(grid=3), knowledge=KnowledgeSettings(width=5), width=16, **options)
    answers = commonest_answers(["yes", "Yes", "yes", "two", "2", "2", "red"], 9, as_typed=False)
    nmn = NMN(settings, {name: known.words for name, known in WORDS.items()} | {"answers": answers}, 8).eval()
    if settings.use_text_space:
        nmn.text_space.fit(torch.eye(3, 8), nmn.standardize, [torch.randn(200, 10, 8)])
    if settings.use_open_modules:
        known = WORDS["leaves"].words
        nmn.parts.executor.leaf_vectors[-len(known) :] = torch.stack([WORD_VECTORS[leaf] for leaf in known])
    return nmn


def encode(captions=CAPTIONS, knowledge=KNOWLEDGE):
    read = ReadQuestions(QUESTIONS, IMAGE, LAYOUTS, [captions[i] for i in IMAGE], SENTENCES, Articles([], knowledge))
    programs = EncodedPrograms(LAYOUTS, AnswerClasses(["2", "yes", "red"]), set())
    return EncodedQuestions(read, WORDS, tokenize, {"zebra": WORD_VECTORS["zebra"]}, 8, programs)


def batch(features, **options):
    return encode(**options).batch(features, np.arange(len(CASES)), np.array(IMAGE))


def one_question(features, question):
    return encode().batch(features[[IMAGE[question]]], np.array([question]), np.zeros(1, int))


def states(recurrent, words, seed):
    if seed is None:
        return recurrent.cell(words)[0]
    lstm = isinstance(recurrent.cell, torch.nn.LSTM)
    return recurrent.cell(words, (seed[None].tanh(), seed[None]) if lstm else seed[None].tanh())[0]


def read(encoder, tokens, seed=None):
    each = states(encoder.recurrent, encoder.word_vectors(tokens), seed)
    return each[-1] if encoder.pooling == "last" else each.amax(0)


def run_modules(modules, cells, root, leaves):
    attention = 1
    for leaf in leaves:
        hidden = (modules.find.project(cells) + modules.find.word_vectors.weight[leaf]).relu()
        attention = attention * modules.find.score(hidden).sigmoid()[:, 0]
    if root == "measure":
        return modules.measure.layers(attention)
    return modules.describe.project(attention @ cells / attention.sum())


def attend_to_caption(reader, tokens, question):
    words = reader.word_vectors(tokens)
    weights = reader.score(reader.from_question(question).sigmoid() * reader.from_word(words).sigmoid())
    return reader.project(weights[:, 0].softmax(0) @ words)


def coattend(network, tokens, seed, cells):
    def attend(attention, items, guide=None):
        hidden = attention.from_item(items) + (0 if guide is None else attention.from_guide(guide))
        return attention.score(hidden.tanh())[:, 0].softmax(0) @ items

    words, cells = network.word_vectors(tokens), network.project_cells(cells)
    padded = torch.cat([words, torch.zeros(2, words.shape[1])])
    windows = [
        [layer(padded[t : t + n].flatten()) for n, layer in enumerate(network.phrases, 1)] for t in range(len(words))
    ]
    phrases = torch.stack([torch.stack(responses).amax(0) for responses in windows]).tanh()
    sums = []
    for level, text in zip(network.levels, (words, phrases, states(network.sentence, phrases, seed)), strict=True):
        seen = attend(level.look, cells, attend(level.summary, text))
        sums.append(seen + attend(level.reread, text, seen))
    hidden = network.from_phrases(torch.cat([sums[1], network.from_words(sums[0]).tanh()])).tanh()
    return torch.cat([sums[2], hidden])


def assembled_alone(nmn, features, question, layout, caption, knowledge):
    """The papers' equations for one question: plain probabilities, no padding, and only the layout's modules."""
    settings, features = nmn.settings, nmn.standardize(features[None])[0]
    question = torch.tensor(WORDS["question_words"].encode(tokenize(question)))
    caption = torch.tensor(WORDS["caption_words"].encode(tokenize(caption)))
    seed = nmn.question.knowledge(knowledge.float()) if settings.use_knowledge else None
    if settings.read_cells == "coattention":
        question = coattend(nmn.question.words, question, seed, features[1:])
    else:
        question = read(nmn.question.words, question, seed)
    evidence = torch.zeros(settings.width)
    if settings.read_cells == "modules":
        evidence = run_modules(nmn.parts.executor, features[1:], layout.root, WORDS["leaves"].encode(layout.leaves))
    if settings.use_whole_image:
        evidence = evidence + nmn.parts.whole_image.project(features[0])
    if settings.caption_attention:
        evidence = evidence + attend_to_caption(nmn.parts.caption, caption, question)
    elif settings.use_caption:
        evidence = evidence + nmn.parts.caption.project(read(nmn.parts.caption.encode, caption))
    return nmn.classify(nmn.fuse(question, evidence))


def assert_same_logits_and_gradients(nmn, together, alone):
    torch.testing.assert_close(together, alone)
    weights = list(nmn.parameters())
    gradients = (torch.autograd.grad(x.square().sum(), weights, materialize_grads=True) for x in (together, alone))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", PAPER_VARIANTS)
def test_a_batch_equals_the_papers_equations_for_one_question_at_a_time(options):
    nmn, features = network(**options), torch.randn(3, 10, 8)
    cases = zip(CASES, KNOWLEDGE, strict=True)
    alone = torch.stack([assembled_alone(nmn, features[i], q, layout, CAPTIONS[i], k) for (i, q, layout), k in cases])
    assert_same_logits_and_gradients(nmn, nmn(batch(features)), alone)


@pytest.mark.parametrize("options", DEFAULT_VARIANTS)
def test_padding_and_other_questions_change_nothing(options):
    nmn, features = network(**options), torch.randn(3, 10, 8)
    alone = torch.cat([nmn(one_question(features, question)) for question in range(len(CASES))])
    assert_same_logits_and_gradients(nmn, nmn(batch(features)), alone)


@pytest.mark.parametrize("question", [0, 1])
@pytest.mark.parametrize("options", PAPER_VARIANTS + DEFAULT_VARIANTS)
def test_every_parameter_is_in_the_graph_whatever_the_layout(options, question):
    nmn = network(**options).train()
    nmn(one_question(torch.randn(3, 10, 8), question)).sum().backward()
    assert [name for name, parameter in nmn.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize("cell", [0, 4, 8])
def test_find_points_at_a_word_that_training_never_saw_and_describe_reads_that_cell(cell):
    nmn, features = network(), 0.1 * torch.randn(3, 10, 8)
    features[2, 1 + cell] = WORD_VECTORS["zebra"]
    inputs = one_question(features, 4)
    assert "zebra" not in WORDS["leaves"].words
    found = nmn.trace(inputs)
    assert found.maps.finds[0, 0].argmax() == cell
    assert torch.cosine_similarity(found.attended[0], WORD_VECTORS["zebra"].float(), 0) > 0.95


def test_the_maps_feed_the_answer():
    nmn, features = network(), torch.randn(3, 10, 8)
    before = nmn(batch(features))
    nmn.parts.executor.find.register_forward_hook(lambda module, inputs, maps: maps.flip(2))
    assert (nmn(batch(features)) - before).abs().amax(1).min() > 1e-3


def test_a_caption_moves_the_answers_of_its_own_image_only():
    nmn, features = network(), torch.randn(3, 10, 8)
    moved = nmn(batch(features)) != nmn(batch(features, captions=["a dog", *CAPTIONS[1:]]))
    assert moved.any(1).tolist() == [True, True, False, False, False]


def test_an_open_gate_on_the_match_picks_the_answer_whose_words_fit_the_photo():
    nmn, features = network(**FLAT), torch.randn(3, 10, 8)
    features[:, 0] = torch.eye(3, 8).flip(0)
    nmn.parts.match.gate.bias.data[0] = 100
    assert nmn(batch(features)).argmax(1).tolist() == [2 - image for image in IMAGE]


@pytest.mark.parametrize(
    ("options", "layer"), [(PAPER, "parts.executor.find.score"), ({}, "parts.executor.find.correct")]
)
def test_maps_too_faint_for_floats_still_describe_the_image(options, layer):
    nmn = network(**options)
    nmn.get_submodule(layer).bias.data.fill_(-200)
    assert nmn(batch(torch.randn(3, 10, 8))).isfinite().all()


def test_targets_are_shares_of_ten_answers_or_of_one():
    nmn = network()
    assert nmn.answers == ["2", "yes", "red"]
    answers = [["Two"] * 2 + ["2"] * 4 + ["red."] * 3 + ["unheard of"], ["yes"], ["unheard of"], []]
    expected = torch.tensor([[0.6, 0, 0.3], [0, 1, 0], [0, 0, 0], [0, 0, 0]])
    torch.testing.assert_close(SoftTargets(nmn.classes, answers, as_typed=False).batch(np.arange(4)), expected)
    assert SoftTargets(nmn.classes, [["-2"], ["2.0"]], as_typed=True).batch(np.arange(2))[:, 0].tolist() == [0, 1]


def test_a_question_without_articles_is_read_from_zeros():
    nmn, features = network(**PAPER, use_knowledge=True), torch.randn(3, 10, 8)
    without = NMN(replace(nmn.settings, use_knowledge=False), nmn.vocabularies, 8).eval()
    without.load_state_dict(nmn.state_dict(), strict=False)
    inputs = batch(features, knowledge=KNOWLEDGE * torch.tensor([[0], [1], [0], [1], [0]]))
    assert (nmn(inputs) - without(inputs)).abs().amax(1).gt(1e-6).tolist() == [False, True, False, True, False]


@pytest.mark.parametrize(
    ("choices", "ranked"),
    [
        ([], ["yes", "red", "2"]),
        (["zebra", "Two", "Red"], ["Red", "Two"]),
        (["two", "2"], ["2"]),
        (["zebra", "giraffe"], ["zebra", "giraffe"]),
    ],
)
def test_answers_are_ranked_among_those_on_offer(choices, ranked):
    nmn, trace = (
        network(**FLAT),
        SimpleNamespace(logits=torch.tensor([[1.0, 3.0, 2.0], [3.0, 2.0, 1.0]]), reading=None, results=None),
    )
    ranking = Ranking(
        nmn, trace, [offer_of(nmn.classes, given, as_typed=True) for given in (choices, [])], {}, [WORDING] * 2
    )
    found, free = ranking.best(5)
    assert [answer for answer, _ in free] == ["2", "yes", "red"]
    assert [answer for answer, _ in found] == ranked
    assert sum(confidence for _, confidence in found) == pytest.approx(1)
    assert ranking.best(1)[0] == found[:1]


@pytest.mark.parametrize("seen", ["okapi", "zebra", "red"])
def test_a_new_choice_wins_where_the_photo_fits_it(seen):
    nmn, vectors = network(**FLAT), {"red": torch.eye(8)[2], "okapi": torch.eye(8)[3], "zebra": torch.eye(8)[4]}
    trace = SimpleNamespace(
        logits=torch.tensor([[1.0, 3.0, 9.0]]),
        views=[3 * vectors[seen][None]],
        expected=torch.zeros(1, 8),
        results=None,
    )
    ranked = Ranking(
        nmn,
        trace,
        [offer_of(nmn.classes, ["okapi", "a zebra", "the red"], as_typed=True)],
        vectors | {"a zebra": vectors["zebra"]},
        [WORDING],
    ).best(5)[0]
    assert len(ranked) == 3 and ranked[0].answer.endswith(seen)


def test_copying_favours_the_share_of_an_answers_words_that_the_caption_has():
    words = Vocabulary(["two", "dogs", "and", "a", "tennis", "no", "cat"])
    answers = ["2", "dog", "tennis racket", "cat and dog", "no", "zebra", "cat"]
    copy = CaptionCopy(SimpleNamespace(caption_words=words, answers=answers, width=1))
    captions = torch.tensor([words.encode(["two", "dogs", "and", "a", "tennis", "no", "zebra"]), [10] + [0] * 6])
    expected = torch.tensor([[1, 1, 0.5, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 0, 0, 1]])
    trace = SimpleNamespace(batch=SimpleNamespace(captions=captions, caption=torch.tensor([0, 1, 1])))
    torch.testing.assert_close(copy.logits(trace, torch.zeros(3, 1)), 2 * expected[[0, 1, 1]])
