"""Reads the question into one vector."""

from torch import Tensor, nn

from vqa_enrich.nmn.baselines.coattention import CoAttention
from vqa_enrich.nmn.batch import NMNInput
from vqa_enrich.nmn.recurrent import TextEncoder
from vqa_enrich.nmn.settings import NMNSettings


class QuestionEncoder(nn.Module):
    """A recurrent layer or co-attention, which any articles seed, plus any pretrained encoder's vector."""

    def __init__(self, settings: NMNSettings, words: int, channels: int) -> None:
        super().__init__()
        text, sentence = settings.question, settings.sentence
        self.words = (
            CoAttention(text, words, channels, settings.dropout)
            if settings.read_cells == "coattention"
            else TextEncoder(text, words)
        )
        self.width: int = self.words.width
        self.sentence: nn.Module | None = None
        if sentence.name:
            assert sentence.width, "the settings are not pinned"
            self.sentence = nn.Sequential(nn.Dropout(text.dropout), nn.Linear(sentence.width, self.width))
        # No bias, so that a question with no article starts from zeros.
        self.knowledge = nn.Linear(settings.knowledge.width, text.width, bias=False) if settings.use_knowledge else None

    def forward(self, batch: NMNInput, cells: Tensor) -> Tensor:
        """Takes standardised cells [images, cells, channels], and gives [questions, width]."""
        seed = self.knowledge(batch.knowledge) if self.knowledge else None
        photo = (cells, batch.image) if isinstance(self.words, CoAttention) else ()
        question = self.words(batch.words, seed, *photo)
        return question + self.sentence(batch.sentence) if self.sentence else question
