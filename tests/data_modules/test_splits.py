import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules.coco import CocoDataModule
from data_modules.flickr8k import Flickr8kDataModule
from data_modules.formats.image_lists import plain_id, read_image_list
from data_modules.vqa import VQADataModule
from vqa_enrich.errors import UserError
from vqa_enrich.text.tokens import tokenize

FIRST = 9_000_000


def numbers(data, split):
    return [int(str(example.photo.id).split("_")[0]) - FIRST for example in data.split(split).examples]


@pytest.mark.parametrize("kind", [Flickr8kDataModule, CocoDataModule, VQADataModule])
def test_official_splits(root, kind):
    data = kind(root=root)
    assert set(numbers(data, "train")) == set(range(96))
    assert numbers(data, "val") == list(range(96, 113))
    assert numbers(data, "test") == list(range(113, 120))


@pytest.mark.parametrize("kind", [Flickr8kDataModule, CocoDataModule, VQADataModule])
def test_holdout_validates_on_its_images_and_trains_on_all_others(root, tmp_path, kind):
    suffix = "_5ce2e.jpg" if kind is Flickr8kDataModule else ""
    (tmp_path / "ids.txt").write_text("".join(f"{FIRST + n}{suffix}\n" for n in (3, 100, 5000)))
    data = kind(root=root, holdout=tmp_path / "ids.txt")
    assert numbers(data, "val") == [3, 100]
    assert numbers(data, "train") == [n for n in range(113) if n not in (3, 100)]
    assert numbers(data, "test") == list(range(113, 120))


@pytest.mark.parametrize(("ids", "cause"), [([1], "lists none"), (range(FIRST, FIRST + 113), "lists all")])
def test_a_holdout_that_leaves_a_split_empty_is_refused(root, tmp_path, ids, cause):
    (tmp_path / "ids.txt").write_text("\n".join(map(str, ids)))
    with pytest.raises(UserError, match=rf"ids\.txt {cause}"):
        CocoDataModule(root, tmp_path / "ids.txt").prepare("fit")


def test_a_training_photo_that_is_scored_under_another_id_is_left_out(own_root, photos):
    shutil.copy(photos[0], own_root / f"coco/train2014/COCO_train2014_{FIRST + 5:012d}.jpg")
    assert numbers(CocoDataModule(own_root), "train") == [n for n in range(96) if n != 5]


def test_questions_are_joined_to_their_answers_by_id(own_root):
    path = own_root / "vqa1/mscoco_val2014_annotations.json"
    expected = VQADataModule(root=own_root).split("val").items
    path.write_text(json.dumps({"annotations": json.loads(path.read_text())["annotations"][::-1]}))
    assert VQADataModule(root=own_root).split("val").items == expected
    assert expected[0].text == "How many shapes are there?" and expected[0].answers[9] in "123"
    assert {question.answers for question in VQADataModule(root=own_root).split("test").items} == {()}


def test_the_quirks_of_the_official_files(own_root):
    with (own_root / "flickr8k/Flickr8k.token.txt").open("a", newline="") as file:
        file.write(f"\r\n{FIRST}_5ce2e.jpg.1#0\tNo such image .\r\n")
    assert Flickr8kDataModule(own_root).split("train").counts.tolist() == [5] * 96

    path = own_root / "coco/annotations/captions_val2014.json"
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"annotations": content["annotations"][7:]}))
    assert CocoDataModule(own_root).split("val").counts.tolist() == [3] + [5] * 15


def test_flickr8k_captions_saved_from_a_spreadsheet(own_root):
    path = own_root / "flickr8k/Flickr8k.token.txt"
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    clean = list(map(tokenize, Flickr8kDataModule(own_root).split("train").items))
    path.write_text(
        "Captions\n\nimage\ttext\n" + "".join(f'"{name}"\t"{text}"\t\r\n' for name, text in rows), "utf-8-sig"
    )
    assert list(map(tokenize, Flickr8kDataModule(own_root).split("train").items)) == clean
    path.write_text("".join(f"{name}\t{text}\ta remark\n" for name, text in rows))
    with pytest.raises(UserError, match="Line 1 of"):
        Flickr8kDataModule(own_root).split("train")


@given(
    ids=st.lists(st.integers(0, 10**7), min_size=1, max_size=6, unique=True),
    form=st.sampled_from(["{}", "{:012d}", '"{}"', " {} ,", "{}.0", "{} # seen", "a/COCO_val2014_{:012d}.JPG"]),
    above=st.sampled_from(["", "\ufeff", "image_id\n", "Validation set 2014\n\nImage ID;\n", "# 2 or 3\n"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_id_lists_as_people_save_them(tmp_path_factory, ids, form, above, end):
    path = tmp_path_factory.getbasetemp() / "ids.txt"
    path.write_bytes((above + end.join(map(form.format, ids))).encode())
    assert list(map(plain_id, read_image_list(path))) == list(map(str, ids))


@pytest.mark.parametrize("text", ["42, 74", "[42, 74]", "[\n 42,\n 74\n]", "42;74;42"])
def test_id_lists_on_one_line_or_as_json(tmp_path, text):
    (tmp_path / "ids").write_text(text)
    assert read_image_list(tmp_path / "ids") == ["42", "74"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b",id\n0,42\n1,74\n", "Line 2 .* several columns"),
        (b"42\nseventy\n", "Line 2 .* not an image id"),
        (b"42,blurred\n74,\n", "Line 1 .* not an image id"),
        (b"\n", "lists no image"),
        ("42".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_ambiguous_id_lists_are_refused(tmp_path, content, cause):
    (tmp_path / "ids").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_image_list(tmp_path / "ids")
