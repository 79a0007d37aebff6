from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vqa_enrich.nmn.blend import ABSENT, PLACES, Blend, Shortlists
from vqa_enrich.replies.generation import generate_replies, short_answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (" Red.", "red"),
        ("No, there are no boats", "no"),
        ("2.5 m. It is tall", "2.5 m"),
        ("Red, white and blue!", "red, white and blue"),
        ("Noodles, rice\nUser:", "noodles, rice"),
        ("", ""),
    ],
)
def test_a_reply_is_cut_to_its_answer(reply, answer):
    assert short_answer(reply) == answer


@given(st.text("yesno ,.!\nA2"))
def test_a_short_answer_begins_its_reply(reply):
    assert reply.strip().lower().startswith(short_answer(reply))


def test_a_reply_has_the_probability_of_its_words_and_rivals_from_each_step():
    pieces = [" ", "2", "3", ".", "Two"]
    steps = torch.tensor([[0.8, 0, 0, 0, 0.2], [0, 0.25, 0.75, 0, 0], [0, 0.4, 0, 0.6, 0]])
    output = SimpleNamespace(sequences=torch.tensor([[0, 2, 3]]), logits=steps.log().split(1))
    tokenizer = SimpleNamespace(decode=lambda tokens, **_: "".join(pieces[token] for token in tokens))
    (reply,) = generate_replies(SimpleNamespace(generate=lambda *_, **__: output, tokenizer=tokenizer), ["?"], None)
    assert reply == ("3", pytest.approx(0.6), pytest.approx({"two": 0.2, "2": 0.2}))


@pytest.mark.parametrize("share", [0.1, 0.7])
def test_a_blend_is_as_sure_of_a_new_answer_as_such_replies_are_right(share):
    gaps, support, credits = torch.full((400, PLACES), ABSENT), torch.zeros(400, PLACES, 4), torch.zeros(400, PLACES)
    gaps[:, :2], support[:, 1], right = torch.tensor([0, -3.0]), torch.tensor([3.5, 0.9, 1, 0]), int(400 * share)
    credits[:right, 1], credits[right : right + 80, 0] = 1, 1
    shortlists, blend = Shortlists(torch.full((400,), 2), gaps, support), Blend()
    features = shortlists.features(torch.full((400,), 0.4), torch.ones(3))
    with torch.inference_mode():
        blend.fit(shortlists, features, credits)
    confidences = shortlists.log_probabilities(features, blend.weights).exp()[0]
    assert confidences[[0, 1, -1]].tolist() == pytest.approx([0.2, share, 0.8 - share], abs=0.03)
