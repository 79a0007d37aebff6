"""Photos and questions -> a module network's batches."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import torch
from torch import Tensor

from vqa_enrich.checkpoints import exported
from vqa_enrich.checkpoints.checkpoint import Checkpoint, Manifest
from vqa_enrich.inputs.cache import Cache, MemoryCache, batched
from vqa_enrich.inputs.photos import Encodings, Features, ImageReader, ImageTensors, NoFeatures, PhotoFiles, Photos
from vqa_enrich.inputs.provenance import TrainingImages
from vqa_enrich.inputs.records import Box, Question, Split
from vqa_enrich.knowledge.index import KnowledgeIndex
from vqa_enrich.nmn.answer_classes import AnswerClasses, commonest_answers
from vqa_enrich.nmn.batch import NMNInput
from vqa_enrich.nmn.network import NMN
from vqa_enrich.nmn.parts.base import Part
from vqa_enrich.nmn.settings import NMNSettings
from vqa_enrich.preprocessing.base import Preprocessor, Purpose
from vqa_enrich.preprocessing.batches import ScoredData
from vqa_enrich.preprocessing.encoded_programs import EncodedPrograms
from vqa_enrich.preprocessing.encoded_questions import EncodedQuestions, ReadQuestions
from vqa_enrich.preprocessing.growing import inherit_weights
from vqa_enrich.preprocessing.lessons import BoxLessons, boxes_of, names_of
from vqa_enrich.preprocessing.question_batches import QuestionDataset, in_parts
from vqa_enrich.preprocessing.text_vectors import cached_vectors
from vqa_enrich.programs.layouts import UNPARSED, Parse, Wording, make_layout
from vqa_enrich.programs.parsing import Parser
from vqa_enrich.programs.rules import NEWEST_RULES
from vqa_enrich.replies.generation import Reply
from vqa_enrich.replies.replier import Replier
from vqa_enrich.sources.articles import retrieve_articles
from vqa_enrich.sources.base import Asked, TextSource
from vqa_enrich.sources.captioner import FrozenCaptioner
from vqa_enrich.sources.combined import TextSources
from vqa_enrich.sources.pretrained_captioner import PretrainedCaptioner
from vqa_enrich.text.sentences import QuestionVectors
from vqa_enrich.text.tokens import tokenize
from vqa_enrich.text.vocabulary import UNKNOWN, Vocabulary, frequent_words
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.text_space import PHOTOS_TO_FIT

log = logging.getLogger(__name__)

_PARSED_AT_ONCE = 2048


class QuestionPreprocessor(Preprocessor[NMNSettings, Question]):
    """`read` and `encode` are the one way from a question to the network, for a data set and for `ask`."""

    task = "vqa"
    _features: Features | None  # of the training photos, where `build_network` needs them
    _new_vectors: dict[str, dict[str, Tensor]]  # the text tower's, of the answers and leaves that `fit` added

    def __init__(self, settings: NMNSettings, sources: TextSources | None = None, cache: Cache | None = None) -> None:
        super().__init__(settings, cache)
        self.sources = sources or TextSources()
        self.rules = NEWEST_RULES
        self.pipeline_folder: Path | None = None  # an export's copy of spaCy's
        self.choice_vectors: dict[str, Tensor] = {}  # the text tower's, of data sets' choices that are no known answer
        self._just_read: tuple[Split[Question], ReadQuestions] | None = None  # by `fit`, for `dataset`

    @classmethod
    def of(cls, checkpoint: Checkpoint, device: torch.device, index: str | None = None) -> Self:
        """A trained model's. `index` is its knowledge index, if that has moved."""
        settings = checkpoint.settings()
        knowledge = replace(settings.knowledge, index=index or settings.knowledge.index)
        preprocessor = cls(replace(settings, knowledge=knowledge))
        preprocessor.device = device
        preprocessor._take_state(checkpoint)
        if (export := Path(checkpoint.source)).is_dir():
            preprocessor.pipeline_folder = export.resolve() / exported.PIPELINE
        return preprocessor

    def manifest(self) -> Manifest:
        captioner = self.sources.captioner if self.settings.use_caption else None
        held = captioner.checkpoint.entries() if isinstance(captioner, FrozenCaptioner) else None
        named = dict(captioner.reference) if isinstance(captioner, PretrainedCaptioner) else None
        return msgspec.structs.replace(super().manifest(), rules=self.rules, captioner=held, pretrained_captioner=named)

    def pinned_settings(self) -> NMNSettings:
        settings = super().pinned_settings()
        sources, parts = [s.pinned(TextSource) for s in settings.sources], [p.pinned(Part) for p in settings.parts]
        return replace(settings, sources=sources, parts=parts)

    def seen_images(self) -> list[TrainingImages]:
        return [*super().seen_images(), *(source.trained_on for source in self._sources if source.trained_on)]

    def unchecked_sources(self) -> list[str]:
        unknown = [source.title for source in self._sources if source.trained_on is None]
        replier = [str(self.settings.replier.title)] if self.replier and self.replier.reads else []
        return list(dict.fromkeys([*unknown, *replier]))

    def check(self, split: Split[Question], purpose: Purpose) -> None:
        self.sources.require_captions(self.settings)
        asked = Asked.of(split, purpose == "train")
        for source in self._sources:
            source.check(asked)
        super().check(split, purpose)
        if purpose == "train" and self.settings.use_programs:
            split.origin.boxes()

    def encodings(self, split: Split[Question], purpose: Purpose) -> Encodings:
        if self.settings.use_features:
            yield self.encoder, PhotoFiles(split.paths, split.digests)
        for source in self._sources:
            yield from source.encodings(Asked.of(split, purpose == "train"), self.cache)

    def rows_of(self, split: Split[Question]) -> int:
        return len(in_parts(split.counts)[1])

    def unload(self) -> None:
        for reader in self.image_readers:
            if isinstance(reader, FrozenEncoder):
                reader.unload()
        for source in self._sources:
            source.unload()
        super().unload()

    @property
    def image_readers(self) -> list[ImageReader]:
        """All that the network and its text sources read of a photo."""
        ours = [self.encoder] if self.settings.use_features else []
        theirs = (source.reads for source in (*self._sources, self.replier) if source and source.reads)
        return list(dict.fromkeys([*ours, *theirs]))

    @cached_property
    def replier(self) -> Replier | None:
        return Replier(self.settings.replier, self.device) if self.settings.replier.name else None

    @cached_property
    def encoder(self) -> FrozenEncoder:
        """A text source's, if that is the same one."""
        ours = FrozenEncoder(self.settings.encoder, self.device, self.settings.tuned_layers)
        theirs = (source.reads for source in self._sources if isinstance(source.reads, FrozenEncoder))
        return next((other for other in theirs if other.identity == ours.identity), ours)

    def read(self, asked: Asked, captions: Sequence[str | None] = ()) -> ReadQuestions:
        """Runs the frozen models on the questions. Any of `captions` is read instead of the captioner's."""
        settings, questions = self.settings, asked.questions
        parses = self._parses(questions) if settings.use_parse else [UNPARSED] * len(questions)
        layouts = [make_layout(parse, settings.layout, settings.use_programs) for parse in parses]
        affirmed = [
            (layout.program and parse.affirmed) or q
            for q, parse, layout in zip(questions, parses, layouts, strict=True)
        ]
        return ReadQuestions(
            affirmed,
            asked.image,
            layouts,
            self.sources.texts(settings, self.device, asked, self.cache, captions),
            self._sentence_vectors(affirmed, asked) if settings.sentence.name else None,
            retrieve_articles(self._index, parses, self.cache) if settings.use_knowledge else None,
            [parse.strange_words if settings.use_programs else () for parse in parses],
        )

    def replying(self, asked: Asked, captions: Sequence[str]) -> Callable[[list[int]], list[Reply]]:
        """A function from some of these questions' numbers to the replier's replies."""
        return lambda rows: self.replier.replies(asked, captions, self.cache, rows) if self.replier else []

    def wordings(self, read: ReadQuestions) -> list[Wording]:
        known = self._vocabularies["question_words"]
        unknown = ([word for word in words if known.encode([word]) == [UNKNOWN]] for words in read.strange_words)
        return list(map(Wording, read.layouts, unknown))

    def encode(self, read: ReadQuestions) -> EncodedQuestions:
        vocabularies, new, channels = self._vocabularies, {}, 0
        if self.settings.use_open_modules:
            leaves = sorted({leaf for layout in read.layouts for leaf in layout.leaves})
            unknown = [leaf for leaf in leaves if vocabularies["leaves"].encode([leaf]) == [UNKNOWN]]
            new, channels = self.word_vectors(unknown), self.channels
        taught = set(self.vocabularies.get("taught", ()))
        programs = EncodedPrograms(read.layouts, self._classes, taught) if self.settings.use_programs else None
        return EncodedQuestions(
            read, vocabularies, partial(tokenize, tokenizer=self.tokenizer), new, channels, programs
        )

    def batch(self, photos: Photos, read: ReadQuestions) -> NMNInput:
        """All these questions at once."""
        features = self._features_of(photos).read(range(len(photos.digests)))
        return self.encode(read).batch(features, np.arange(len(read.questions)), np.array(read.image))

    def build_network(self, start: NMN | None = None) -> NMN:
        network = NMN(self.settings, self.vocabularies, self.channels)
        new = {name: torch.stack(list(vectors.values())) for name, vectors in self._new_vectors.items() if vectors}
        if start:
            inherit_weights(network, start)
            network.calibration.is_fitted.fill_(False)  # its temperatures are those of other weights and data
            if network.text_space and "answers" in new:
                network.text_space.add(new["answers"])
        elif self._features:
            rows = self.settings.encoder.rows  # any tuned layers give these very features at the start
            network.standardize.fit(photos[:, :rows] for photos in self._features.sample())
            if network.text_space and "answers" in new:
                sample = (photos[:, :rows] for photos in self._features.sample(PHOTOS_TO_FIT))
                network.text_space.fit(new["answers"], network.standardize, sample)
        if network.familiarity and self._features:
            network.familiarity.fit(
                torch.cat([photos[:, 0].clone() for photos in self._features.sample()]), start is None
            )
        if "leaves" in new:
            network.parts["executor"].leaf_vectors[-len(new["leaves"]) :] = new["leaves"]
        return network

    def _take_state(self, checkpoint: Checkpoint) -> None:
        super()._take_state(checkpoint)
        self.rules = checkpoint.manifest.rules or self.rules
        self.sources = self.sources.restored(checkpoint)

    def _learn_words(self, train: Split[Question]) -> None:
        settings, known = self.settings, self.vocabularies
        self._drop_models()  # the settings are now pinned
        read = self.read(Asked.of(train, for_training=True))
        (captions, _), answers = read.distinct_captions(), known.get("answers", ())
        found = {
            "question_words": frequent_words(map(tokenize, read.questions), settings.question.min_word_count),
            "caption_words": frequent_words(map(tokenize, captions), settings.caption.min_word_count),
            "leaves": frequent_words((layout.leaves for layout in read.layouts), settings.modules.min_leaf_count),
            "answers": commonest_answers(_all_answers(train), settings.max_answers, train.origin.as_typed, answers),
        }
        if settings.use_programs:
            found["taught"] = sorted(set().union(*self._names_of(boxes_of(train)).values()))
            found["leaves"] += found["taught"]
        self.vocabularies = {name: list(dict.fromkeys([*known.get(name, ()), *words])) for name, words in found.items()}
        self._just_read, self._features = (train, read), None
        if settings.use_programs or (settings.use_features and not known):
            self._features = PhotoFiles(train.paths, train.digests).features(self.encoder, self.cache)
            self.channels = self._features.channels
        self._new_vectors = {
            name: self.word_vectors(self.vocabularies[name][len(known.get(name, ())) :])
            for name, is_needed in (("answers", settings.use_text_space), ("leaves", settings.use_open_modules))
            if is_needed
        }

    def _dataset(self, split: Split[Question], data: ScoredData | None) -> QuestionDataset:
        classes, (known, read) = self._classes, self._just_read or (None, None)
        if read is None or known is not split or data:
            read = self.read(Asked.of(split, for_training=data is None))
        self._just_read = None
        if self.settings.match_answers:
            choices = {choice for question in split.items for choice in question.choices}
            new = sorted(choice for choice in choices if classes.place(choice, as_typed=False) is None)
            self.choice_vectors = self.choice_vectors | self.word_vectors(new)
        features = self._features_of(PhotoFiles(split.paths, split.digests))
        if data:
            return QuestionDataset(
                split, features, self.encode(read), classes, data, self.wordings(read), read.captions
            )
        return QuestionDataset(split, features, self.encode(read), classes, None, lessons=self._lessons(split))

    def _lessons(self, train: Split[Question]) -> BoxLessons | None:
        if not self.vocabularies.get("taught") or not (names := self._names_of(boxes := boxes_of(train))):
            return None
        return BoxLessons(boxes, names, self._vocabularies["leaves"])

    def _names_of(self, boxes: list[list[Box] | None]) -> dict[str, list[str]]:
        categories = {box.category for own in boxes for box in own or ()}
        return names_of(categories, self._parser.grammar.lexer.name) if categories else {}

    def _features_of(self, photos: Photos) -> ImageTensors:
        return photos.tensors(self.encoder, self.cache) if self.settings.use_features else NoFeatures()

    def _sentence_vectors(self, questions: Sequence[str], asked: Asked) -> Tensor:
        # Their last digits depend on the batch, and `ask`'s result mustn't depend on what was asked before.
        cache = self.cache if asked.split else MemoryCache()
        return cached_vectors(self._sentences, questions, cache, "Encoding questions")

    def _parses(self, questions: Sequence[str]) -> list[Parse]:
        table, parser = self.cache.table("parses", self._parser), self._parser
        parse = batched(lambda batch: map(msgspec.json.encode, parser.parse(batch)), _PARSED_AT_ONCE)
        table.fill(questions, parse, _PARSED_AT_ONCE, "Parsing questions")
        decode = msgspec.json.Decoder(Parse).decode
        parses = {question: decode(table[question]) for question in set(questions)}
        return [parses[question] for question in questions]

    @property
    def _sources(self) -> list[TextSource]:
        return self.sources.in_use(self.settings, self.device)

    @cached_property
    def _vocabularies(self) -> dict[str, Vocabulary]:
        return {name: Vocabulary(words) for name, words in self.vocabularies.items()}

    @cached_property
    def _classes(self) -> AnswerClasses:
        return AnswerClasses(self.vocabularies["answers"])

    @cached_property
    def _parser(self) -> Parser:
        return Parser(self.rules, self.tokenizer, self.pipeline_folder)

    @cached_property
    def _sentences(self) -> QuestionVectors:
        return QuestionVectors(self.settings.sentence, self.device, self.tokenizer)

    @cached_property
    def _index(self) -> KnowledgeIndex:
        return KnowledgeIndex(self.settings.knowledge)

    def _log_summary(self, train: Split[Question]) -> None:
        if self.settings.use_caption and isinstance(self.sources.captioner, FrozenCaptioner):
            held = self.sources.captioner.checkpoint
            log.info("Captions come from %s, trained on %s", held.source, held.manifest.trained_on.description)
        for title in self.unchecked_sources():
            log.info("%s doesn't say what it was trained on, so no leak check covers it", title)
        super()._log_summary(train)

    def _refuse_leaks(self, split: Split[Question]) -> None:
        super()._refuse_leaks(split)
        for source in self._sources:
            source.refuse_leaks(split)

    def _describe_taken(self, train: Split[Question]) -> str:
        classes = self._classes
        rare = {answer for answer in set(_all_answers(train)) if classes.place(answer, train.origin.as_typed) is None}
        lost = sum(rare.issuperset(question.answers) for question in train.items)
        taken = f"{len(train.items):,} questions about {len(train.examples):,} photos"
        taken += f", with {len(classes.answers):,} answers"
        if self.settings.use_programs and (boxes := sum(len(own or ()) for own in boxes_of(train))):
            taken += f" and {boxes:,} boxes"
        if not rare:
            return f"{taken}. No answer is left out"
        return (
            f"{taken}. Left out: {len(rare):,} rarer answers past network.max_answers={self.settings.max_answers}, "
            f"and so {lost:,} questions that have no other"
        )

    def _unknown_outputs(self, train: Split[Question]) -> list[str]:
        classes, as_typed = self._classes, train.origin.as_typed
        answers = commonest_answers(_all_answers(train), self.settings.max_answers, as_typed)
        return [answer for answer in answers if classes.place(answer, as_typed) is None]

    def _parts_that_need_a_text_tower(self) -> list[str]:
        parts = {
            "modules.open_vocabulary": self.settings.use_open_modules,
            "match_answers": self.settings.match_answers,
        }
        return [name for name, is_on in parts.items() if is_on]


def _all_answers(split: Split[Question]) -> Iterator[str]:
    return (answer for question in split.items for answer in question.answers)
