"""`layout` and `articles`: what a question becomes, with no trained model."""

from pathlib import Path

from vqa_enrich.programs.layouts import LayoutSettings, ParseStyle, check_question, make_layout


def layout(question: str, *, parse: ParseStyle = "program") -> None:
    """Show the program that would answer a question, or its flat layout."""
    from vqa_enrich.programs.parsing import Parser

    check_question(question)
    print(make_layout(Parser().parse([question])[0], LayoutSettings(parse)))


def articles(index: Path, question: str, *, count: int = 3) -> None:
    """Show the titles that a question retrieves from a knowledge index, the best first."""
    from vqa_enrich.knowledge.index import KnowledgeIndex, KnowledgeSettings
    from vqa_enrich.programs.parsing import Parser

    check_question(question)
    for hit in KnowledgeIndex(KnowledgeSettings(str(index), count)).search(Parser().parse([question])[0].nouns):
        print(hit.title)
