"""Parse a gzipped file of questions, one a line, and count those that get only the dummy leaf.

.venv/bin/python benchmarks/layouts.py QUESTIONS.txt.gz
"""

import gzip
import sys

from vqa_enrich.programs.parsing import Parser

if __name__ == "__main__":
    with gzip.open(sys.argv[1], "rt", encoding="utf-8") as file:
        parses = Parser().parse(file.read().splitlines())
    print(f"{sum(not parse.lemmas for parse in parses) / len(parses):.2%} of {len(parses):,} questions have no leaf")
