import random

import numpy as np
import pytest

from vqa_enrich.knowledge.vectors import Doc2VecEncoder
from vqa_enrich.knowledge.works import reads_as_work


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("Train (album)", ""),
        ("Up (2009 film)", ""),
        ("Cars", "Cars is a 2006 American computer-animated comedy movie produced by Pixar."),
        ("Umbrella", '"Umbrella" is a song by Rihanna.'),
        ("Help!", "Help! is the fifth studio album by the Beatles."),
        ("Thriller", "Thriller is Michael Jackson's sixth album."),
        ("Friends", "Friends was an American television sitcom."),
        ("Lost", "Lost is a U.S. television series that ran for six years."),
        ("A Clockwork Orange", "A Clockwork Orange is a novel written in 1962."),
    ],
)
def test_works(title, text):
    assert reads_as_work(title, text)


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("Film", "A film is a series of still images."),
        ("Lullaby", "A lullaby is a song for children."),
        ("Dictionary", "A dictionary is a book which explains words."),
        ("Amanda Peet", "Amanda Peet is an American movie and television actress."),
        ("Pixar", "Pixar is a film studio."),
        ("Chess", "Chess is a board game for two players."),
        ("Popcorn", "Popcorn is a snack that people eat at a movie."),
        ("Hollywood", "Hollywood is a district. It is a movie."),
        ("RNA", "RNA is a single stranded molecule."),
        ("Mercury (planet)", ""),
    ],
)
def test_things(title, text):
    assert not reads_as_work(title, text)


def test_doc2vec_puts_a_topics_articles_together_whatever_their_batch():
    rng, topics = random.Random(0), [[f"{topic}{word}" for word in range(300)] for topic in "abc"]
    texts = [" ".join(rng.choices(topics[row % 3], k=30)) for row in range(330)]
    encoder = Doc2VecEncoder(lambda: iter(texts[30:]), epochs=10)
    vectors = encoder.encode(texts[:30])
    assert np.array_equal(vectors[::-1], encoder.encode(texts[:30][::-1]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - np.eye(30)).argmax(1)
    assert (nearest % 3 == np.arange(30) % 3).all()
