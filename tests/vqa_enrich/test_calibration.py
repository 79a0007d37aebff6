import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.functional.classification import binary_calibration_error

from vqa_enrich.metrics import calibration as metrics
from vqa_enrich.nmn.calibration import Calibration, confidences_at, confidences_by_temperature

ANSWERS = ["Yes", "no", "two", "3", "red", "blue"]


def expected_calibration_error(confidences, credits):
    return metrics.expected_calibration_error(confidences, credits, range(len(credits))).value / 100


@given(st.lists(st.tuples(st.integers(0, 99), st.booleans()), min_size=1, max_size=30))
def test_the_error_is_that_of_torchmetrics(rows):
    confidences, right = (
        torch.tensor([(percent + 0.5) / 100 for percent, _ in rows]),
        torch.tensor([r for _, r in rows]),
    )
    expected = binary_calibration_error(confidences, right.long(), n_bins=10).item()
    assert expected_calibration_error(confidences, right) == pytest.approx(expected, abs=1e-6)


def test_the_error_takes_partial_credit_and_full_confidence():
    assert expected_calibration_error([1, 0.9, 0.2, 0], [0.6, 1, 0.3, 0]) == pytest.approx((0.3 + 0.1) / 4)


def test_each_kind_of_answer_gets_the_temperature_that_undoes_its_overconfidence():
    torch.manual_seed(0)
    kind, factors = torch.randint(3, (30_000,)), torch.tensor([3, 0.5, 1.5])
    true = (2 * torch.randn(len(kind), 6)).masked_fill(torch.arange(6) // 2 != kind[:, None], -torch.inf)
    logits, best = true * factors[kind, None], true.argmax(1)
    credits = (best == true.softmax(1).multinomial(1)[:, 0]).float()
    assert torch.equal(Calibration(ANSWERS).kinds[best], kind)
    calibration, table = Calibration(ANSWERS), confidences_by_temperature(logits)
    assert expected_calibration_error(calibration(logits, kind).amax(1), credits) > 0.04

    calibration.fit(kind, table, credits)
    np.testing.assert_allclose(calibration.temperatures, factors, rtol=0.1)
    confidences, places = calibration(logits, kind).max(1)
    assert torch.equal(places, best) and expected_calibration_error(confidences, credits) < 0.015
    torch.testing.assert_close(confidences_at(calibration.temperatures, kind, table), confidences)


@pytest.mark.parametrize(("questions", "is_fitted"), [(0, False), (3, False), (20, True)])
def test_a_run_of_right_answers_sets_no_extreme_temperature(questions, is_fitted):
    calibration, logits = Calibration(ANSWERS), torch.tensor([[6.0, 0, 0, 0, 0, 0]]).expand(questions, -1)
    calibration.fit(logits.argmax(1), confidences_by_temperature(logits), torch.ones(questions))
    assert 0.5 < calibration.temperatures.min() <= calibration.temperatures.max() <= 1
    assert calibration.is_fitted == is_fitted


def test_a_network_that_is_sure_of_coin_flips_comes_to_doubt_all_its_answers():
    calibration, logits = Calibration(["yes", "no"]), torch.tensor([[9.0, 0]]).expand(40, -1)
    calibration.fit(logits.argmax(1), confidences_by_temperature(logits), torch.arange(40.0) % 2)
    assert calibration(logits[:3], torch.arange(3)).max() < 0.6
