"""Programs on made-up photos, whose cells hold the very vectors of some words. No weight here has been trained."""

from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from vqa_enrich.nmn.choices import Offer
from vqa_enrich.nmn.doubts import Familiarity
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.ranking import Ranking
from vqa_enrich.nmn.settings import ModuleSettings, NMNSettings
from vqa_enrich.preprocessing.encoded_programs import EncodedPrograms
from vqa_enrich.preprocessing.encoded_questions import EncodedQuestions, ReadQuestions
from vqa_enrich.programs.layouts import LayoutSettings, Wording, make_layout
from vqa_enrich.programs.parsing import Parser
from vqa_enrich.text.sentences import SentenceSettings
from vqa_enrich.text.tokens import tokenize
from vqa_enrich.text.vocabulary import Vocabulary

PARSER = Parser()
WORDS = ["cat", "dog", "sink", "fork", "okapi", "thing"]
ANSWERS = ["yes", "no", "left", "right", "0", "1", "2", "3", "4", "cat", "dog"]
ROOM = """
.....ss
.....ss
.......
c......
.....dd
.....dd
.....dd
"""


def photo(drawing):
    cells = torch.tensor([[float(letter == word[0]) for word in WORDS] for letter in "".join(drawing.split())])
    return torch.cat([8 * cells.amax(0, keepdim=True) - 2, 8 * cells])


@pytest.fixture
def nmn():
    torch.manual_seed(0)
    options = {"sentence": SentenceSettings(None), "modules": ModuleSettings(find_width=8), "use_caption": False}
    words = {"question_words": [], "caption_words": [], "leaves": WORDS, "answers": ANSWERS}
    network = NMN(NMNSettings(width=8, **options), words, len(WORDS)).eval()
    network.text_space.scale.fill_(1)
    network.text_space.gains.fill_(1)
    network.parts.executor.leaf_vectors[-len(WORDS) :] = torch.eye(len(WORDS))
    return network


def batch(nmn, questions, drawing=ROOM):
    layouts = [make_layout(parse, LayoutSettings()) for parse in PARSER.parse(questions)]
    read = ReadQuestions(questions, [0] * len(questions), layouts, [""] * len(questions))
    vocabularies = {name: Vocabulary(words) for name, words in nmn.vocabularies.items()}
    programs = EncodedPrograms(layouts, nmn.classes, set(WORDS))
    encoded = EncodedQuestions(read, vocabularies, tokenize, {}, len(WORDS), programs)
    return encoded.batch(photo(drawing)[None], np.arange(len(questions)), np.array(read.image)), layouts


def answers(nmn, questions, drawing=ROOM):
    inputs, layouts = batch(nmn, questions, drawing)
    ranking = Ranking(nmn, nmn.trace(inputs), [Offer({}, [])] * len(questions), {}, list(map(Wording, layouts)))
    return [best.answer for (best,) in ranking.best(1)]


ASKED = {
    "Is the cat left of the dog?": "yes",
    "Is the cat right of the dog?": "no",
    "Is the cat not left of the dog?": "no",
    "Is the sink above the dog?": "yes",
    "Is the sink below the dog?": "no",
    "Is the dog bigger than the cat?": "yes",
    "Is the cat bigger than the dog?": "no",
    "Which is smaller, the dog or the cat?": "cat",
    "On which side is the dog?": "right",
    "Is there a fork?": "no",
    "Is there no fork?": "yes",
    "Is there a cat and a fork?": "no",
    "Is there a cat or a fork?": "yes",
    "Is there a cat left of a dog below a sink?": "yes",
    "Is there a cat left of a dog above a sink?": "no",
    "Is there a cat or a dog that is not above the sink?": "yes",
    "Is the cat next to the dog?": "no",
    "How many forks are there?": "0",
    "Are there more dogs than forks?": "yes",
    "Are there fewer dogs than forks?": "no",
    "Are there three cats?": "no",
    "Is this a fork or a dog?": "dog",
    "Is this a sink or an okapi?": "sink",  # neither is among the answers
}


def test_the_modules_start_from_geometry_and_logic(nmn):
    assert dict(zip(ASKED, answers(nmn, list(ASKED)), strict=True)) == ASKED


def test_a_mirror_swaps_left_and_right(nmn):
    mirrored = " ".join(line[::-1] for line in ROOM.split())
    assert answers(nmn, ["Is the cat left of the dog?", "On which side is the dog?"], mirrored) == ["no", "left"]


@pytest.mark.parametrize(
    ("which", "cell"), [("on the right", 6), ("on the left", 42), ("above the dog", 6), ("below the dog", 42)]
)
def test_describe_reads_the_thing_that_the_program_singles_out(nmn, which, cell):
    drawing = "......c ....... ....... ...d... ....... ....... c......"
    assert nmn.trace(batch(nmn, [f"What color is the cat {which}?"], drawing)[0]).maps.joint.argmax() == cell


def test_a_batch_of_programs_equals_each_alone(nmn):
    questions = [*ASKED, "What is left of the dog?", "Why?", "What is the leftmost cat eating?"]
    for weight in nmn.interpreter.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    alone = torch.cat([nmn(batch(nmn, [question])[0]) for question in questions])
    torch.testing.assert_close(nmn(batch(nmn, questions)[0]), alone, atol=1e-4, rtol=1e-4)


def test_every_module_runs_without_the_host_reading_a_value(nmn):
    inputs, _ = batch(nmn, [*ASKED, "What is the leftmost cat eating?", "How many forks are on a cat or a dog?"])
    assert len({operation for operation, _ in inputs.programs.groups}) == 16
    nmn.to("meta").train()(inputs.map(lambda part: part.to("meta"))).sum().backward()
    assert all(weight.grad is not None for weight in nmn.parameters())


def test_a_tables_own_meaning_of_a_relation_wins(nmn):
    """Here "next to" means in one column, however far apart."""
    questions = [f"Is the {one} next to the {other}?" for one, other in permutations(["sink", "dog", "cat"], 2)]
    inputs, elsewhere = batch(nmn, questions)[0], "dd....c dd..... ....... ....... ....... ss..... ss....."
    meant = ["no" if "cat" in question else "yes" for question in questions]
    nmn.readout.say.zero_()  # the classifier could learn six questions by heart
    assert answers(nmn, questions, elsewhere) == ["no"] * 6
    optimizer = torch.optim.Adam(nmn.interpreter.relate.parameters(), lr=2e-3)
    for _ in range(40):
        optimizer.zero_grad()
        cross_entropy(nmn(inputs), torch.tensor(list(map(ANSWERS.index, meant)))).backward()
        optimizer.step()
    assert answers(nmn, questions, elsewhere) == meant


def test_photos_of_either_training_are_familiar_and_others_are_not():
    torch.manual_seed(0)
    familiarity, kinds = Familiarity(64), torch.randn(3, 1, 64) + 0.2 * torch.randn(3, 300, 64)
    assert not familiarity.is_unfamiliar(kinds[0]).any()
    familiarity.fit(kinds[0, :200], is_first=True)
    assert [familiarity.is_unfamiliar(kind[200:]).sum() for kind in kinds] == [0, 100, 100]
    familiarity.fit(kinds[1, :200], is_first=False)
    assert [familiarity.is_unfamiliar(kind[200:]).sum() for kind in kinds] == [0, 0, 100]
