"""Keeps the best epoch's checkpoint."""

from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor


class BestCheckpoint(ModelCheckpoint):
    """A tie goes to the later epoch."""

    keeps_last = False  # whether every epoch counts as a tie
    same_run = False  # whether a state that is loaded comes from this run, whose folder may have moved

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        is_better = super().check_monitor_top_k(trainer, current)
        ties = current is not None and (self.keeps_last or bool(current == self.kth_value))
        return is_better or trainer.strategy.reduce_boolean_decision(ties)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        def moved(path: str) -> str:
            return path.replace(state_dict["dirpath"], str(self.dirpath), 1)

        if self.same_run:
            paths = {name: moved(state_dict[name]) for name in ("best_model_path", "kth_best_model_path")}
            kept = {moved(path): score for path, score in state_dict["best_k_models"].items()}
            state_dict = state_dict | paths | {"best_k_models": kept, "dirpath": self.dirpath}
        super().load_state_dict(state_dict)
