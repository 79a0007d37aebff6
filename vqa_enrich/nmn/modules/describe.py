"""describe(map): what is there."""

from torch import Tensor, nn

from vqa_enrich.nmn.batch import times_own_image


class Describe(nn.Module):
    """The attention-weighted average of the cells, through a linear layer."""

    def __init__(self, channels: int, width: int, dropout: float) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(channels, width))

    def forward(self, attention: Tensor, cells: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """[questions, cells], [images, cells, channels], [questions] -> [questions, width], and that average."""
        attended = times_own_image(attention.softmax(1), cells, image)
        return self.project(attended), attended
