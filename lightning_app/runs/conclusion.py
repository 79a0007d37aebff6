"""What follows training: choosing the weights that the run gives, scoring them, and storing the scores with them."""

import logging
from dataclasses import replace
from pathlib import Path

from lightning.pytorch.callbacks import ModelCheckpoint

from lightning_app.runs.cross_validation import Scorable, cross_validate, on_the_whole_table, scorable
from lightning_app.runs.run import Run
from lightning_app.runs.side_runs import SideRuns
from lightning_app.training.checkpoint_io import save_with_scores
from lightning_app.training.length import Length, stopped_early
from lightning_app.training.measured import Measured
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.metrics.intervals import headline, values_of
from vqa_enrich.preprocessing.questions import QuestionPreprocessor

log = logging.getLogger(__name__)


class Conclusion:
    """Leaves the run with the better of its trained model and the one that it started from."""

    path: Path  # of that model's checkpoint

    def __init__(self, run: Run, best: ModelCheckpoint, side_runs: SideRuns) -> None:
        self.measured: dict[str, Measured] = {}  # by split
        self._run, self._trainer, self._best, self._side_runs = run, run.trainer, best, side_runs
        self._folder = Path(self._trainer.strategy.broadcast(str(best.dirpath)))

    def reach(self, start: Checkpoint | None, score: str, length: Length) -> None:
        """`start` is the checkpoint that training began with, and `score` names what it must be beaten in."""
        data, photos = self._run.data, None
        if data.is_cross_validated:
            photos = self._scorable(start)
            self._cross_validate(photos, start, length)
            self._save("trained.ckpt" if start else "best.ckpt")
        elif self._best.best_model_score is None:  # nothing was validated, and the work must not be lost
            self._save("final.ckpt")
        else:
            self.path = Path(self._best.best_model_path)
        if data.validates:
            self.measured["val"] = self._run.score("val", self.path)

        if start and "val" in self.measured and score in self.measured["val"].scores:
            self._compare_with(start, photos, score)
        elif start:
            log.info("Nothing was validated, so it is unknown whether training beat the starting model")
        if "test" in data.splits_for("fit"):
            self.measured["test"] = self._run.score("test", self.path)

        chosen = self._folder / "best.ckpt" if start and (photos or data.validates) else self.path
        if self._trainer.is_global_zero:
            save_with_scores(self.path, chosen, self.measured)
        self.path = chosen

    def _save(self, name: str) -> None:
        self.path = self._folder / name
        self._trainer.save_checkpoint(self.path, weights_only=False)

    def _scorable(self, start: Checkpoint | None) -> Scorable:
        preprocessor = self._run.model.preprocessor
        captions = preprocessor.sources.captions if isinstance(preprocessor, QuestionPreprocessor) else None
        by_captioner = captions.trained_on if captions and preprocessor.settings.use_caption else None
        by_others = [images for images in preprocessor.seen_images()[1:] if images is not by_captioner]
        by_start = [start.manifest.trained_on] if start else []
        return scorable(self._run.data.split("train"), [*by_start, *by_others], by_captioner)

    def _cross_validate(self, photos: Scorable, start: Checkpoint | None, length: Length) -> None:
        if length.done < length.total and not stopped_early(self._trainer):  # as `max_time` leaves it
            log.info("There is no score and no calibration yet: the table is cross-validated once training has ended")
        elif not photos.groups:
            log.info("There is no score and no calibration, since the starting model was trained on all these photos")
        else:
            self.measured["val"] = cross_validate(self._side_runs, photos, start, length.done)
            self._log_validation()

    def _compare_with(self, start: Checkpoint, photos: Scorable | None, score: str) -> None:
        runs = self._side_runs
        untouched = runs.module(with_captions=photos is None or photos.with_captions)
        untouched.restore(start)
        data = runs.fold(photos.groups) if photos else runs.given_val()
        limit = 1.0 if photos else self._trainer.limit_val_batches
        with runs.trainers.silent(limit_val_batches=limit) as trainer:
            trainer.validate(untouched, data, verbose=False)
        before, after = untouched.measured.scores[score], self.measured["val"].scores[score]
        log.info("On the same photos, %s was %.2f at the start, and is %.2f after training", score, before, after)
        if after > before:
            return

        log.info("So the run keeps the starting weights. The trained ones are in %s", self.path)
        self.path = self._folder / "best.ckpt"
        untouched.preprocessor.data = self._run.model.preprocessor.data  # the data that its scores are of
        trainer.save_checkpoint(self.path, weights_only=True)
        if isinstance(preprocessor := untouched.preprocessor, QuestionPreprocessor):
            preprocessor.sources = replace(preprocessor.sources, mutes_captions=False)
        self._run.model, found = untouched, untouched.measured
        self.measured["val"] = on_the_whole_table(found, runs, photos, "the new photos") if photos else found
        self._log_validation()

    def _log_validation(self) -> None:
        """For the scores that the run's own trainer did not measure."""
        scores = {f"val/{name}": value for name, value in values_of(headline(self.measured["val"].scores)).items()}
        for logger in self._trainer.loggers:
            logger.log_metrics(scores | {"epoch": self._trainer.current_epoch}, self._trainer.global_step)
