from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.metrics.intervals import flat, values_of
from vqa_enrich.metrics.typed_answers import plain_answer
from vqa_enrich.metrics.vqa import Graded, credit, vqa_scores


@pytest.mark.parametrize(
    ("answer", "normal"),
    [
        ("The Two\tDogs.", "2 dogs"),
        ("none", "0"),
        ("eleven", "eleven"),
        ("3.5", "3.5"),
        ("u.s.a.", "usa"),
        ("t-shirt", "t shirt"),
        ("t-shirt - red", "tshirt red"),  # a mark that is beside a space anywhere is removed everywhere
        ("1,000 t-shirts", "1000 tshirts"),  # and all marks are, once a number has a comma
        ("red,white", "red white"),
        ("10:30", "10:30"),
        ("dont", "don't"),
        ("couldnt've", "couldn't've"),
        ("oclock", "o'clock"),
        ("Im", "im"),
        ("shes", "shes"),
        ("somebody'd", "somebodyd"),
        ("x" + "." * 34, "x.."),
    ],
)
def test_official_normalisation(answer, normal):
    assert normalize_answer(answer) == normal


@pytest.mark.parametrize(("matches", "expected"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_credit_for_ten_answers(matches, expected):
    assert credit("cat", ["cat"] * matches + ["dog"] * (10 - matches)) == pytest.approx(expected)


def test_nothing_is_normalised_where_all_ten_agree():
    assert [credit(answer, ["2"] * 10) for answer in ("two", "2.", " 2\n")] == [0, 0, 1]
    assert credit("two", ["2"] * 9 + ["3"]) == 1


def test_one_answer_is_an_exact_match_after_normalising():
    assert [credit(answer, ["two dogs"]) for answer in ("The 2 Dogs.", "2")] == [1, 0]


@given(st.sampled_from("xyz"), st.lists(st.sampled_from("xyz"), min_size=2, max_size=12))
def test_credit_is_the_mean_over_leave_one_out_sets(prediction, answers):
    others = (answers[:left_out] + answers[left_out + 1 :] for left_out in range(len(answers)))
    assert credit(prediction, answers) == pytest.approx(fmean(min(1, rest.count(prediction) / 3) for rest in others))


@given(st.text())
def test_an_answer_matches_itself(answer):
    assert credit(answer, [answer]) == credit(answer, [answer] * 9 + ["other"]) == 1


@pytest.mark.parametrize(
    "answers",
    [
        ("A+", "A-", "A", "+", "-", "AB+"),
        ("-5", "5", "+5", ".5", "0.5", "50", "05", "5%", "$5", "5!", "5\u00b2", "52"),
        ("<18", ">18", "<=18", "18", "1.8", "1,8", "1 8", "1/8", "1-8", "1:8"),
        ("None", "0", "no", "NA", "N/A", "vitamin A", "vitamin", "A positive", "positive", "C", "C++", "C#"),
        ("नीला", "नाली", "résumé", "resume", "now here", "nowhere"),
    ],
)
def test_answers_that_a_user_tells_apart(answers):
    assert len(set(map(plain_answer, answers))) == len(answers)


@pytest.mark.parametrize(
    "answers",
    [
        ("2", "2.0", " 2.00 ", "Two", "2."),
        ("10", "10.0", "ten"),
        ("-0.5", "\u22120.50", "- 0.5"),
        ("yes", "Yes.", "TRUE"),
        ("A+", "a +"),
        ("3 cm, left", "3cm ,left", "3\u00a0CM,\tLeft"),
        ("caf\u00e9's", "Cafe\u0301\u2019s"),
    ],
)
def test_answers_that_a_user_takes_for_one(answers):
    assert len(set(map(plain_answer, answers))) == 1


@given(st.text("ab1.0+- ", min_size=1), st.sampled_from([" ", "  ", "\t", "\u00a0"]))
def test_case_and_the_width_of_spaces_change_no_answer(answer, space):
    assert credit(space + answer.upper().replace(" ", space), [answer], as_typed=True) == 1


@given(st.lists(st.text("abc _", min_size=1).filter(str.strip), min_size=2, max_size=5), st.data())
def test_a_set_matches_in_any_order_and_only_whole(parts, data):
    shuffled, truth = ", ".join(data.draw(st.permutations(parts))), [",".join(parts)]
    assert (credit(shuffled, truth, as_typed=True), credit(",".join(parts[1:]), truth, as_typed=True)) == (1, 0)


@pytest.mark.parametrize(("given", "truth"), [("2, 3", "3, 2"), ("1,5 m", "5 m,1"), ("(2, 3)", "3), (2")])
def test_numbers_keep_their_order(given, truth):
    assert credit(given, [truth], as_typed=True) == 0


def test_scores_are_reported_by_type():
    graded = [
        Graded(1, 1, "yes/no", "is the", 0),
        Graded(0, 1, "yes/no", "are", 0),
        Graded(1, 1, "number", "how many", 1),
    ]
    scores = {name: round(value) for name, value in flat(vqa_scores(graded).named()).items()}
    assert (scores["count/accuracy"], scores["count/accuracy/yes/no"]) == (3, 2)
    assert values_of(scores) == {
        "accuracy": 67,
        "accuracy/yes/no": 50,
        "accuracy/number": 100,
        "question_type/are": 0,
        "question_type/how many": 100,
        "question_type/is the": 100,
    }
