from dataclasses import replace

import numpy as np
import pytest
import torch

from vqa_enrich.knowledge.index import KnowledgeSettings
from vqa_enrich.nmn.answer_classes import commonest_answers
from vqa_enrich.nmn.choices import offer_of
from vqa_enrich.nmn.copying import CaptionCopy
from vqa_enrich.nmn.inputs import EncodedQuestions, FrozenVectors, SoftTargets, distinct_leaves, nmn_vocabularies
from vqa_enrich.nmn.layouts import Layout
from vqa_enrich.nmn.modules import ModuleSettings
from vqa_enrich.nmn.network import NMN, Trace
from vqa_enrich.nmn.open_modules import Leaves
from vqa_enrich.nmn.ranking import Ranking
from vqa_enrich.nmn.sentences import SentenceSettings
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.nmn.text import TextSettings
from vqa_enrich.tokens import tokenize
from vqa_enrich.vision.encoder import EncoderSettings
from vqa_enrich.vocabulary import Vocabulary

CASES = [  # image, question, layout
    (0, "What color is the bus?", Layout("describe", ["bus"])),
    (0, "How many red dogs lie on the big bed?", Layout("measure", ["dog", "bed", "red", "big"])),
    (1, "Why?", Layout("describe", ["thing"])),
    (2, "Is the bus red?", Layout("describe", ["bus", "red"])),
    (2, "How many zebras?", Layout("measure", ["zebra"])),
]
IMAGE, QUESTIONS, LAYOUTS = (list(column) for column in zip(*CASES, strict=True))
CAPTIONS = ["a red bus", "a dog on a bed in a big room", "a bus"]
DRAWS = torch.Generator().manual_seed(0)
KNOWLEDGE, SENTENCES = (torch.randn(len(CASES), width, generator=DRAWS).half() for width in (5, 4))
WORD_VECTORS = {leaf: torch.randn(8, generator=DRAWS) for leaf in distinct_leaves(LAYOUTS)}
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
DEFAULT_VARIANTS = [{}, {"use_caption": False, "use_knowledge": True}, {"read_cells": "none"}, {"match_answers": False}]


def network(**options):
    torch.manual_seed(0)
    options = {"sentence": SentenceSettings(width=4)} | options
    settings = NMNSettings(EncoderSettings(grid=3), knowledge=KnowledgeSettings(width=5), width=16, **options)
    answers = commonest_answers(["yes", "Yes", "yes", "two", "2", "2", "red"], 9, as_typed=False)
    nmn = NMN(settings, nmn_vocabularies(settings, QUESTIONS * 2, LAYOUTS[:4] * 2, CAPTIONS * 2, answers), 8).eval()
    if settings.use_text_space:
        nmn.text_space.fit(torch.eye(3, 8), nmn.standardize, [torch.randn(200, 10, 8)])
    return nmn


def encode(nmn, captions=CAPTIONS, knowledge=KNOWLEDGE):
    vectors = FrozenVectors(SENTENCES, torch.stack(list(WORD_VECTORS.values())), knowledge)
    return EncodedQuestions(nmn, QUESTIONS, LAYOUTS, captions, vectors)


def batch(nmn, features, **options):
    return encode(nmn, **options).batch(features, np.arange(3), np.arange(len(CASES)), np.array(IMAGE))


def one_question(nmn, features, question):
    zero, image = np.zeros(1, int), IMAGE[question]
    return encode(nmn).batch(features[[image]], zero + image, zero + question, zero)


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
    question = torch.tensor(nmn.question_words.encode(tokenize(question)))
    caption = torch.tensor(nmn.caption_words.encode(tokenize(caption)))
    seed = nmn.read_knowledge(knowledge.float()) if settings.use_knowledge else None
    if settings.read_cells == "coattention":
        question = coattend(nmn.read_question, question, seed, features[1:])
    else:
        question = read(nmn.read_question, question, seed)
    evidence = torch.zeros(settings.width)
    if settings.read_cells == "modules":
        evidence = run_modules(nmn.module_network, features[1:], layout.root, nmn.leaves.encode(layout.leaves))
    if settings.use_whole_image:
        evidence = evidence + nmn.read_whole_image(features[0])
    if settings.caption_attention:
        evidence = evidence + attend_to_caption(nmn.read_caption, caption, question)
    elif settings.use_caption:
        evidence = evidence + nmn.read_caption.project(read(nmn.read_caption.encode, caption))
    return nmn.classify(nmn.fuse(question, evidence))


def assert_same_logits_and_gradients(nmn, together, alone):
    torch.testing.assert_close(together, alone)
    gradients = (torch.autograd.grad(logits.square().sum(), list(nmn.parameters())) for logits in (together, alone))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", PAPER_VARIANTS)
def test_a_batch_equals_the_papers_equations_for_one_question_at_a_time(options):
    nmn, features = network(**options), torch.randn(3, 10, 8)
    cases = zip(CASES, KNOWLEDGE, strict=True)
    alone = torch.stack([assembled_alone(nmn, features[i], q, layout, CAPTIONS[i], k) for (i, q, layout), k in cases])
    assert_same_logits_and_gradients(nmn, nmn(batch(nmn, features)), alone)


@pytest.mark.parametrize("options", DEFAULT_VARIANTS)
def test_padding_and_other_questions_change_nothing(options):
    nmn, features = network(**options), torch.randn(3, 10, 8)
    alone = torch.cat([nmn(one_question(nmn, features, question)) for question in range(len(CASES))])
    assert_same_logits_and_gradients(nmn, nmn(batch(nmn, features)), alone)


@pytest.mark.parametrize("question", [0, 1])
@pytest.mark.parametrize("options", PAPER_VARIANTS + DEFAULT_VARIANTS)
def test_every_parameter_is_in_the_graph_whatever_the_layout(options, question):
    nmn = network(**options)
    nmn(one_question(nmn, torch.randn(3, 10, 8), question)).sum().backward()
    assert [name for name, parameter in nmn.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize("cell", [0, 4, 8])
def test_find_points_at_a_word_that_training_never_saw_and_describe_reads_that_cell(cell):
    nmn, features = network(), 0.1 * torch.randn(3, 10, 8)
    features[2, 1 + cell] = WORD_VECTORS["zebra"]
    inputs = one_question(nmn, features, 4)
    assert "zebra" not in nmn.leaves.words
    leaves = Leaves.matched(inputs.leaves, inputs.leaf_vectors, nmn.text_space, inputs.features, inputs.image)
    found = nmn.open_modules(inputs.features[:, 1:], inputs.image, leaves, inputs.measured, torch.zeros(1, 256))
    assert found.maps.finds[0, 0].argmax() == cell
    assert torch.cosine_similarity(found.attended[0], WORD_VECTORS["zebra"], 0) > 0.95


def test_the_maps_feed_the_answer():
    nmn, features = network(), torch.randn(3, 10, 8)
    before = nmn(batch(nmn, features))
    nmn.open_modules.find.register_forward_hook(lambda module, inputs, maps: maps.flip(2))
    assert (nmn(batch(nmn, features)) - before).abs().amax(1).min() > 1e-3


def test_a_caption_moves_the_answers_of_its_own_image_only():
    nmn, features = network(), torch.randn(3, 10, 8)
    moved = nmn(batch(nmn, features)) != nmn(batch(nmn, features, captions=["a dog", *CAPTIONS[1:]]))
    assert moved.any(1).tolist() == [True, True, False, False, False]


def test_a_trusted_match_picks_the_answer_whose_words_fit_the_photo():
    nmn, features = network(), torch.randn(3, 10, 8)
    features[:, 0] = torch.eye(3, 8).flip(0)
    nmn.match.trust.bias.data[0] = 100
    assert nmn(batch(nmn, features)).argmax(1).tolist() == [2 - image for image in IMAGE]


@pytest.mark.parametrize(
    ("options", "layer"), [(PAPER, "module_network.find.score"), ({}, "open_modules.find.correct")]
)
def test_maps_too_faint_for_floats_still_describe_the_image(options, layer):
    nmn = network(**options)
    nmn.get_submodule(layer).bias.data.fill_(-200)
    assert nmn(batch(nmn, torch.randn(3, 10, 8))).isfinite().all()


def test_targets_are_shares_of_ten_answers_or_of_one():
    nmn = network()
    assert nmn.answers == ["2", "yes", "red"]
    answers = [["Two"] * 2 + ["2"] * 4 + ["red."] * 3 + ["unheard of"], ["yes"], ["unheard of"], []]
    expected = torch.tensor([[0.6, 0, 0.3], [0, 1, 0], [0, 0, 0], [0, 0, 0]])
    torch.testing.assert_close(SoftTargets(nmn, answers, as_typed=False).batch(np.arange(4)), expected)
    assert SoftTargets(nmn, [["-2"], ["2.0"]], as_typed=True).batch(np.arange(2))[:, 0].tolist() == [0, 1]


def test_a_question_without_articles_is_read_from_zeros():
    nmn, features = network(**PAPER, use_knowledge=True), torch.randn(3, 10, 8)
    without = NMN(replace(nmn.settings, use_knowledge=False), nmn.vocabularies, 8).eval()
    without.load_state_dict(nmn.state_dict(), strict=False)
    inputs = batch(nmn, features, knowledge=KNOWLEDGE * torch.tensor([[0], [1], [0], [1], [0]]))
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
    nmn, trace = network(), Trace(torch.tensor([[1.0, 3.0, 2.0], [3.0, 2.0, 1.0]]), None, None, [], None)
    ranking = Ranking(nmn, trace, [offer_of(nmn, given, as_typed=True) for given in (choices, [])], {})
    found, free = ranking.best(5)
    assert [answer for answer, _ in free] == ["2", "yes", "red"]
    assert [answer for answer, _ in found] == ranked
    assert sum(confidence for _, confidence in found) == pytest.approx(1)
    assert ranking.best(1)[0] == found[:1]


@pytest.mark.parametrize("seen", ["okapi", "zebra", "red"])
def test_a_new_choice_wins_where_the_photo_fits_it(seen):
    nmn, vectors = network(), {"red": torch.eye(8)[2], "okapi": torch.eye(8)[3], "zebra": torch.eye(8)[4]}
    trace = Trace(torch.tensor([[1.0, 3.0, 9.0]]), None, None, [3 * vectors[seen][None]], torch.zeros(1, 8))
    ranked = Ranking(
        nmn,
        trace,
        [offer_of(nmn, ["okapi", "a zebra", "the red"], as_typed=True)],
        vectors | {"a zebra": vectors["zebra"]},
    ).best(5)[0]
    assert len(ranked) == 3 and ranked[0].answer.endswith(seen)


def test_copying_favours_the_share_of_an_answers_words_that_the_caption_has():
    words = Vocabulary(["two", "dogs", "and", "a", "tennis", "no", "cat"])
    copy = CaptionCopy(words, ["2", "dog", "tennis racket", "cat and dog", "no", "zebra", "cat"], width=1)
    captions = torch.tensor([words.encode(["two", "dogs", "and", "a", "tennis", "no", "zebra"]), [10] + [0] * 6])
    expected = torch.tensor([[1, 1, 0.5, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 0, 0, 1]])
    torch.testing.assert_close(copy(captions, torch.tensor([0, 1, 1]), torch.zeros(3, 1)), 2 * expected[[0, 1, 1]])
