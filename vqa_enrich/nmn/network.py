"""The Neural Module Network: the modules' output, the question and the caption, fused into an answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torch import Tensor, nn

from vqa_enrich.errors import require_fraction, require_positive
from vqa_enrich.nmn.fusion import GatedFusion, SumFusion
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
        caption: Reads the frozen captioner's caption.
        use_caption: Whether a caption enriches the answer.
        use_whole_image: Whether the encoder's pooled vector joins the modules' output.
        match_answers: Whether answers that fit the photo by the encoder's text tower are favoured. SigLIP only.
        fusion: `sum` adds the question to the evidence, as the paper does. `gated` lets it scale the evidence too.
        width: The size of the vectors that are fused.
        dropout: The share of activations that training drops.
        max_answers: The model chooses among this many of the commonest training answers.
    """

    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    layout: LayoutSettings = field(default_factory=LayoutSettings)
    modules: ModuleSettings = field(default_factory=ModuleSettings)
    question: TextSettings = field(default_factory=TextSettings)
    caption: TextSettings = field(default_factory=TextSettings)
    use_caption: bool = True
    use_whole_image: bool = True
    match_answers: bool = True
    fusion: Literal["sum", "gated"] = "gated"
    width: int = 512
    dropout: float = 0.4
    max_answers: int = 2000

    def __post_init__(self) -> None:
        require_positive("network", width=self.width, max_answers=self.max_answers)
        require_fraction("network", dropout=self.dropout)


class NMNInput(NamedTuple):
    features: Tensor  # [images, 1 + cells, channels]
    captions: Tensor  # [images, length]
    image: Tensor  # [questions]: each question's row in the two above
    words: Tensor  # [questions, length]
    leaves: Tensor  # [questions, leaves]
    measured: Tensor  # bool [questions]: whether the root is `measure`


class NMN(nn.Module):
    def __init__(self, settings: NMNSettings, vocabularies: Mapping[str, Sequence[str]], channels: int) -> None:
        super().__init__()
        self.settings, self.vocabularies, self.channels = settings, vocabularies, channels
        self.answers = list(vocabularies["answers"])
        self.question_words = Vocabulary(vocabularies["question_words"])
        self.caption_words = Vocabulary(vocabularies["caption_words"])
        self.leaves = Vocabulary(vocabularies["leaves"])

        width, dropout, cells = settings.width, settings.dropout, settings.encoder.grid**2
        self.standardize = Standardize(channels)
        self.module_network = ModuleNetwork(settings.modules, len(self.leaves), cells, channels, width, dropout)
        self.read_question = TextEncoder(settings.question, len(self.question_words))
        if settings.use_caption:
            caption_encoder = TextEncoder(settings.caption, len(self.caption_words))
            self.read_caption = nn.Sequential(caption_encoder, nn.Linear(settings.caption.width, width))
        if settings.use_whole_image:
            self.read_whole_image = nn.Sequential(nn.Dropout(dropout), nn.Linear(channels, width))
        self.fuse = (GatedFusion if settings.fusion == "gated" else SumFusion)(settings.question.width, width)
        self.dropout = nn.Dropout(dropout)
        self.classify = nn.Linear(width, len(self.answers))
        if settings.match_answers:
            self.match = AnswerMatch(len(self.answers), channels, width)

    def forward(self, batch: NMNInput) -> Tensor:
        """Logits [questions, answers]."""
        features = self.standardize(batch.features)
        evidence = self.module_network(features[:, 1:], batch.image, batch.leaves, batch.measured)
        if self.settings.use_whole_image:
            evidence = evidence + self.read_whole_image(features[batch.image, 0])
        if self.settings.use_caption:
            evidence = evidence + self.read_caption(batch.captions)[batch.image]
        hidden = self.dropout(self.fuse(self.read_question(batch.words), evidence))
        logits = self.classify(hidden)
        if self.settings.match_answers:
            logits = logits + self.match(batch.features[:, 0], batch.image, hidden)
        return logits
