from benchmarks.report import PAGE, report, stored
from benchmarks.rows import ROWS
from lightning_app.recipes import CONF


def test_every_recipe_has_a_result_from_the_command_that_its_row_gives():
    shipped = {(task, path.stem) for task in ("captioner", "vqa") for path in (CONF / task).iterdir()}
    assert {(row.task, row.recipe) for row in ROWS} == shipped
    for row in ROWS:
        result = stored(row.name)
        assert (result["recipe"], result["dataset"], tuple(result["args"]), result["captioner"]) == (
            (row.recipe, row.dataset, row.args, row.captioner)
        )


def test_the_tables_in_the_docs_are_those_of_the_stored_results():
    assert PAGE.read_text() == report()
    assert all(f"| `{row.name[:-2] if row.table == 'ablation' else row.name}` |" in report() for row in ROWS)
