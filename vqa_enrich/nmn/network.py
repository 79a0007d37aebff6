"""The Neural Module Network: the modules' output, the question and any other text, fused into an answer.

The baselines are the same network with other parts in the modules' place, or none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from torch import Tensor, nn

from vqa_enrich.errors import require_fraction, require_positive
from vqa_enrich.knowledge.index import KnowledgeSettings
from vqa_enrich.metrics.answers import normalize_answer
from vqa_enrich.nmn.caption_readers import AttendedCaption, WholeCaption
from vqa_enrich.nmn.coattention import CoAttention
from vqa_enrich.nmn.copying import CaptionCopy
from vqa_enrich.nmn.fusion import FUSIONS
from vqa_enrich.nmn.layouts import LayoutSettings
from vqa_enrich.nmn.matching import AnswerMatch
from vqa_enrich.nmn.modules import ModuleNetwork, ModuleSettings
from vqa_enrich.nmn.text import TextEncoder, TextSettings
from vqa_enrich.vision.encoder import EncoderSettings
from vqa_enrich.vision.standardize import Standardize
from vqa_enrich.vocabulary import Vocabulary


@dataclass(frozen=True)
class NMNSettings:
    """The module network's parts.

    Args:
        question: Reads the question.
        caption: Reads the caption. Attention takes only its words' settings and `dropout`.
        read_cells: What looks at the image's cells: the layout's `modules`, hierarchical `coattention`, or `none`.
        use_caption: Whether a caption enriches the answer.
        caption_attention: If set, the question picks words from the caption, in a space of this width.
        copy_caption: Whether answers whose words are in the caption are favoured.
        use_knowledge: Whether articles on the question's nouns seed the question's encoder.
        use_whole_image: Whether the encoder's pooled vector joins the modules' output.
        match_answers: Whether answers that fit the photo by the encoder's text tower are favoured. SigLIP only.
        fusion: `sum` adds the question to the evidence, as the paper does, and `sum_tanh` ends in tanh instead of
            ReLU. `gated` lets the question scale the evidence too.
        width: The size of the vectors that are fused.
        dropout: The share that training drops of what was read from the image.
        text_dropout: The same for the question's and the caption's vectors.
        hidden_dropout: The same for the fused vector.
        max_answers: The model chooses among this many of the commonest training answers.
    """

    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    layout: LayoutSettings = field(default_factory=LayoutSettings)
    modules: ModuleSettings = field(default_factory=ModuleSettings)
    question: TextSettings = field(default_factory=TextSettings)
    caption: TextSettings = field(default_factory=TextSettings)
    knowledge: KnowledgeSettings = field(default_factory=KnowledgeSettings)
    read_cells: Literal["modules", "coattention", "none"] = "modules"
    use_caption: bool = True
    caption_attention: int | None = None
    copy_caption: bool = False
    use_knowledge: bool = False
    use_whole_image: bool = True
    match_answers: bool = True
    fusion: Literal["sum", "sum_tanh", "gated"] = "gated"
    width: int = 512
    dropout: float = 0.4
    text_dropout: float = 0.0
    hidden_dropout: float = 0.4
    max_answers: int = 2000

    def __post_init__(self) -> None:
        require_positive("network", width=self.width, max_answers=self.max_answers)
        require_positive("network", caption_attention=self.caption_attention)
        require_fraction("network", dropout=self.dropout, text_dropout=self.text_dropout)
        require_fraction("network", hidden_dropout=self.hidden_dropout)

    @property
    def use_features(self) -> bool:
        return self.read_cells != "none" or self.use_whole_image or self.match_answers

    @property
    def use_parse(self) -> bool:
        return self.read_cells == "modules" or self.use_knowledge

    def pinned(self) -> Self:
        """With the exact encoder and index that the names stand for now."""
        encoder = self.encoder.pinned() if self.use_features else self.encoder
        return replace(
            self, encoder=encoder, knowledge=self.knowledge.pinned() if self.use_knowledge else self.knowledge
        )


class NMNInput(NamedTuple):
    features: Tensor  # [images, 1 + cells, channels], with no channels if the network uses none
    captions: Tensor  # [images, length]
    image: Tensor  # [questions]: each question's row in the two above, in rising order
    words: Tensor  # [questions, length]
    leaves: Tensor  # [questions, leaves]
    measured: Tensor  # bool [questions]: whether the root is `measure`
    knowledge: Tensor  # [questions, article width]: the mean of the articles' vectors, or zeros


class NMN(nn.Module):
    def __init__(self, settings: NMNSettings, vocabularies: Mapping[str, Sequence[str]], channels: int) -> None:
        super().__init__()
        self.settings, self.vocabularies, self.channels = settings, vocabularies, channels
        self.answers = list(vocabularies["answers"])
        self.answer_places = {normalize_answer(answer): place for place, answer in enumerate(self.answers)}
        self.question_words = Vocabulary(vocabularies["question_words"])
        self.caption_words = Vocabulary(vocabularies["caption_words"])
        self.leaves = Vocabulary(vocabularies["leaves"])

        width, dropout, cells = settings.width, settings.dropout, settings.encoder.grid**2
        self.standardize = Standardize(channels)
        if settings.read_cells == "modules":
            self.module_network = ModuleNetwork(settings.modules, len(self.leaves), cells, channels, width, dropout)
        self.read_question: CoAttention | TextEncoder
        if settings.read_cells == "coattention":
            self.read_question = CoAttention(settings.question, len(self.question_words), channels, dropout)
        else:
            self.read_question = TextEncoder(settings.question, len(self.question_words))
        question_width = self.read_question.width
        if settings.use_knowledge:
            # No bias, so that a question with no article starts from zeros.
            self.read_knowledge = nn.Linear(settings.knowledge.width, settings.question.width, bias=False)
        if settings.use_caption:
            words, attention = len(self.caption_words), settings.caption_attention
            self.read_caption = (
                AttendedCaption(settings.caption, words, question_width, attention, width)
                if attention
                else WholeCaption(settings.caption, words, width, settings.text_dropout)
            )
        if settings.use_caption and settings.copy_caption:
            self.copy = CaptionCopy(self.caption_words, self.answers, width)
        if settings.use_whole_image:
            self.read_whole_image = nn.Sequential(nn.Dropout(dropout), nn.Linear(channels, width))
        self.fuse = FUSIONS[settings.fusion](question_width, width)
        self.text_dropout, self.hidden_dropout = nn.Dropout(settings.text_dropout), nn.Dropout(settings.hidden_dropout)
        self.classify = nn.Linear(width, len(self.answers))
        if settings.match_answers:
            self.match = AnswerMatch(len(self.answers), channels, width)

    def forward(self, batch: NMNInput) -> Tensor:
        """Logits [questions, answers]."""
        settings, features = self.settings, self.standardize(batch.features)
        pooled, cells = features[:, 0], features[:, 1:]

        seed = self.read_knowledge(batch.knowledge) if settings.use_knowledge else None
        if settings.read_cells == "coattention":
            question = self.read_question(batch.words, seed, cells, batch.image)
        else:
            question = self.read_question(batch.words, seed)

        evidence = question.new_zeros(len(question), settings.width)
        if settings.read_cells == "modules":
            evidence = evidence + self.module_network(cells, batch.image, batch.leaves, batch.measured)
        if settings.use_whole_image:
            evidence = evidence + self.read_whole_image(pooled[batch.image])
        if settings.use_caption:
            evidence = evidence + self.read_caption(batch.captions, batch.image, question)

        hidden = self.hidden_dropout(self.fuse(self.text_dropout(question), evidence))
        logits = self.classify(hidden)
        if settings.match_answers:
            logits = logits + self.match(batch.features[:, 0], batch.image, hidden)
        if settings.use_caption and settings.copy_caption:
            logits = logits + self.copy(batch.captions, batch.image, hidden)
        return logits
