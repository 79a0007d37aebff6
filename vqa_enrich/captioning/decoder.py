"""The settings that the three decoders share.

Each decoder is built from (settings, words, rows, channels), and has `forward` for teacher forcing and the
`start` and `step` that beam search needs.
"""

from dataclasses import dataclass
from typing import Literal

from vqa_enrich.errors import UserError, require_fraction, require_positive


@dataclass(frozen=True)
class DecoderSettings:
    """The network that writes the caption.

    Args:
        kind: `transformer` attends to all the image's cells. `lstm` and `bert` read its pooled vector first.
        width: The size of its word vectors.
        layers: How many layers it has. `bert` takes the first ones of the pretrained model.
        heads: Attention heads in a layer. They must divide the width.
        dropout: The share of activations that training drops.
        feature_dropout: The same for the image's features. This and the next three are for `transformer` only.
        cell_dropout: The share of the image's cells that training hides.
        word_dropout: The share of the earlier words that training hides, so that the decoder leans on the image.
        ground_words: Whether the encoder's text tower, if it has one, tells the decoder which words fit the photo.
        pretrained: The uncased BERT that `bert` starts from: its Hugging Face id, or a folder.
    """

    kind: Literal["transformer", "lstm", "bert"] = "transformer"
    width: int = 256
    layers: int = 2
    heads: int = 4
    dropout: float = 0.1
    feature_dropout: float = 0.4
    cell_dropout: float = 0.6
    word_dropout: float = 0.12
    ground_words: bool = True
    pretrained: str = "google-bert/bert-base-uncased"

    def __post_init__(self) -> None:
        require_positive("decoder", width=self.width, layers=self.layers, heads=self.heads)
        require_fraction("decoder", dropout=self.dropout, feature_dropout=self.feature_dropout)
        require_fraction("decoder", cell_dropout=self.cell_dropout, word_dropout=self.word_dropout)
        if self.kind != "lstm" and self.width % self.heads:
            raise UserError(f"decoder.heads ({self.heads}) must divide decoder.width ({self.width}).")

    @property
    def is_grounded(self) -> bool:
        return self.kind == "transformer" and self.ground_words
