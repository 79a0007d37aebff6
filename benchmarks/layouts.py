"""Parses a sample of a gzipped file of questions, one a line, and prints their layouts for labelling.

.venv/bin/python benchmarks/layouts.py QUESTIONS.txt.gz [COUNT]
"""

import gzip
import random
import sys

from vqa_enrich.programs.layouts import LayoutSettings, make_layout
from vqa_enrich.programs.parsing import Parser


def main(path: str, count: str = "200") -> None:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        questions = random.Random("to label").sample(file.read().splitlines(), int(count))
    layouts = [make_layout(parse, LayoutSettings()) for parse in Parser().parse(questions)]
    for number, (question, layout) in enumerate(zip(questions, layouts, strict=True)):
        print(number, question, layout if layout.program else f"flat: {layout}", sep="\t")
    print(f"{sum(not layout.program for layout in layouts) / len(layouts):.1%} are flat")


if __name__ == "__main__":
    main(*sys.argv[1:])
