"""What a knowledge index retrieves for the paper's two questions, and how often its top article is on topic.

    .venv/bin/python -m benchmarks.retrieval INDEX QUESTIONS.txt.gz

The 100 questions are a seeded draw. benchmarks/results/retrieval_labels.json has a language model's verdict on each
one's top article, by the question's line. An article that has no verdict yet is printed for labelling.
"""

import gzip
import json
import random
import sys

from benchmarks.report import RESULTS
from vqa_enrich.knowledge.index import KnowledgeIndex, KnowledgeSettings
from vqa_enrich.programs.parsing import Parser

PAPER = ["Why are the people wearing helmets?", "What toppings are on the pizza?"]


def main(folder: str, questions_file: str) -> None:
    index = KnowledgeIndex(KnowledgeSettings(folder))
    for question, parse in zip(PAPER, Parser().parse(PAPER), strict=True):
        print(question, [hit.title for hit in index.search(parse.nouns)])

    with gzip.open(questions_file, "rt", encoding="utf-8") as file:
        questions = file.read().splitlines()
    lines = random.Random(0).sample(range(1, len(questions) + 1), 100)
    labels = json.loads((RESULTS / "retrieval_labels.json").read_text())
    counts = dict.fromkeys(["on_topic", "off_topic", "no_article", "unlabelled"], 0)
    for line, parse in zip(lines, Parser().parse(questions[line - 1] for line in lines), strict=True):
        title = next((hit.title for hit in index.search(parse.nouns)), None)
        verdicts = (verdict for verdict in ("on_topic", "off_topic") if labels[verdict].get(str(line)) == title)
        verdict = next(verdicts, "unlabelled") if title else "no_article"
        counts[verdict] += 1
        if verdict == "unlabelled":
            print(line, questions[line - 1], title, sep="\t")
    print(counts)


if __name__ == "__main__":
    main(*sys.argv[1:])
