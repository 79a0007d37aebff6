import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.metrics.intervals import mean_credit, t_quantile


@pytest.mark.parametrize("degrees", [1, 2, 3, 5, 10, 30, 1000])
def test_the_quantile_is_students(degrees):
    assert t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=0.01)


@pytest.mark.parametrize(("right", "count"), [(4, 4), (0, 9), (130, 400)])
def test_independent_questions_get_wilsons_interval(right, count):
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    found = mean_credit([1] * right + [0] * (count - right), range(count))
    assert found == pytest.approx((100 * right / count, 100 * expected.low, 100 * expected.high, count), abs=0.05)


@pytest.mark.parametrize(("photos", "accuracy"), [(5, 0.5), (12, 0.9), (60, 0.3)])
def test_it_covers_the_truth_where_a_photos_questions_go_together(photos, accuracy):
    rng, groups, covered = np.random.default_rng(0), np.repeat(range(photos), 8), 0
    for _ in range(400):
        credits = rng.random(len(groups)) < rng.beta(accuracy, 1 - accuracy, photos)[groups]
        _, low, high, _ = mean_credit(credits.tolist(), groups.tolist())
        covered += low <= 100 * accuracy <= high
    assert 0.92 < covered / 400 < 0.995


@given(st.lists(st.tuples(st.sampled_from([0, 0.3, 0.6, 0.9, 1]), st.integers(0, 4)), min_size=1))
def test_an_interval_holds_its_score_and_is_never_a_point(rows):
    value, low, high, count = mean_credit(*zip(*rows, strict=True))
    assert 0 <= low <= value + 1e-9 <= high + 2e-9 and low < high <= 100 and count == len(rows)


def test_a_captions_interval_is_the_spread_between_sets_of_photos():
    rng = random.Random(0)

    def sentence():
        return " ".join(rng.choices("abcdefgh", k=rng.randint(5, 9)))

    sets = [caption_scores([sentence() for _ in range(250)], [[sentence()] for _ in range(250)]) for _ in range(60)]
    for name in ("bleu1", "bleu2", "rouge_l", "cider"):
        values, lows, highs, _ = np.array([scores[name] for scores in sets]).T
        assert np.mean(highs - lows) == pytest.approx(2 * 1.96 * values.std(), rel=0.25)
    assert caption_scores(["a dog"], [["a dog"]])["bleu1"] == pytest.approx((100, 0, 100, 1))


def test_captions_that_are_all_right_or_all_wrong_leave_room_for_doubt():
    assert caption_scores(["a dog"] * 10, [["a dog"]] * 10)["bleu1"] == pytest.approx((100, 63, 100, 10))
    assert caption_scores(["cat"] * 100, [["a dog"]] * 100)["rouge_l"] == pytest.approx((0, 0, 3.7, 100))
