import shutil

import pytest

from benchmarks.report import PAGE, is_stale, report, stored
from benchmarks.rows import ROWS
from lightning_app import recipes


def test_every_recipe_has_a_result_with_its_present_settings():
    shipped = {(task, path.stem) for task in ("captioner", "vqa") for path in (recipes.CONF / task).iterdir()}
    assert {(row.task, row.recipe) for row in ROWS} == shipped
    assert [row.name for row in ROWS if is_stale(row)] == [], "run `make results`"


@pytest.mark.parametrize(
    ("recipe", "stale", "fresh"),
    [("vqa/nmn", "nmn_measure", "default_0"), ("captioner/default", "default_0", "no_image_0")],
)
def test_an_edit_to_a_base_or_a_captioner_makes_a_row_stale(tmp_path, monkeypatch, recipe, stale, fresh):
    monkeypatch.setattr(recipes, "CONF", shutil.copytree(recipes.CONF, tmp_path / "conf"))
    path = recipes.CONF / f"{recipe}.yaml"
    path.write_text(path.read_text().replace("warmup: 0.05", "warmup: 0.06"))
    names = [row.name for row in ROWS if is_stale(row)]
    assert stale in names and fresh not in names


def test_the_tables_in_the_docs_are_those_of_the_stored_results():
    assert PAGE.read_text() == report()
    for row in ROWS:
        start = f"| `{row.name[:-2] if row.table == 'ablation' else row.name}` |"
        (line,) = (line for line in report().splitlines() if line.startswith(start))
        assert stored(row.name)["commit"] in line
