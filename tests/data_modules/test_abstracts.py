import bz2
import gzip
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_modules.formats.abstracts import MAX_LINE_BYTES, Article, InstanceType, abstract_files, read_abstracts
from data_modules.indexing import build_index
from vqa_enrich.errors import UserError
from vqa_enrich.knowledge.index import KnowledgeIndex, KnowledgeSettings

RESOURCE, ONTOLOGY = "http://dbpedia.org/resource/", "http://dbpedia.org/ontology/"
TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
DUMP = f"""# started 2017-03-01T10:00:00Z
<{RESOURCE}Caf%C3%A9_(shop)> <{ONTOLOGY}abstract> "A caf\\u00E9 sells \\"coffee\\" . # and tea"@en .
<{RESOURCE}Caf%C3%A9_(shop)> <{ONTOLOGY}abstract> "Ein Kaffeehaus."@de .

<{RESOURCE}AC/DC> <http://dbpedia.org/property/abstract> "A band."@en .
<{RESOURCE}AC/DC> {TYPE} <http://www.w3.org/2002/07/owl#Thing> .
<{RESOURCE}100%_Love> {TYPE} <{ONTOLOGY}Film> .
# completed
"""
RECORDS = [
    Article("Café (shop)", 'A café sells "coffee" . # and tea', f"{RESOURCE}Caf%C3%A9_(shop)"),
    Article("AC/DC", "A band.", f"{RESOURCE}AC/DC"),
    InstanceType("100% Love", "Film"),
]


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_abstracts(path))


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.nt", bytes),
        ("a.ttl.bz2", lambda text: bz2.compress(text[:99]) + bz2.compress(text[99:])),  # as parallel bzip2 writes
        ("A.TTL.GZ", gzip.compress),
        ("a.nt.xz", lzma.compress),
        ("a.ttl", lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")),
    ],
)
def test_a_dump_in_any_wrapping(tmp_path, name, pack):
    assert read(tmp_path / name, pack(DUMP.encode())) == RECORDS


def test_turtle_with_prefixes(tmp_path):
    turtle = f'@prefix r: <{RESOURCE}> . @prefix o: <{ONTOLOGY}> .\nr:Up a o:Film ;\n o:abstract """Two\nlines""" .'
    assert read(tmp_path / "a.ttl", turtle) == [
        InstanceType("Up", "Film"),
        Article("Up", "Two\nlines", f"{RESOURCE}Up"),
    ]


@given(
    st.lists(st.tuples(st.text(), st.text()), min_size=1, max_size=4), st.booleans(), st.sampled_from(["\n", "\r\n\n"])
)
def test_any_text_survives_both_formats(tmp_path_factory, articles, ascii_only, newline):
    folder = tmp_path_factory.getbasetemp()
    rows = (json.dumps({"Title": title, "TEXT": text}, ensure_ascii=ascii_only) for title, text in articles)
    assert read(folder / "any.jsonl", newline.join(rows)) == [Article(title, text, "") for title, text in articles]
    lines = (f"<{RESOURCE}A> <{ONTOLOGY}abstract> {json.dumps(text, ensure_ascii=False)} ." for _, text in articles)
    assert [found.text for found in read(folder / "any.nt", newline.join(lines))] == [text for _, text in articles]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"title": "A", "text": "B"}\n{"title": "C"}', "Line 2 .*`text`"),
        ("a.jsonl", '[{"title": "A", "text": "B"}]', "Line 1 .*Each line"),
        ("a.jsonl", b'{"title": "\xe9", "text": "B"}', "UTF-8"),
        ("a.jsonl", '{"title":' * 100_000, "Line 1"),
        ("a.jsonl", " " * (MAX_LINE_BYTES + 1), "over 10,000,000 bytes"),
        ("a.jsonl", "", "no English abstracts"),
        ("a.nt", DUMP[:200], "malformed"),
        ("a.nt", f'<{RESOURCE}A> <{ONTOLOGY}abstract> "B"@de .', "no English abstracts"),
        ("a.nt.bz2", bz2.compress(DUMP.encode())[:-20], "whole"),
        ("a.nt.gz", DUMP, "compressed as its name says"),
    ],
    ids=range(10),
)
def test_a_faulty_file_is_named(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=cause) as error:
        read(tmp_path / name, content)
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("name", "line", "bad"),
    [
        ("a.jsonl", '{{"title": "T{0}", "text": "B"}}', '{"title": "C'),
        (
            "a.nt",
            f'<{RESOURCE}T{{0}}> <{ONTOLOGY}abstract> "B"@en .',
            f'<{RESOURCE}a\\"b> <{ONTOLOGY}abstract> "C"@en .',
        ),
    ],
)
def test_a_few_bad_lines_are_skipped_and_named(tmp_path, caplog, name, line, bad):
    lines = list(map(line.format, range(200)))
    found = read(tmp_path / name, "\n".join([*lines[:7], bad, *lines[7:]]))
    assert [article.title for article in found] == [f"T{number}" for number in range(200)]
    assert f"1 malformed lines of {tmp_path / name}: 8" in caplog.text


def test_folders_are_searched_for_known_formats(tmp_path):
    (tmp_path / "deep").mkdir()
    for name in ("a.jsonl", "deep/b.ttl.bz2", "deep/b.ttl.bz2.part", "._a.jsonl", "notes.txt"):
        (tmp_path / name).touch()
    assert abstract_files([tmp_path, tmp_path / "a.jsonl"]) == [tmp_path / "a.jsonl", tmp_path / "deep/b.ttl.bz2"]
    for name in ("notes.txt", "absent.jsonl"):
        with pytest.raises(UserError, match=name):
            abstract_files([tmp_path / name])


def test_an_instance_type_decides_where_there_is_one_and_the_wording_elsewhere(tmp_path):
    film, plain = "It is a 1999 film about a zebra.", "It is about a zebra."
    articles = {"Typed film": plain, "Typed town": film, "Worded film": film, "Only a thing": film, "Plain": plain}
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"title": t, "text": text}) for t, text in articles.items()))
    types = [("Typed_film", f"{ONTOLOGY}Film"), ("Typed_film", f"{ONTOLOGY}Agent"), ("Typed_town", f"{ONTOLOGY}Town")]
    types.append(("Only_a_thing", "http://www.w3.org/2002/07/owl#Thing"))
    (tmp_path / "b.nt").write_text("".join(f"<{RESOURCE}{title}> {TYPE} <{kind}> .\n" for title, kind in types))
    assert build_index([tmp_path], tmp_path / "index").dropped == 3
    hits = KnowledgeIndex(KnowledgeSettings(str(tmp_path / "index"), articles=9)).search(["zebra"])
    assert {hit.title for hit in hits} == {"Typed town", "Plain"}
    with pytest.raises(UserError, match="Add a file of abstracts"):
        build_index([tmp_path / "b.nt"], tmp_path / "other")


def test_articles_keep_their_rows_across_lucenes_batches(tmp_path):
    texts = {"Ant": " " * 8_100_000 + "ant", "Bee": "bee", "Cow": "cow"}
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"title": t, "text": text}) for t, text in texts.items()))
    build_index([tmp_path], tmp_path / "index", epochs=1)
    index = KnowledgeIndex(KnowledgeSettings(str(tmp_path / "index")))
    assert sorted(index.search(["ant", "bee", "cow"])) == list(enumerate(texts))
    assert len(list((tmp_path / "index/lucene").glob("*.si"))) == 2
