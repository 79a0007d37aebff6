"""Which pretrained model replies, and when."""

from dataclasses import dataclass, replace
from typing import Self

from vqa_enrich.errors import UserError
from vqa_enrich.generative.model import GenerativeModel
from vqa_enrich.pretrained import find_pretrained


@dataclass(frozen=True)
class ReplierSettings:
    """A frozen pretrained model whose reply is blended with the network's answers.

    Args:
        name: A transformers model's Hugging Face id, or a folder. A vision-language model is shown the photo. A text
            model reads the caption. Null leaves it out.
        revision: The hub commit. By default, that of the copy on this machine, or else the newest.
        below: It is asked where the network's confidence is at most this. With 1, it always is.
        title: What answers call it. By default, its id or its folder's name.
    """

    name: str | None = None
    revision: str | None = None
    below: float = 0.5
    title: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.below <= 1:
            raise UserError(f"replier.below is a confidence from 0 to 1, but is {self.below}.")

    def pinned(self) -> Self:
        if self.name is None:
            return replace(self, revision=None, title=None)
        source = find_pretrained(self.name, self.revision)
        GenerativeModel(source).require_replies()
        return replace(self, name=source.name, revision=source.revision, title=self.title or source.title)
