"""Memory and disk, beside their targets."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.speed.measuring import COMMAND, Bench, run


class Size(NamedTuple):
    what: str
    gigabytes: float
    target: float


def sizes(bench: Bench) -> Iterator[Size]:
    peak = run(COMMAND, "ask", bench.model, *bench.photos(1), "What color is the marmoset?")
    yield Size("Peak memory of `ask`, with a word that training lacked", peak, 1.8)
    run(COMMAND, "export", bench.model, export := bench.scratch / "export")
    stored = sum(path.stat().st_size for path in export.glob("pretrained/*/*"))
    yield Size("SigLIP 2 and MiniLM in an export", stored / 1e9, 0.8)
