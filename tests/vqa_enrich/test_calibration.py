import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.functional.classification import binary_calibration_error

from vqa_enrich.metrics.calibration import expected_calibration_error
from vqa_enrich.nmn.calibration import Calibration, confidences_by_temperature

ANSWERS = ["Yes", "no", "two", "3", "red", "blue"]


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
    calibration, table = Calibration(ANSWERS), confidences_by_temperature(logits)
    assert expected_calibration_error(calibration(logits).amax(1), credits) > 0.04

    calibration.fit(best, table, credits)
    np.testing.assert_allclose(calibration.temperatures, factors, rtol=0.1)
    confidences, places = calibration(logits).max(1)
    assert torch.equal(places, best) and expected_calibration_error(confidences, credits) < 0.015
    torch.testing.assert_close(calibration.chosen(best, table), confidences)


@pytest.mark.parametrize("questions", [0, 1])
def test_next_to_no_questions_set_no_extreme_temperature(questions):
    calibration, logits = Calibration(ANSWERS), torch.tensor([[2.0, 0, 0, 0, 0, 0]])[:questions]
    calibration.fit(logits.argmax(1), confidences_by_temperature(logits), torch.zeros(questions))
    assert 1 <= calibration.temperatures[0] < 1.5 and calibration.temperatures[1:].tolist() == [1, 1]
