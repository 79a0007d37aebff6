import json

import pytest

from tests.own_files import write_table
from vqa_enrich.metrics.intervals import values_of


@pytest.fixture
def score(cli, tmp_path):
    def run(kind, results, annotations, *options):
        (tmp_path / "results.json").write_text(json.dumps(results), "utf-8-sig")
        (tmp_path / "truth.json").write_text(json.dumps({"annotations": annotations}))
        return cli("score", kind, tmp_path / "results.json", tmp_path / "truth.json", *options)

    return run


def annotation(question, answers, answer_type="other"):
    given = [{"answer": answer} for answer in answers]
    return {"question_id": question, "answers": given, "answer_type": answer_type, "question_type": f"t{question}"}


def answers(*texts):
    return [{"question_id": question, "answer": text} for question, text in enumerate(texts)]


TEN = [
    annotation(0, ["yes"] * 10, "yes/no"),
    annotation(1, ["two"] * 2 + ["3"] * 8, "number"),
    annotation(2, ["t-shirt"] * 3 + ["top"] * 7),
]
REFERENCES = [
    {"image_id": 1, "caption": "A dog runs on grass."},
    {"image_id": 2, "caption": "Two cats sleep in bed"},
    {"image_id": 3, "caption": "Not among the results"},
]


def test_official_accuracy_by_type(score):
    scores = score("vqa", answers("Yes", 2, "A T shirt"), TEN, "--json").json()
    expected = {"overall": 50, "yes/no": 0, "number": 60, "other": 90, "metric": "vqa_accuracy"}
    assert values_of(scores) == pytest.approx(expected)
    assert [scores[f"{part}/yes/no"] for part in ("low", "high", "count")] == pytest.approx([0, 79.3, 1], abs=0.1)
    by_type = score("vqa", answers("Yes", 2, "A T shirt"), TEN, "--json", "--question-types").json()
    assert by_type["question_types"] == pytest.approx({"t0": 0, "t1": 60, "t2": 90})
    assert by_type["count/question_type/t2"] == 1
    table = score("vqa", answers("Yes", 2, "A T shirt"), TEN, "--question-types").ok().out
    assert {("overall", "50.00"), ("t2", "90.00")} < {tuple(line.split()[:2]) for line in table.splitlines()}


def test_one_answer_is_scored_under_its_own_name(score):
    scores = score("vqa", answers("Two", "cat"), [annotation(0, ["2"]), annotation(1, ["dog"])], "--json").json()
    assert values_of(scores) == {"overall": 50, "other": 50, "metric": "exact_match"}


@pytest.mark.parametrize(
    ("results", "annotations", "cause"),
    [
        (answers("yes"), TEN, "doesn't answer question_id 1, 2"),
        (answers(*"abcd"), TEN, "has no question_id 3"),
        (answers(*"abc") + answers("d"), TEN, "repeats question_id 0"),
        ([], TEN, "has no entries"),
        (answers(None), TEN, "$[0].answer"),
        (answers("a", "b"), [TEN[0], annotation(1, ["b"])], "one answer for question_id 1"),
    ],
)
def test_answers_that_cannot_be_scored(score, results, annotations, cause):
    assert cause in score("vqa", results, annotations).error()


def test_a_subset_is_scored_on_request(score):
    assert score("vqa", answers("yes"), TEN, "--subset", "--json").json()["overall"] == 100


def test_perfect_captions_in_another_spelling(score):
    results = [
        {"image_id": "1", "caption": "a DOG runs on grass"},
        {"image_id": 2, "caption": "two cats sleep in bed!"},
    ]
    expected = dict.fromkeys(["bleu1", "bleu2", "bleu3", "bleu4", "rouge_l"], 100) | {"cider": 1000}
    assert values_of(score("captions", results, REFERENCES, "--json").json()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ([{"image_id": 9, "caption": "x"}], "no caption for the image 9"),
        (REFERENCES[:1] * 2, "repeats image_id 1"),
        ({"annotations": REFERENCES}, "results format"),
    ],
)
def test_captions_that_cannot_be_scored(score, results, cause):
    assert cause in score("captions", results, REFERENCES).error()


def test_a_gain_over_other_results_comes_with_its_interval(score, tmp_path):
    truths = [annotation(question, ["yes"]) | {"image_id": question // 2} for question in range(4)]
    (tmp_path / "other.json").write_text(json.dumps(answers("no", "no", "yes", "yes")))
    options = ("--against", tmp_path / "other.json", "--json")
    scores = score("vqa", answers("yes", "yes", "yes", "no"), truths, *options).json()
    assert [scores[name] for name in ("overall", "difference", "low", "high")] == [75, 25, -50, 100]
    assert "question_id 3" in score("vqa", answers("yes", "yes", "yes"), truths, *options, "--subset").error()


@pytest.mark.parametrize("votes", [1, 4])
def test_a_tables_answers_are_scored_as_a_user_reads_them(cli, tmp_path, votes):
    def overall(pairs):
        rows = [
            {"image": f"{number}.jpg", "question": "Which?", "answer": [truth] * votes}
            for number, (_, truth) in enumerate(pairs)
        ]
        (tmp_path / "truth.json").write_text(json.dumps(rows))
        given = [[row["image"], "Which?", answer] for row, (answer, _) in zip(rows, pairs, strict=True)]
        results = write_table(tmp_path / "results.csv", ["image", "question", "answer"], given)
        return cli("score", "vqa", results, tmp_path / "truth.json", "--json").json()["overall"]

    assert overall([("A+", "A-"), ("-5", "5"), ("<18", ">18"), ("C++", "C"), ("1,5", "15"), ("None", 0)]) == 0
    assert overall([("a +", "A+"), ("2", 2.0), ("Yes", True), ("FALSE", "no"), ("Red  car.", "red car")]) == 100


def test_a_result_that_a_comma_has_split_is_refused(cli, tmp_path):
    truth = write_table(tmp_path / "truth.csv", ["image", "question", "answer"], [["a.jpg", "How far?", "1"]])
    (tmp_path / "results.csv").write_text("image,question,answer\na.jpg,How far?,1,5\n")
    assert "line 2: more cells" in cli("score", "vqa", tmp_path / "results.csv", truth).error()
