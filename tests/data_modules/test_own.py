import json
import shutil
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_modules.own import OwnDataModule
from data_modules.tables.caption_files import CaptionFiles
from data_modules.tables.reading import read_table
from tests.own_files import rows_of, write_table
from vqa_enrich.errors import UserError
from vqa_enrich.inputs.cache import MemoryCache
from vqa_enrich.sources.base import Asked

COLUMNS = ["image", "question", "answer"]
ROWS = [["a.jpg", "Who, if anyone; is it?", "None"], ["é b.jpg", 'Is it "NA"?', "NA"], ["c.jpg", "Number?", "007"]]
CLEAN = 'image,question,answer\na.jpg,"Who, if anyone; is it?",None\né b.jpg,"Is it ""NA""?",NA\nc.jpg,Number?,007\n'
SEMICOLONS = 'image;question;answer\na.jpg;"Who, if anyone; is it?";None\né b.jpg;Is it "NA"?;NA\nc.jpg;Number?;007\n'
OBJECTS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]


def read(path):
    return [[row.text(column) for column in COLUMNS] for row in read_table(path, COLUMNS)]


def data_of(file, task="vqa", **options):
    data = OwnDataModule(str(file), **options)
    data.use_for(task)
    return data


def names(data, split):
    return {example.photo.path.name for example in data.split(split).examples}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        SEMICOLONS,
        "\ufeffsep=;\r\nMy questions, 2nd try;;\r\n;;\r\n" + SEMICOLONS.replace("\n", ";;\r\n;;\r\n"),
        "\n".join("\t".join(row) for row in [COLUMNS, *ROWS]),
        CLEAN.replace("image,question,answer", "File Name, QUESTION , Answer:"),
        CLEAN.replace(",None", ", None ").replace(',"Who', ', "Who').replace("\nc", "\n\nimage,question,answer\nc"),
        "".join(f"{number},{line}\n" for number, line in zip(["", 1, 2, 3], CLEAN.splitlines(), strict=True)),
        "\n\n".join(map(json.dumps, OBJECTS)),
        json.dumps(OBJECTS, indent=2).replace('"image"', '"Image"'),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "table.txt").write_bytes(text.encode())
    assert read(tmp_path / "table.txt") == ROWS


CELLS = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r"), min_size=1).map(str.strip).filter(bool)
)


@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_any_text_is_read_as_it_was_written(tmp_path_factory, rows, separator):
    path = write_table(tmp_path_factory.getbasetemp() / "any.csv", COLUMNS, rows, delimiter=separator)
    assert read(path) == rows


@given(st.lists(st.sampled_from([*COLUMNS, *'{}[]",;:\t\n\0 1', '"images"', '"annotations"'])).map("".join))
def test_any_file_gives_rows_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_text(text)
    try:
        assert read_table(path, ["image"])
    except UserError as error:
        assert str(path) in str(error)


def test_a_stray_quote_swallows_no_later_row(tmp_path):
    (tmp_path / "t.csv").write_text('image,question,answer\na.jpg,"Why?,no\nb.jpg,"Who, then?",me\nc.jpg,How?,so\n')
    assert read(tmp_path / "t.csv") == [
        ["a.jpg", '"Why?', "no"],
        ["b.jpg", "Who, then?", "me"],
        ["c.jpg", "How?", "so"],
    ]


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("suffix", [".jpg", ""])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_two_stray_quotes_join_no_rows(tmp_path, separator, suffix, order):
    rows = [[f"a{suffix}", "What does it say?", '"Keep out'], [f"b{suffix}", '"Stop" or go?', "go"]]
    rows[1:1] = [[f"c{suffix}", "Is it red?", "yes"], [f"d{suffix}", "How wide?", '27"']]
    (tmp_path / "t.txt").write_text("".join(separator.join(row[i] for i in order) + "\n" for row in [COLUMNS, *rows]))
    assert read(tmp_path / "t.txt") == rows


@pytest.mark.parametrize("row", [["a.jpg", "Which of\n1, 2, 3?", "2"], ["a.jpg", "Who?", "Ann,\n\nBo, and Cy"]])
@pytest.mark.parametrize("step", [1, -1])
def test_a_cell_of_several_lines_stays_one(tmp_path, row, step):
    assert read(write_table(tmp_path / "t.csv", COLUMNS[::step], [row[::step], ROWS[0][::step]])) == [row, ROWS[0]]


def answers_in(tmp_path, cell, heading="answers"):
    (row,) = read_table(write_table(tmp_path / "t.csv", [*COLUMNS[:2], heading], [["a.jpg", "Why?", cell]]), COLUMNS)
    return row.fault or row.cells["answer"]


@given(st.lists(CELLS, min_size=1, max_size=5), st.sampled_from([str, json.dumps]))
def test_a_list_in_a_cell_is_read_as_its_items(tmp_path_factory, items, write):
    assert answers_in(tmp_path_factory.getbasetemp(), write(items)) == items


@pytest.mark.parametrize(
    ("cell", "heading", "expected"),
    [
        ("['yes' 'no'\n \"it's\"]", "answer", ["yes", "no", "it's"]),
        ("[np.str_('yes'), np.str_('no')]", "answer", ["yes", "no"]),
        ("('yes', 'no')", "label", ["yes", "no"]),
        ("[{'answer': 'yes', 'answer_id': 1}, {'answer': 2, 'answer_id': 2}]", "answers", ["yes", "2"]),
        ("[True, False]", "answers", ["yes", "no"]),
        ("[2, 2.5]", "Answers", ["2", "2.5"]),
        ("[0, 5]", "answer", "may be one answer or a list"),
        ("['a' ... 'z']", "answers", "can't be read as one"),
        ("['a', open('f')]", "answers", "can't be read as one"),
        *((text, "answer", [text]) for text in ("[unknown]", "(a, b)", '["Stop"] in red', "[0, 5)")),
    ],
)
def test_lists_as_pandas_writes_them_and_texts_that_are_none(tmp_path, cell, heading, expected):
    found = answers_in(tmp_path, cell, heading)
    assert expected in found if isinstance(expected, str) else found == expected


def test_questions_in_a_list_are_not_taken_for_one(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps([{"image": "a.jpg", "question": ["Why?"] * 4, "answer": ["no"] * 4}]))
    assert "several questions" in read_table(tmp_path / "t.json", COLUMNS)[0].fault


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"a.jpg,Why?,no\n", "no header, put the line image,question,answer above"),
        ("t.csv", b"image,question,answer\n,,\n", "has no rows"),
        ("t.csv", b"image,question,answer,Answer\n1,2,3,4", "several columns named answer"),
        ("t.csv", CLEAN.encode("utf-16"), "Save it as UTF-8"),
        ("t.xlsx", b"PK", "Save it again"),
        ("t.ods", b"PK", "Save it as .xlsx"),
        ("t.parquet", b"PAR1", "as Parquet"),
        (
            "t.jsonl",
            b'{"image": "a.jpg", "question": "Why?"}',
            "no column for answer. Its headings are 'image', 'question'",
        ),
        ("t.json", b"[" * 100_000, "malformed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_no_table(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read(tmp_path / name)


def test_all_bad_rows_are_listed_at_once_and_dropped_only_when_told(own, own_copy):
    (own_copy / "cut.jpg").write_bytes((own / "photos/scène 0.jpg").read_bytes()[:900])
    good, table = "photos/scène 1.jpg", own_copy / "questions.csv"
    bad = ["cut.jpg,Why?,no", "absent.jpg,Why?,no", f'{good},"Two\nlines?",', f"{good},?,no", "cut.jpg,Who?,me"]
    bad += [f"{good},Red, or blue?,red", f"{good},{'Why ' * 501},no", ",Why?,no"]
    header, _, rest = table.read_text().partition("\n")
    table.write_text("\n".join(["A title", header, *bad, rest]))
    with pytest.raises(UserError) as refusal:
        data_of(table).prepare("fit")
    lines = str(refusal.value).splitlines()
    assert lines[0] == f"{table} has 8 bad rows:" and "--data.drop_bad_rows=true" in lines[-1]
    starts = [f"lines 3, 8: cannot read {own_copy / 'cut.jpg'}", "line 4: there is no file", "line 5: no answer"]
    starts += ["line 7: no question", "line 9: more cells", "line 10: the question has over 2,000", "line 11: no image"]
    assert [line.strip()[: len(start)] for line, start in zip(lines[1:-1], starts, strict=True)] == starts

    kept, clean = data_of(table, drop_bad_rows=True), data_of(own / "questions.csv")
    assert [item[1:] for item in kept.split("train").items] == [item[1:] for item in clean.split("train").items]


def test_a_photo_keeps_its_split_in_both_tasks_under_any_name_order_or_company(own, own_copy):
    whole = data_of(own / "questions.csv", val_share=0.3)
    val = names(whole, "val")
    assert 2 < len(val) < 12 and len(names(whole, "train") - val) == 24 - len(val)
    assert names(data_of(own / "captions.csv", "captioner", val_share=0.3), "val") == val

    rows = rows_of(own / "questions.csv")[::-1][:100]
    twin = next(name for name, *_ in rows if name.removeprefix("photos/") in val)
    shutil.copy(own / twin, own_copy / "twin.jpg")
    fewer = data_of(write_table(own_copy / "t.csv", COLUMNS, [*rows, ["twin.jpg", "Why?", "no"]]), val_share=0.3)
    assert names(fewer, "val") == {name.removeprefix("photos/") for name, *_ in rows} & val | {"twin.jpg"}


def test_a_split_column_and_a_holdout_are_followed(own_copy):
    sides = ["Dev", "TEST", "restval", "", "train"]
    rows = [[f"photos/scène {number}.jpg", "Why?", "no", side] for number, side in enumerate(sides)]
    table = write_table(own_copy / "t.csv", [*COLUMNS, "split"], rows)
    data = data_of(table)
    assert data.splits_for("fit") == ["train", "val", "test"]
    assert (names(data, "val"), names(data, "test"), len(names(data, "train"))) == ({"scène 0.jpg"}, {"scène 1.jpg"}, 3)
    (own_copy / "held.txt").write_text("Held out\nScène 3.JPG\n")
    assert names(data_of(table, holdout=own_copy / "held.txt"), "val") == {"scène 3.jpg"}
    with pytest.raises(UserError, match=r"both trained and scored on: photos/scène 0.jpg.*shared_photos=true"):
        data_of(write_table(table, [*COLUMNS, "split"], [*rows, [*rows[0][:3], "train"]])).prepare("fit")


def test_copies_and_groups_stay_on_one_side(own_copy):
    rows = []
    for number in range(24):
        photo = Image.open(own_copy / f"photos/scène {number}.jpg")
        photo.resize((200, 120)).save(own_copy / f"small {number}.jpg", quality=50)
        patient = ("Ann", " ann", "Bo", "BO")[number] if number < 4 else ""
        rows += [[f"photos/scène {number}.jpg", "Why?", "no", patient], [f"small {number}.jpg", "Why?", "no", ""]]
    table = write_table(own_copy / "t.csv", [*COLUMNS, "Group"], rows)
    assert len(set(data_of(table).whole.groups)) == 22
    for share in (0.1, 0.3, 0.5, 0.7, 0.9):
        data = data_of(table, val_share=share)
        val, train = ({name.split()[1] for name in names(data, side)} for side in ("val", "train"))
        assert len(val) + len(train) == 24 and len(names(data, "val")) == 2 * len(val)
        assert ("0.jpg" in val, "2.jpg" in val) == ("1.jpg" in val, "3.jpg" in val)

    (own_copy / "held.txt").write_text("small 0.jpg")
    assert len(names(data_of(table, holdout=own_copy / "held.txt"), "train")) == 44
    assert len(set(data_of(table, match_looks=False).whole.groups)) == 46
    with pytest.raises(UserError, match="so does a `group`"):
        data_of(write_table(table, [*COLUMNS, "group"], [[*row[:3], "one"] for row in rows])).prepare("fit")


@pytest.fixture
def pets(own_copy):
    """Three folders with the same file names."""
    paths = [f"{folder}/{number:012}.jpg" for folder in ("cats", "dogs", "old/cats") for number in range(1, 5)]
    for number, path in enumerate(paths):
        (own_copy / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(own_copy / f"photos/scène {number}.jpg", own_copy / path)
    return write_table(own_copy / "pets.csv", COLUMNS, [[path, "Why?", "no"] for path in paths])


@pytest.mark.parametrize("form", ["dogs/{}", "./DOGS/{}", "C:\\pets\\dogs\\{}", "{folder}/dogs/{}"])
def test_a_holdout_of_paths_holds_out_those_photos_alone(pets, form):
    names = [f"{number:012}.jpg" for number in (1, 2)]
    (held := pets.with_name("held.txt")).write_text("\n".join(form.format(n, folder=pets.parent) for n in names))
    data = data_of(pets, holdout=held)
    assert data.split("val").paths == [pets.parent / "dogs" / name for name in names]
    assert len(data.split("train").paths) == 10
    held.write_text(names[0])
    with pytest.raises(UserError, match=f"names {names[0]}, which may be any of"):
        data_of(pets, holdout=held).split("val")


@pytest.mark.parametrize("as_annotations", [False, True])
def test_each_photo_gets_its_own_caption_from_a_file(pets, as_annotations):
    def captions(names):
        content = [{"image_id": name, "caption": name} for name in names]
        if as_annotations:
            content = {"images": [{"id": number, "file_name": name} for number, name in enumerate(names)]}
            content["annotations"] = [{"image_id": number, "caption": name} for number, name in enumerate(names)]
        pets.with_name("c.json").write_text(json.dumps(content))
        asked = Asked.of(data.whole)
        texts = CaptionFiles([pets.with_name("c.json")]).texts(asked, MemoryCache())
        return list(dict(zip(asked.image, texts, strict=True)).values())

    data, paths = data_of(pets), [row[0] for row in rows_of(pets)]
    assert captions(paths[::-1]) == paths
    with pytest.raises(UserError, match=r"no caption .* dogs/000000000001\.jpg"):
        captions(paths[:4] + paths[8:])


def test_two_photos_are_enough_and_one_is_not(own_copy):
    rows = [[f"photos/scène {number}.jpg", "Why?", "no"] for number in range(2)]
    data = data_of(write_table(own_copy / "t.csv", COLUMNS, rows), val_share=0)
    assert len(names(data, "train")) == len(names(data, "val")) == 1
    with pytest.raises(UserError, match="no photo for the train split"):
        data_of(write_table(own_copy / "t.csv", COLUMNS, rows[:1])).prepare("fit")


def test_paths_from_another_system(own, own_copy):
    rows = [
        [unicodedata.normalize("NFD", name).upper().replace("/", "\\"), *rest]
        for name, *rest in rows_of(own / "questions.csv")
    ]
    data = data_of(write_table(own_copy / "t.csv", COLUMNS, rows))
    assert names(data, "train") == names(data_of(own / "questions.csv"), "train")


def test_kaggles_karpathys_and_cocos_files(own, own_copy, tmp_path):
    def captions(file, **options):
        data = data_of(file, "captioner", **options)
        return {split: {e.photo.path.name: e.items for e in data.split(split).examples} for split in ("train", "val")}

    expected = captions(own / "captions.csv")
    by_name = {name: (split, texts) for split in expected for name, texts in expected[split].items()}
    pairs = [(name, text) for name, (_, texts) in by_name.items() for text in texts]
    (own_copy / "photos").rename(own_copy / "Images")
    assert captions(write_table(own_copy / "captions.txt", ["image", "caption"], pairs)) == expected

    images = [
        {"filepath": "Images", "filename": name, "split": split, "sentences": [{"raw": text} for text in texts]}
        for name, (split, texts) in by_name.items()
    ]
    (own_copy / "dataset.json").write_text(json.dumps({"images": images, "dataset": "scenes"}))
    assert captions(own_copy / "dataset.json", val_share=0.9) == expected

    ids = {name: number for number, name in enumerate(by_name)}
    coco = {"images": [{"id": number, "file_name": name} for name, number in ids.items()]}
    coco["annotations"] = [{"image_id": ids[name], "caption": text} for name, text in pairs]
    (tmp_path / "coco.json").write_text(json.dumps(coco, indent=1))
    assert captions(tmp_path / "coco.json", images=own_copy / "Images") == expected
    with pytest.raises(UserError, match=r"None of the photos.*--data.images"):
        captions(tmp_path / "coco.json")
    assert (
        data_of(tmp_path / "coco.json", "captioner", images=own_copy / "Images")
        .split("val")
        .examples[0]
        .photo.public_name
        is None
    )
