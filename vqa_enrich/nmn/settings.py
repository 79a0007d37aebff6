"""Which parts a module network has, and how large they are."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from vqa_enrich.errors import UserError, require_fraction, require_positive
from vqa_enrich.generative.settings import ReplierSettings
from vqa_enrich.knowledge.index import KnowledgeSettings
from vqa_enrich.nmn.recurrent import TextSettings
from vqa_enrich.plugins import Plugin
from vqa_enrich.programs.layouts import LayoutSettings
from vqa_enrich.text.sentences import SentenceSettings
from vqa_enrich.vision.settings import EncoderSettings


@dataclass(frozen=True)
class ModuleSettings:
    """The modules that layouts are made of.

    Args:
        open_vocabulary: Whether leaves are the text tower's vectors, so that any word can be found. If not, the
            modules are the paper's.
        find_width: The size of the space in which `find` compares a word with a cell.
        min_leaf_count: Leaves that occur less often in training share one learnt vector.
    """

    open_vocabulary: bool = True
    find_width: int = 128
    min_leaf_count: int = 2

    def __post_init__(self) -> None:
        require_positive("modules", find_width=self.find_width, min_leaf_count=self.min_leaf_count)


@dataclass(frozen=True)
class NMNSettings:
    """The module network's parts.

    Args:
        tuned_layers: How many of a SigLIP encoder's top layers are trained too, for photos unlike those it knows.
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
        sources: Text sources of your own, whose words are read after the caption's.
        parts: Parts of your own, which run after the others.
    """

    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    layout: LayoutSettings = field(default_factory=LayoutSettings)
    modules: ModuleSettings = field(default_factory=ModuleSettings)
    question: TextSettings = field(default_factory=TextSettings)
    sentence: SentenceSettings = field(default_factory=SentenceSettings)
    caption: TextSettings = field(default_factory=TextSettings)
    knowledge: KnowledgeSettings = field(default_factory=KnowledgeSettings)
    read_cells: Literal["modules", "coattention", "none"] = "modules"
    use_caption: bool = True
    caption_attention: int | None = 128
    copy_caption: bool = True
    use_knowledge: bool = False
    use_whole_image: bool = True
    match_answers: bool = True
    fusion: Literal["sum", "sum_tanh", "gated"] = "gated"
    width: int = 384
    dropout: float = 0.4
    text_dropout: float = 0.0
    hidden_dropout: float = 0.4
    max_answers: int = 2000
    sources: list[Plugin] = field(default_factory=list)
    parts: list[Plugin] = field(default_factory=list)
    tuned_layers: int = 0
    replier: ReplierSettings = field(default_factory=ReplierSettings)

    def __post_init__(self) -> None:
        require_positive("network", width=self.width, max_answers=self.max_answers)
        require_positive("network", caption_attention=self.caption_attention)
        require_fraction("network", dropout=self.dropout, text_dropout=self.text_dropout)
        require_fraction("network", hidden_dropout=self.hidden_dropout)
        if self.tuned_layers < 0 or (self.tuned_layers and not self.use_features):
            raise UserError(f"network.tuned_layers can't be {self.tuned_layers} in this network. Set it to 0.")

    @property
    def use_features(self) -> bool:
        return self.read_cells != "none" or self.use_whole_image or self.match_answers or bool(self.parts)

    @property
    def use_text(self) -> bool:
        return self.use_caption or bool(self.sources)

    @property
    def use_parse(self) -> bool:
        return self.read_cells == "modules" or self.use_knowledge

    @property
    def use_open_modules(self) -> bool:
        return self.read_cells == "modules" and self.modules.open_vocabulary

    @property
    def use_programs(self) -> bool:
        return self.use_open_modules and self.layout.parse == "program"

    @property
    def use_text_space(self) -> bool:
        return self.use_open_modules or self.match_answers

    def pinned(self) -> Self:
        """With the exact models and index that the names stand for now."""
        encoder = self.encoder.pinned() if self.use_features else self.encoder
        knowledge = self.knowledge.pinned() if self.use_knowledge else self.knowledge
        sentence, replier = self.sentence.pinned(), self.replier.pinned()
        return replace(self, encoder=encoder, sentence=sentence, knowledge=knowledge, replier=replier)
