"""What follows training: choosing the weights that the run gives, scoring them, and storing the scores with them."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

from data_modules.folds import Fold
from data_modules.records import SplitName
from lightning_app.cross_validation import Scorable, cross_validate, on_the_whole_table, scorable
from lightning_app.last_checkpoint import save_with_scores
from lightning_app.length import was_interrupted
from lightning_app.measured import Measured
from lightning_app.report import Gallery
from lightning_app.side_runs import SideRuns
from lightning_app.task import TaskModule
from vqa_enrich.checkpoint import Checkpoint
from vqa_enrich.metrics.intervals import headline, values_of

log = logging.getLogger(__name__)


def score_split(trainer: Trainer, name: SplitName, model: TaskModule[Any, Any], **arguments: Any) -> Measured:
    run, model.measured = trainer.validate if name == "val" else trainer.test, Measured("nothing", {})
    arguments.update(verbose=False, weights_only=True)
    with redirect_stdout(sys.stderr):  # Lightning draws its bars on standard output
        run(model, **arguments)
    return model.measured


class Conclusion:
    model: TaskModule[Any, Any]  # the trained one, or the one that it started from
    path: Path  # of its checkpoint
    measured: dict[str, Measured]  # by split

    def __init__(
        self,
        model: TaskModule[Any, Any],
        keeper: ModelCheckpoint,
        instantiate: Callable[[], Namespace],
        gallery: Gallery,
        watchers: Sequence[Callback],
    ) -> None:
        """The `watchers` see the folds' predictions, as the gallery does."""
        self.model, self.measured = model, {}
        self._trainer, self._data, self._keeper = model.trainer, model.data, keeper
        self._instantiate, self._gallery, self._watchers = instantiate, gallery, watchers
        self._folder = Path(self._trainer.strategy.broadcast(str(keeper.dirpath)))
        self._best = self._folder / "best.ckpt"

    def reach(self, start: Checkpoint | None, score: str) -> None:
        """`start` is the checkpoint that training began with, and `score` names what it must be beaten in."""
        data, photos = self._data, None
        if data.is_cross_validated:
            photos = scorable(data, start, self.model.held_captioner())
            self._cross_validate(photos, start)
            self._save(self._folder / "trained.ckpt" if start else self._best)
        elif self._keeper.best_model_score is None:  # nothing was validated, and the work must not be lost
            self._save(self._folder / "final.ckpt")
        else:
            self.path = Path(self._keeper.best_model_path)
        if data.validates:
            self._score("val")

        if start and "val" in self.measured and score in self.measured["val"].scores:
            self._compare_with(start, photos, score)
        elif start:
            log.info("Nothing was validated, so it is unknown whether training beat the starting model")
        if "test" in data.splits_for("fit"):
            self._score("test")

        chosen = self._best if start and (photos or data.validates) else self.path
        if self._trainer.is_global_zero:
            save_with_scores(self.path, chosen, self.measured)
        self.path = chosen

    def _save(self, path: Path) -> None:
        self.path = path
        self._trainer.save_checkpoint(path, weights_only=False)

    def _score(self, name: SplitName) -> None:
        self.measured[name] = score_split(self._trainer, name, self.model, datamodule=self._data, ckpt_path=self.path)

    def _cross_validate(self, photos: Scorable, start: Checkpoint | None) -> None:
        if was_interrupted(self._trainer):
            log.info("There is no score and no calibration yet: the table is cross-validated once training has ended")
        elif not photos.groups:
            log.info("There is no score and no calibration, since the starting model was trained on all these photos")
        else:
            runs = SideRuns(self._instantiate, self.model, [self._gallery, *self._watchers])
            self.measured["val"] = cross_validate(runs, self.model, photos, start)
            self._log_validation()

    def _compare_with(self, start: Checkpoint, photos: Scorable | None, score: str) -> None:
        gallery = Gallery()
        runs = SideRuns(self._instantiate, self.model, [gallery])
        untouched = runs.module(with_captions=photos is None or photos.with_captions)
        untouched.restore(start)
        with runs.trainer(limit_val_batches=1.0 if photos else self._trainer.limit_val_batches) as trainer:
            trainer.validate(untouched, Fold(self._data, photos.groups) if photos else self._data, verbose=False)
        before, after = untouched.measured.scores[score], self.measured["val"].scores[score]
        log.info("On the same photos, %s was %.2f at the start, and is %.2f after training", score, before, after)
        if after > before:
            return

        log.info("So the run keeps the starting weights. The trained ones are in %s", self.path)
        trainer.save_checkpoint(self._best, weights_only=True)
        untouched.reads_captions = True
        self.model, self.path, self._gallery.samples = untouched, self._best, gallery.samples
        found = untouched.measured
        self.measured["val"] = on_the_whole_table(found, self._data, photos, "the new photos") if photos else found
        self._log_validation()

    def _log_validation(self) -> None:
        """For the scores that the run's own trainer did not measure."""
        scores = {f"val/{name}": value for name, value in values_of(headline(self.measured["val"].scores)).items()}
        for logger in self._trainer.loggers:
            logger.log_metrics(scores | {"epoch": self._trainer.current_epoch}, self._trainer.global_step)
