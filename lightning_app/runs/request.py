"""A parsed command, from which a run is made."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jsonargparse import Namespace

from vqa_enrich.checkpoints.checkpoint import Checkpoint


class Request(NamedTuple):
    command: str  # fit, validate, test or predict
    config: Namespace  # every setting, as config.yaml will have it
    objects: Namespace  # the same, with its classes instantiated
    checkpoint: Checkpoint | None  # that of `ckpt_path` or `start_from`
    is_resumed: bool  # whether that is the run's own last one
    dump: Callable[[Namespace], str]
    trainer_options: Callable[[], dict[str, Any]]  # with a strategy and plugins that no Trainer has had yet
