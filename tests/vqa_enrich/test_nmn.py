import numpy as np
import pytest
import torch

from vqa_enrich.nmn.inputs import EncodedQuestions, SoftTargets, nmn_vocabularies
from vqa_enrich.nmn.layouts import Layout
from vqa_enrich.nmn.network import NMN, NMNSettings
from vqa_enrich.nmn.text import TextSettings
from vqa_enrich.tokens import tokenize
from vqa_enrich.vision.encoder import EncoderSettings

CASES = [  # image, question, layout
    (0, "What color is the bus?", Layout("describe", ["bus"])),
    (0, "How many red dogs lie on the big bed?", Layout("measure", ["dog", "bed", "red", "big"])),
    (1, "Why?", Layout("describe", ["thing"])),
    (2, "Is the bus red?", Layout("describe", ["bus", "red"])),
    (2, "How many zebras?", Layout("measure", ["zebra"])),
]
IMAGE, QUESTIONS, LAYOUTS = (list(column) for column in zip(*CASES, strict=True))
CAPTIONS = ["a red bus", "a dog on a bed in a big room", "a bus"]


def network(**options):
    torch.manual_seed(0)
    settings = NMNSettings(EncoderSettings(grid=3), width=16, **options)
    answers = ["yes", "Yes", "yes", "two", "2", "2", "red"]
    nmn = NMN(settings, nmn_vocabularies(settings, QUESTIONS * 2, LAYOUTS[:4] * 2, CAPTIONS * 2, answers), 8).eval()
    nmn.match.fit(torch.eye(3, 8), [torch.randn(200, 10, 8)])
    return nmn


def batch(nmn, features, captions=CAPTIONS):
    encoded = EncodedQuestions(nmn, QUESTIONS, LAYOUTS, captions)
    return encoded.batch(features, np.arange(3), np.arange(len(CASES)), np.array(IMAGE))


def assembled_alone(nmn, features, question, layout, caption):
    """The paper's equations for one question: plain probabilities, no padding, and only the layout's modules."""

    def read(encoder, vocabulary, text):
        states, _ = encoder.recurrent(encoder.word_vectors(torch.tensor(vocabulary.encode(tokenize(text)))))
        return states.amax(0)

    modules, pooled, features = nmn.module_network, features[0], nmn.standardize(features[None])[0]
    cells, attention = features[1:], 1
    for leaf in nmn.leaves.encode(layout.leaves):
        hidden = (modules.find.project(cells) + modules.find.word_vectors.weight[leaf]).relu()
        attention = attention * modules.find.score(hidden).sigmoid()[:, 0]
    if layout.root == "measure":
        evidence = modules.measure.layers(attention)
    else:
        evidence = modules.describe.project(attention @ cells / attention.sum())
    if nmn.settings.use_whole_image:
        evidence = evidence + nmn.read_whole_image(features[0])
    if nmn.settings.use_caption:
        evidence = evidence + nmn.read_caption[1](read(nmn.read_caption[0], nmn.caption_words, caption))
    hidden = nmn.fuse(read(nmn.read_question, nmn.question_words, question), evidence)
    return nmn.classify(hidden) + nmn.match.trust(hidden) * (
        nmn.match.vectors @ pooled / pooled.norm() - nmn.match.usual
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"fusion": "sum", "use_whole_image": False, "question": TextSettings("lstm")}, {"use_caption": False}],
)
def test_a_batch_equals_one_question_at_a_time_in_logits_and_gradients(options):
    nmn, features = network(**options), torch.randn(3, 10, 8)
    together = nmn(batch(nmn, features))
    alone = torch.stack([assembled_alone(nmn, features[i], q, layout, CAPTIONS[i]) for i, q, layout in CASES])
    torch.testing.assert_close(together, alone)
    gradients = (torch.autograd.grad(logits.square().sum(), list(nmn.parameters())) for logits in (together, alone))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("question", [0, 1])
def test_every_parameter_is_in_the_graph_whatever_the_layout(question):
    nmn, one = network(), np.zeros(1, int)
    encoded = EncodedQuestions(nmn, QUESTIONS, LAYOUTS, CAPTIONS)
    nmn(encoded.batch(torch.randn(1, 10, 8), one, one + question, one)).sum().backward()
    assert [name for name, parameter in nmn.named_parameters() if parameter.grad is None] == []


def test_a_caption_moves_the_answers_of_its_own_image_only():
    nmn, features = network(), torch.randn(3, 10, 8)
    moved = nmn(batch(nmn, features)) != nmn(batch(nmn, features, ["a dog", *CAPTIONS[1:]]))
    assert moved.any(1).tolist() == [True, True, False, False, False]


def test_a_trusted_match_picks_the_answer_whose_words_fit_the_photo():
    nmn, features = network(), torch.randn(3, 10, 8)
    features[:, 0] = torch.eye(3, 8).flip(0)
    nmn.match.trust.bias.data.fill_(100)
    assert nmn(batch(nmn, features)).argmax(1).tolist() == [2 - image for image in IMAGE]


def test_maps_too_faint_for_floats_still_describe_the_image():
    nmn = network()
    nmn.module_network.find.score.bias.data.fill_(-200)
    assert nmn(batch(nmn, torch.randn(3, 10, 8))).isfinite().all()


def test_targets_are_shares_of_ten_answers_or_of_one():
    nmn = network()
    assert nmn.answers == ["2", "yes", "red"]
    answers = [["Two"] * 2 + ["2"] * 4 + ["red."] * 3 + ["unheard of"], ["yes"], ["unheard of"], []]
    expected = torch.tensor([[0.6, 0, 0.3], [0, 1, 0], [0, 0, 0], [0, 0, 0]])
    torch.testing.assert_close(SoftTargets(nmn, answers).batch(np.arange(4)), expected)
