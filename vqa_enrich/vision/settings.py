"""Which image encoder a model reads photos with."""

from dataclasses import dataclass, replace
from typing import Literal

from vqa_enrich.errors import require_positive
from vqa_enrich.pretrained import find_pretrained


@dataclass(frozen=True)
class EncoderSettings:
    """A pretrained image encoder.

    Args:
        name: A timm or transformers model: its Hugging Face id, or a folder.
        revision: The hub commit. By default, that of the copy on this machine, or else the newest.
        image_size: Photos are squashed to a square of this side. By default, the model's own size.
        grid: The feature map is averaged down to grid x grid cells.
        stage: Which of a timm model's stages gives the map, if not the last. -2 is VGG-16's conv5_3.
        align_cells: Whether SigLIP's cells are put in its text tower's space, where words can be compared with them.
        precision: What a frozen encoder computes in. `auto` is bfloat16 where the hardware has it. `int8` is for
            SigLIP on an x86 CPU without that, and is `auto` elsewhere.
        family: A registered `EncoderFamily` of your own, for a model that neither timm nor transformers can load.
    """

    name: str = "google/siglip2-base-patch16-224"
    revision: str | None = None
    image_size: int | None = None
    grid: int = 7
    stage: int | None = None
    align_cells: bool = True
    precision: Literal["auto", "bfloat16", "float32", "int8"] = "auto"
    family: str | None = None

    def __post_init__(self) -> None:
        require_positive("encoder", image_size=self.image_size, grid=self.grid)

    @property
    def rows(self) -> int:
        return 1 + self.grid**2

    def pinned(self) -> "EncoderSettings":
        source = find_pretrained(self.name, self.revision)
        return replace(self, name=source.name, revision=source.revision)
