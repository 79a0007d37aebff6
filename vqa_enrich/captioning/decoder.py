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
        pretrained: The uncased BERT that `bert` starts from: its Hugging Face id, or a folder.
    """

    kind: Literal["transformer", "lstm", "bert"] = "transformer"
    width: int = 256
    layers: int = 2
    heads: int = 4
    dropout: float = 0.2
    pretrained: str = "google-bert/bert-base-uncased"

    def __post_init__(self) -> None:
        require_positive("decoder", width=self.width, layers=self.layers, heads=self.heads)
        require_fraction("decoder", dropout=self.dropout)
        if self.kind != "lstm" and self.width % self.heads:
            raise UserError(f"decoder.heads ({self.heads}) must divide decoder.width ({self.width}).")
