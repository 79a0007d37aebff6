"""The stored results -> the tables between the marks in docs/results.md."""

import json
import re
from pathlib import Path
from typing import Any

from benchmarks.rows import ROWS, Row
from vqa_enrich.metrics.bootstrap import paired_bootstrap

CHECKOUT = Path(__file__).resolve().parents[1]
RESULTS, PAGE = CHECKOUT / "benchmarks" / "results", CHECKOUT / "docs" / "results.md"

_CAPTION_SCORES = {f"BLEU-{n}": f"bleu{n}" for n in range(1, 5)} | {"ROUGE-L": "rouge_l", "CIDEr": "cider"}
_VQA_SCORES = {"Overall": "accuracy"} | {kind.title(): f"accuracy/{kind}" for kind in ("yes/no", "number", "other")}


def stored(name: str | None) -> dict[str, Any] | None:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def cells(row: Row, result: dict[str, Any]) -> dict[str, str]:
    scores = result.get("test", result["val"])
    names = _CAPTION_SCORES if row.task == "captioner" else _VQA_SCORES
    shown = {title: f"{scores[name]:.2f}" for title, name in names.items() if name in scores}
    if row.task == "vqa":
        shown["Gain, with its 95% interval"] = gain(result, row.against)
    epochs = result["by_epoch"]
    cost = {"Minutes": f"{result['minutes']:.1f}", "GB": f"{result['peak_gb']:.1f}"}
    return {"Row": f"`{row.name}`", **shown, "Best epoch": f"{epochs.index(max(epochs)) + 1} of {len(epochs)}", **cost}


def gain(result: dict[str, Any], against: str | None) -> str:
    if not (other := stored(against)):
        return ""
    assert result["questions_by_image"] == other["questions_by_image"], f"{against} was run on other questions"
    gains = [ours - theirs for ours, theirs in zip(result["credit_by_image"], other["credit_by_image"], strict=True)]
    difference, low, high = paired_bootstrap(gains, result["questions_by_image"])
    return f"{difference:+.2f} ({low:+.2f} to {high:+.2f}) over `{against}`"


def table(dataset: str) -> str:
    rows = [cells(row, result) for row in ROWS if row.dataset == dataset and (result := stored(row.name))]
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)] if rows else []
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def report() -> str:
    marked = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return marked.sub(lambda match: f"{match[1]}{table(match[2])}\n{match[3]}", PAGE.read_text())


def write_report() -> None:
    PAGE.write_text(report())
