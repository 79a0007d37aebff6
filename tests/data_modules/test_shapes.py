"""The shapes in which public data sets and people's tools store a table."""

import datetime
import json
import shutil

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from data_modules.own import OwnDataModule
from data_modules.tables.reading import read_table
from tests.own_files import rows_of, write_table
from vqa_enrich.errors import UserError

COLUMNS = ["image", "question", "answer"]
ROWS = [["a.jpg", "Why?", "no"], ["a.jpg", "Who?", "2"], ["b.jpg", "How?", "so"]]
BY_PHOTO = {"a.jpg": [("Why?", "no"), ("Who?", "2")], "b.jpg": [("How?", "so")]}


def read(path, columns=COLUMNS, **options):
    rows = read_table(path, columns, **options)
    assert len({row.place for row in rows}) == len(rows) and not any(row.fault for row in rows)
    return [[row.text(column) for column in columns] for row in rows]


def objects(*keys, **more):
    return [dict(zip(keys, row, strict=True)) | more for row in ROWS]


def pairs(asked, question="question", answer="answer"):
    return [{question: text, answer: truth} for text, truth in asked]


def turns(asked, role, said, asker, answerer, wrap=str):
    return [
        turn for q, a in asked for turn in ({role: asker, said: wrap(f"<image>\n{q}")}, {role: answerer, said: wrap(a)})
    ]


def as_parts(text):
    return [{"type": "image"}, {"type": "text", "text": text}]


def data_of(file, task="vqa", **options):
    data = OwnDataModule(str(file), **options)
    data.use_for(task)
    return data


def content_of(split):
    return [
        (photo.path.read_bytes(), [getattr(item, "text", item) for item in items]) for photo, items in split.examples
    ]


SHAPES = {
    "TextVQA": {"dataset_name": "textvqa", "data": objects("image_id", "question", "answers")},
    "CLEVR": {"info": {"split": "x"}, "questions": objects("image_filename", "question", "answer", program=[{"f": 1}])},
    "GQA": {f"0{n}": row | {"types": {"a": "b"}} for n, row in enumerate(objects("imageId", "question", "answer"))},
    "SLAKE": objects("img_name", "question", "answer", img_id=1),
    "ChartQA": objects("imgname", "query", "label"),
    "questions as text": objects("image", "text", "answer"),
    "Visual7W": {"images": [{"filename": name, "qa_pairs": pairs(asked)} for name, asked in BY_PHOTO.items()]},
    "by photo": {name: pairs(asked) for name, asked in BY_PHOTO.items()},
    "by id, under a key": {"rows": dict(zip("xyz", objects(*COLUMNS), strict=True))},
    "LLaVA": [
        {"id": 1, "image": name, "conversations": turns(asked, "from", "value", "Human", "GPT")}
        for name, asked in BY_PHOTO.items()
    ],
    "chat": [
        {"images": [name], "messages": turns(asked, "role", "content", "user", "assistant", as_parts)}
        for name, asked in BY_PHOTO.items()
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_json_of_public_sets(tmp_path, shape):
    (tmp_path / "t.json").write_text(json.dumps(SHAPES[shape], indent=1))
    assert read(tmp_path / "t.json") == ROWS


def test_no_turn_of_a_conversation_is_lost_unsaid(tmp_path):
    said = [("system", "Be brief"), ("visitor", "Why?"), ("gpt", "no"), ("human", "Who?"), ("gpt", "me")]
    record = {"image": "a.jpg", "conversations": [{"from": role, "value": text} for role, text in said]}
    (tmp_path / "t.json").write_text(json.dumps([record]))
    assert [question for _, question, _ in read(tmp_path / "t.json")] == ["", "", "Who?"]


def test_json_with_a_key_for_each_split(tmp_path):
    rows = objects(*COLUMNS)
    (file := tmp_path / "t.json").write_text(json.dumps({"train": rows[:2], "Test": rows[2:]}))
    assert read(file, ["image", "split"]) == [["a.jpg", "train"], ["a.jpg", "train"], ["b.jpg", "Test"]]
    file.write_text(json.dumps({"easy": rows[:2], "hard": rows[2:]}))
    with pytest.raises(UserError, match="under each of easy, hard"):
        read(file)


KEYS = st.sampled_from(
    [*COLUMNS, "images", "annotations", "train", "a.jpg", "1", "sentences", "from", "value", "caption"]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "human", "gpt", "a.jpg"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(VALUES, st.sampled_from([COLUMNS, ["image"], ["image", "caption"]]))
def test_any_json_gives_rows_or_a_message(tmp_path_factory, content, columns):
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(json.dumps(content))
    try:
        assert read_table(path, columns)
    except UserError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg#0\tA dog, wet .\nb c.jpg#1\tNo. #1\n",
        "Tokens\r\n\r\na.jpg#0 A dog, wet .\r\n\r\nb c.jpg#1  No. #1",
        '"a.jpg#0"\t"A dog, wet ."\tchecked\nb c.jpg#1,No. #1',
        json.dumps({"a.jpg": ["A dog, wet ."], "b c.jpg": "No. #1"}),
    ],
)
def test_captions_by_their_photos_name(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    assert read(tmp_path / "t.txt", ["image", "caption"]) == [["a.jpg", "A dog, wet ."], ["b c.jpg", "No. #1"]]


@pytest.mark.parametrize("form", ["csv", "json", "under a key"])
def test_unknown_headings_are_listed_and_can_be_named(tmp_path, form):
    file, rows = tmp_path / "t.txt", objects("Pic", "The prompt", "truth", label="wrong")
    if form == "csv":
        write_table(file, list(rows[0]), [row.values() for row in rows])
    else:
        file.write_text(json.dumps(rows if form == "json" else {"data": rows}))
    with pytest.raises(UserError, match=r"'Pic', 'The prompt', 'truth', 'label'.*columns=image=HEADING,question="):
        read(file)
    assert read(file, renamed="image=pic, question=the prompt,answer=truth") == ROWS
    for renamed, cause in [
        ("image=pic,question=the prompt,answer=truht", "no column for truht"),
        ("pic=image", "Write"),
    ]:
        with pytest.raises(UserError, match=cause):
            read(file, renamed=renamed)


def test_an_id_as_a_key_is_not_taken_for_the_photo(tmp_path):
    (file := tmp_path / "t.json").write_text(json.dumps({"1": {"pic": 7, "question": "Why?", "answer": "no"}}))
    with pytest.raises(UserError, match="'key', 'pic'"):
        read(file)
    assert read(file, renamed="image=key") == [["1", "Why?", "no"]]


def test_a_workbook_is_read_as_its_sheet_shows_it(tmp_path):
    book, file = Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Notes", "on the next sheet"])
    sheet = book.create_sheet("Train")
    answers = {"2": 2, "0.3": 0.1 + 0.2, "yes": True, "NA": "NA", "007": 7, "12.5%": 0.125}
    for row in (["My questions"], [], ["Image", "Question", "Answer", "Taken"]):
        sheet.append(row)
    for value in answers.values():
        sheet.append(["a.jpg", "Why?", value, datetime.date(2027, 1, 2)])
    sheet["C8"].number_format, sheet["C9"].number_format = "000", "0.0%"
    book.save(file)
    assert read(file) == [["a.jpg", "Why?", shown] for shown in answers]

    other = book.create_sheet("test")
    for row in (COLUMNS, ["b.jpg", "When?", datetime.date(2027, 1, 2)], ["b.jpg", "Why?", "#N/A"], ROWS[2]):
        other.append(row)
    book.save(file)
    first, *_, date, error, last = read_table(file, COLUMNS)
    assert (first.text("split"), last.text("split"), date.place) == ("Train", "test", "row test:2")
    assert "a date" in date.fault and "an error" in error.fault
    other.title = "Old"
    book.save(file)
    with pytest.raises(UserError, match="each of Train, Old"):
        read(file)


def test_parquet_as_the_hub_has_it(own, tmp_path, cold_cache):
    rows, folder = rows_of(own / "questions.csv"), tmp_path / "set" / "data"
    folder.mkdir(parents=True)
    answers, tested = sorted({answer for *_, answer in rows}), rows[-1][0]
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": answers}}}}
    train = [row for row in rows if row[0] != tested]
    for name, part in {
        "train-00000-of-00002": train[:30],
        "train-00001-of-00002": train[30:],
        "test-0": rows[len(train) :],
    }.items():
        records = [
            {"image": {"bytes": (own / n).read_bytes(), "path": f"../../{n}"}, "question": q, "label": answers.index(a)}
            for n, q, a in part
        ]
        table = pyarrow.Table.from_pylist(records, metadata={"huggingface": json.dumps(features)})
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet")
    data, clean = data_of(folder.parent, train_on_val=True), data_of(own / "questions.csv").whole
    assert content_of(data.split("train")) + content_of(data.split("test")) == content_of(clean)
    assert [item.answers for item in data.split("train").items] == [(answer,) for *_, answer in train]
    assert all(path.resolve().is_relative_to(cold_cache / "photos") for path in data.whole.paths)
    (folder / "test-0.parquet").rename(folder / "challenge.parquet")
    with pytest.raises(UserError, match=r"challenge\.parquet in no split"):
        read(folder.parent)


def test_a_folder_with_a_text_beside_each_photo(own, own_copy):
    clean, folder = data_of(own / "captions.csv", "captioner").whole, own_copy / "photos"
    for number, (photo, captions) in enumerate(clean.examples):
        name = f"{photo.path.name}.TXT" if number % 2 else f"{photo.path.stem}.txt"
        (folder / name).write_text("\r\n".join(captions) + "\r\n\r\n")
    assert sorted(content_of(data_of(folder, "captioner").whole)) == sorted(content_of(clean))
    (folder / name).unlink()
    with pytest.raises(UserError, match=f"photo {photo.path.name}: no caption"):
        data_of(folder, "captioner").prepare("fit")
    with pytest.raises(UserError, match="a folder with no questions"):
        data_of(folder).prepare("fit")


def test_a_folder_with_metadata_in_each_split(own, tmp_path):
    for number, split in enumerate(("train", "test")):
        (tmp_path / split).mkdir()
        shutil.copy(own / f"photos/scène {number}.jpg", tmp_path / split / "1.jpg")
        write_table(tmp_path / split / "metadata.csv", ["file_name", "text"], [["1.jpg", "A scene"]])
    data = data_of(tmp_path, "captioner", train_on_val=True)
    assert [data.split(name).paths for name in ("train", "test")] == [
        [tmp_path / n / "1.jpg"] for n in ("train", "test")
    ]


def test_an_id_with_no_extension_finds_its_photo(own_copy):
    (folder := own_copy / "images").mkdir()
    files = {
        "image1": "image1.jpg",
        "42": "COCO_val2014_000000000042.jpg",
        "7": "7.PNG",
        "007": "007.jpg",
        "a.b": "a.b.jpg",
    }
    for number, file in enumerate(files.values()):
        shutil.copy(own_copy / f"photos/scène {number}.jpg", folder / file)
    table = write_table(own_copy / "t.csv", ["image_id", *COLUMNS[1:]], [[name, "Why?", "no"] for name in files])
    assert [path.name for path in data_of(table).whole.paths] == list(files.values())
    shutil.copy(folder / "7.PNG", folder / "image1.png")
    with pytest.raises(UserError, match=r"image1, which may be any of image1\.jpg, image1\.png"):
        data_of(table).prepare("fit")


def test_splits_in_files_of_their_own(own_copy):
    def rows(*numbers):
        return [[f"photos/scène {number}.jpg", "Why?", "no"] for number in numbers]

    def numbers(data, name):
        return [int(path.stem.split()[1]) for path in data.split(name).paths]

    train = write_table(own_copy / "train.csv", COLUMNS, rows(0, 1, 2, 3))
    test = write_table(own_copy / "test.tsv", COLUMNS, rows(4, 5), delimiter="\t")
    (listed := own_copy / "val.txt").write_text("Validation\nscène 1.jpg\n")
    data = data_of(train, val_file=str(listed), test_file=str(test))
    assert [numbers(data, name) for name in data.splits_for("fit")] == [[0, 2, 3], [1], [4, 5]]
    assert [item.id for item in data.whole.items] == [2, 3, 4, 5, "test:2", "test:3"]

    shutil.copy(own_copy / "photos/scène 3.jpg", own_copy / "photos/copy 9.jpg")
    write_table(test, COLUMNS, [["photos/copy 9.jpg", "Why?", "no"]])
    data = data_of(train, test_file=str(test), train_on_val=True)
    assert (numbers(data, "train"), numbers(data, "test")) == ([0, 1, 2], [9])

    write_table(test, COLUMNS, rows(0, 1, 2, 3, 4))
    with pytest.raises(UserError, match=r"4 photos of .* both trained and scored on.*shared_photos=true"):
        data_of(train, test_file=str(test)).prepare("fit")
    data = data_of(train, test_file=str(test), shared_photos=True, val_share=0)
    assert numbers(data, "test") == [0, 1, 2, 3, 4] and len(numbers(data, "val")) == 1
    assert sorted(numbers(data, "train") + numbers(data, "val")) == [0, 1, 2, 3]


def test_lists_of_accepted_answers_are_told_from_votes(own_copy):
    def questions(*lists):
        rows = [{"image": "photos/scène 0.jpg", "question": "Why?", "answer": list(answers)} for answers in lists]
        (own_copy / "t.json").write_text(json.dumps(rows))
        return data_of(own_copy / "t.json").whole.items

    assert [question.votes for question in questions("ab", "a", "abcde")] == [1, 1, 1]
    assert [question.votes for question in questions("aaab", "abcde")] == [4, 5]
    with pytest.raises(UserError, match="item 3: two or three answers"):
        questions("aaab", "aaab", "ab")
