"""The links runs/captioner.ckpt and runs/vqa.ckpt, which follow each new model unless it is a step back."""

import os
from pathlib import Path

from lightning import Callback, LightningModule, Trainer

from lightning_app.output.saving import replace_file
from lightning_app.runs.folders import claim_folder
from vqa_enrich.checkpoints.checkpoint import Checkpoint, Manifest
from vqa_enrich.errors import UserError


def update_link(link: Path, checkpoint: Path, score: str, is_cut_short: bool) -> str:
    """Says what became of the link. `score` names the validation score that compares two models."""
    if link.resolve() == checkpoint.resolve():
        return f"{link} already points at this run."
    try:
        linked = Checkpoint.read(link).manifest
    except UserError:  # there is none, or it is of no use
        _point(link, checkpoint)
        return f"{link} now points at this run{', although that was cut short' if is_cut_short else ''}."

    scores = _on_the_same_data(Checkpoint.read(checkpoint).manifest, linked, score)
    compared = f"{score} {scores[0]:.2f} against {scores[1]:.2f} on the same data" if scores else ""
    if is_cut_short or (scores and scores[0] < scores[1]):
        cause = "was cut short" if is_cut_short else f"is worse: {compared}"
        return f"{link} stays at {link.resolve()}, since this run {cause}. To use this one, name {checkpoint}."
    former = link.resolve()
    _point(link, checkpoint)
    return f"{link} now points at this run, and no longer at {former} ({compared or 'they share no score'})."


class KeepLinkedModel(Callback):
    """A finished run that is resumed writes its checkpoints again. The link gets a copy, until the new one has won."""

    def __init__(self, link: Path) -> None:
        self._link = link

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        linked = self._link.resolve()
        if (
            trainer.is_global_zero
            and linked.is_file()
            and linked.is_relative_to(Path(trainer.default_root_dir).resolve())
        ):
            replace_file(copy := linked.with_name("linked.ckpt"), linked.read_bytes())
            _point(self._link, copy)


def _on_the_same_data(ours: Manifest, theirs: Manifest, score: str) -> tuple[float, float] | None:
    if not (ours.validated_on and theirs.scores):
        return None
    (our_data, our_scores), (their_data, their_scores) = (next(iter(model.scores.items())) for model in (ours, theirs))
    # Format 1 has no fingerprint, but describes its data by name and size.
    is_same = ours.validated_on == theirs.validated_on if theirs.validated_on else our_data == their_data
    return (our_scores[score], their_scores[score]) if is_same and score in our_scores.keys() & their_scores else None


def _point(link: Path, checkpoint: Path) -> None:
    if link.exists() and not link.is_symlink():  # someone's own copy
        link.rename(claim_folder(link.parent, None, f"{link.stem}-replaced") / link.name)
    fresh = link.with_name(f".{link.name}.{os.getpid()}")
    try:
        fresh.symlink_to(os.path.relpath(checkpoint.resolve(), link.parent.resolve()))
    except OSError:  # as on Windows, or on a memory stick
        replace_file(link, checkpoint.read_bytes())
    else:
        fresh.replace(link)
