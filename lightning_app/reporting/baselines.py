"""What a split's score would be without looking at any photo."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from lightning_app.training.predictions import AnswerRow, CaptionRow
from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.metrics.vqa import credit

LEAST_OF_A_KIND = 10  # questions. Rarer kinds count as one, or each would have its very answer.


def blind_accuracy(rows: Sequence[AnswerRow]) -> float:
    """Of giving each kind of question its commonest true answer."""
    sizes, kinds = Counter(row.question_type for row in rows), defaultdict(list)
    for row in rows:
        kinds[row.question_type if sizes[row.question_type] >= LEAST_OF_A_KIND else None].append(row)
    credits = []
    for kind in kinds.values():
        ((guess, _),) = Counter(truth.casefold() for row in kind for truth in row.truths).most_common(1)
        credits += [credit(guess, row.truths, as_typed=True, accepts_any=row.votes == 1) for row in kind]
    return 100 * fmean(credits)


def blind_cider(rows: Sequence[CaptionRow]) -> float:
    """Of giving every photo the model's commonest caption."""
    ((caption, _),) = Counter(row.caption for row in rows).most_common(1)
    return caption_scores([caption] * len(rows), [row.truths for row in rows])["cider"].value
