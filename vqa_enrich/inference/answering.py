"""Questions on viewed photos -> answers, through the same preprocessor as in training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from vqa_enrich.inference.viewing import View, Views
from vqa_enrich.nmn.choices import offer_of
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.parts.base import Trace
from vqa_enrich.nmn.ranking import Alternative, Ranking
from vqa_enrich.preprocessing.questions import QuestionPreprocessor
from vqa_enrich.programs.layouts import Layout
from vqa_enrich.replies.consulting import Consultation
from vqa_enrich.sources.base import Asked
from vqa_enrich.vision.images import ImageSource

NETWORK = "network"
_ALTERNATIVES = 4


class Query(NamedTuple):
    image: ImageSource
    question: str
    choices: Sequence[str] = ()  # if there are any, the answer is the best of them
    caption: str | None = None  # read instead of the captioner's


class Answer(NamedTuple):
    answer: str
    confidence: float  # how often such an answer is right
    alternatives: list[Alternative]  # the next best answers
    layout: str | None  # the modules that ran, if it has any
    caption: str | None  # the text that the model read, if it reads captions
    articles: list[str]  # the titles of those that it read
    calibrated: bool  # if not, the confidence only ranks the answers, and is often far too high
    doubts: list[str]  # sentences such as "No dog was found." Each has lowered the confidence.
    source: str = NETWORK  # or the replier's name, if its reply changed the answer
    reply: str | None = None  # the replier's own, if it was asked


class Answered(NamedTuple):
    answers: list[Answer]
    layouts: Sequence[Layout]
    trace: Trace
    consultation: Consultation


@torch.inference_mode()
def answer_queries(
    network: NMN, preprocessor: QuestionPreprocessor, queries: Sequence[Query], views: Sequence[View]
) -> Answered:
    """`views` has each query's photo. Neighbours with one photo share its features."""
    is_first = [i == 0 or view is not views[i - 1] for i, view in enumerate(views)]
    photos = Views([view for view, first in zip(views, is_first, strict=True) if first])
    asked = Asked(photos, [query.question for query in queries], (np.cumsum(is_first) - 1).tolist())
    captions = [view.caption if q.caption is None else q.caption for q, view in zip(queries, views, strict=True)]
    read = preprocessor.read(asked, captions)
    trace = network.trace(preprocessor.batch(photos, read).map(lambda tensor: tensor.to(preprocessor.device)))

    offers = [offer_of(network.classes, query.choices, as_typed=True) for query in queries]
    new = preprocessor.word_vectors(sorted({choice for offer in offers for choice in offer.new}))
    ranking = Ranking(network, trace, offers, new, preprocessor.wordings(read))
    consultation = Consultation(network, ranking, preprocessor.replying(asked, read.captions))
    answers = []
    for row, (best, *others) in enumerate(consultation.answers):
        reply, is_own = consultation.replies.get(row), best.answer == consultation.own[row][0].answer
        is_fitted = network.calibration.is_fitted and (not (reply and network.blend) or network.blend.is_fitted)
        answers.append(
            Answer(
                *best,
                alternatives=others[:_ALTERNATIVES],
                layout=str(read.layouts[row]) if trace.maps else None,
                caption=read.captions[row] if network.settings.use_text else None,
                articles=list(read.articles.titles[row]) if read.articles else [],
                calibrated=bool(is_fitted) and not offers[row].new,
                doubts=ranking.doubts[row],
                source=NETWORK if is_own else consultation.replier,
                reply=reply.text if reply else None,
            )
        )
    return Answered(answers, read.layouts, trace, consultation)
