"""The stored results -> the tables between the marks in docs/results.md."""

import json
import re
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.rows import ABLATIONS, ROWS, TABLES, Row, seeds_of
from vqa_enrich.metrics.bootstrap import paired_bootstrap

CHECKOUT = Path(__file__).resolve().parents[1]
RESULTS, PAGE = CHECKOUT / "benchmarks" / "results", CHECKOUT / "docs" / "results.md"

_CAPTION_SCORES = {f"BLEU-{n}": f"bleu{n}" for n in range(1, 5)} | {"ROUGE-L": "rouge_l", "CIDEr": "cider"}
_VQA_SCORES = {"Overall": "accuracy"} | {kind.title(): f"accuracy/{kind}" for kind in ("yes/no", "number", "other")}


def stored(name: str | None) -> dict[str, Any] | None:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def is_stale(row: Row) -> bool:
    """Whether it has no result, or its recipe, options or captioner have changed since."""
    return (stored(row.name) or {}).get("settings") != row.settings


def cells(row: Row, result: dict[str, Any]) -> dict[str, str]:
    scores = result.get("test") or result["val"]
    names = _CAPTION_SCORES if row.task == "captioner" else _VQA_SCORES
    names = {"Overall": "accuracy"} if row.dataset in TABLES else names
    shown = {title: f"{scores[name]:.2f}" for title, name in names.items() if name in scores}
    if row.task == "vqa":
        other = stored(row.against)
        shown["Gain, with its 95% interval"] = f"{gain([result], [other])} over `{row.against}`" if other else ""
    if epochs := result["by_epoch"]:
        shown["Best epoch"] = f"{epochs.index(max(epochs)) + 1} of {len(epochs)}"
    minutes = f"{result['minutes']:.1f}{'' if result.get('bfloat16', True) else ' (Xeon)'}"
    return {
        "Row": f"`{row.name}`",
        **shown,
        "Minutes": minutes,
        "GB": f"{result['peak_gb']:.1f}",
        "Commit": result["commit"],
    }


def gain(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> str:
    """Of the mean over each side's results."""
    questions = ours[0]["questions_by_image"]
    assert all(result["questions_by_image"] == questions for result in ours + theirs), "they had other questions"
    means = [map(fmean, zip(*(result["credit_by_image"] for result in side), strict=True)) for side in (ours, theirs)]
    difference, low, high = paired_bootstrap([a - b for a, b in zip(*means, strict=True)], questions)
    return f"{difference:+.2f} ({low:+.2f} to {high:+.2f})"


def seed_results(name: str) -> list[dict[str, Any]]:
    return [result for row in seeds_of(name) if (result := stored(row.name))]


def ablation_cells(name: str, results: list[dict[str, Any]]) -> dict[str, str]:
    means = {title: f"{fmean(r['val'][score] for r in results):.2f}" for title, score in _VQA_SCORES.items()}
    default = seed_results("default")
    return {
        "Row": f"`{name}`",
        **means,
        "Seeds": ", ".join(f"{result['val']['accuracy']:.2f}" for result in results),
        "Against `default`, with its 95% interval": gain(results, default) if default and name != "default" else "",
        "Minutes": f"{fmean(result['minutes'] for result in results):.1f}",
        "GB": f"{max(result['peak_gb'] for result in results):.1f}",
        "Commit": ", ".join(dict.fromkeys(result["commit"] for result in results)),
    }


def calibration_cells(seed: int, result: dict[str, Any]) -> dict[str, str]:
    return {
        "Seed": str(seed),
        "Calibration error, the slice": f"{result['val']['ece_percent'] / 100:.3f}",
        "Ten-answer accuracy, VQA v2": f"{result['vqa2']['accuracy']:.2f}",
        "Calibration error, VQA v2": f"{result['vqa2']['ece_percent'] / 100:.3f}",
    }


def table(name: str) -> str:
    if name == "ablation":
        rows = [ablation_cells(row, results) for row in ABLATIONS if (results := seed_results(row))]
    elif name == "calibration":
        rows = [calibration_cells(*seed) for seed in enumerate(seed_results("default"))]
    else:
        rows = [
            cells(row, result) for row in ROWS if name == (row.table or row.dataset) and (result := stored(row.name))
        ]
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)] if rows else []
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def report() -> str:
    marked = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return marked.sub(lambda match: f"{match[1]}{table(match[2])}\n{match[3]}", PAGE.read_text())


def write_report() -> None:
    PAGE.write_text(report())
