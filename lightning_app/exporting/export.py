"""Writing an export: a folder that opens with no network, no cache and no training data."""

import copy
import shutil
import tempfile
from pathlib import Path

import vqa_enrich
from lightning_app.exporting.model_card import model_card
from lightning_app.exporting.pretrained_parts import PretrainedParts
from vqa_enrich.checkpoints import exported
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.knowledge.index import KnowledgeIndex, KnowledgeSettings
from vqa_enrich.programs.pipeline import pipeline_folder


def export_model(source: Path, folder: Path, index: Path | None, exact: bool) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists, and an export overwrites nothing. Name a new folder.")
    checkpoint = Checkpoint.read(source)
    vqa_enrich.load(source, "cpu", index).load_all_parts()  # which fetches the files that this machine lacks
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            (draft := Path(scratch, "export")).mkdir()
            _write(checkpoint, draft, Path(checkpoint.source), index, exact)
            vqa_enrich.load(draft, "cpu").load_all_parts()
            draft.rename(folder)
    except OSError as error:
        raise UserError(f"Cannot write {folder} ({error.strerror or error}). Make room, or name another.") from error


def _write(checkpoint: Checkpoint, folder: Path, source: Path, index: Path | None, exact: bool) -> None:
    entries, parts = copy.deepcopy(checkpoint.entries()), PretrainedParts(folder, exact)
    manifest, network = entries[exported.MANIFEST_KEY], checkpoint.settings()
    settings = manifest["settings"]
    manifest["data"] = None  # its paths are of this machine
    if captioner := manifest["captioner"]:
        captioner[exported.MANIFEST_KEY]["data"] = None
        parts.add_encoder(captioner[exported.MANIFEST_KEY]["settings"]["encoder"])
    if manifest["task"] == "captioner" or network.use_features:
        parts.add_encoder(settings["encoder"])
    if manifest["task"] == "vqa":
        if network.sentence.name:
            parts.add(settings["sentence"])
        if network.replier.name:
            parts.add(settings["replier"])
        if manifest["pretrained_captioner"]:
            parts.add(manifest["pretrained_captioner"])
        if network.use_parse:
            pipeline = source / exported.PIPELINE if source.is_dir() else pipeline_folder()
            shutil.copytree(pipeline, folder / exported.PIPELINE)
        if network.use_knowledge:
            articles = KnowledgeIndex(KnowledgeSettings(str(index or network.knowledge.index)))
            shutil.copytree(articles.folder, folder / exported.INDEX)
            settings["knowledge"]["index"] = exported.INDEX
    exported.write_entries(folder, entries)
    (folder / exported.CARD).write_text(model_card(checkpoint, parts.origins), "utf-8")
