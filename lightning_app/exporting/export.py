"""Writing an export: a folder that opens with no network, no cache and no training data."""

import copy
import shutil
import tempfile
from pathlib import Path
from typing import Any

import vqa_enrich
from lightning_app.exporting.model_card import model_card
from vqa_enrich.checkpoints import exported
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.errors import UserError
from vqa_enrich.knowledge.index import KnowledgeIndex, KnowledgeSettings
from vqa_enrich.pretrained import find_pretrained
from vqa_enrich.programs.pipeline import pipeline_folder

_PICKLES = {".bin", ".pth"}
_MODEL_FILES = {".json", ".safetensors", ".model", ".txt", ".jinja", ".md", ""} | _PICKLES  # with a card and a licence


def export_model(source: Path, folder: Path, index: Path | None) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists, and an export overwrites nothing. Name a new folder.")
    checkpoint = Checkpoint.read(source)
    vqa_enrich.load(source, "cpu", index).load_all_parts()  # which fetches the files that this machine lacks
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            (draft := Path(scratch, "export")).mkdir()
            _write(checkpoint, draft, Path(checkpoint.source), index)
            vqa_enrich.load(draft, "cpu").load_all_parts()
            draft.rename(folder)
    except OSError as error:
        raise UserError(f"Cannot write {folder} ({error.strerror or error}). Make room, or name another.") from error


def _write(checkpoint: Checkpoint, folder: Path, source: Path, index: Path | None) -> None:
    entries, copies = copy.deepcopy(checkpoint.entries()), _Copies(folder)
    manifest, network = entries[exported.MANIFEST_KEY], checkpoint.settings()
    settings = manifest["settings"]
    manifest["data"] = None  # its paths are of this machine
    if captioner := manifest["captioner"]:
        captioner[exported.MANIFEST_KEY]["data"] = None
        copies.point_to_copy(captioner[exported.MANIFEST_KEY]["settings"]["encoder"])
    if manifest["task"] == "captioner" or network.use_features:
        copies.point_to_copy(settings["encoder"])
    if manifest["task"] == "vqa":
        if network.sentence.name:
            copies.point_to_copy(settings["sentence"])
        if network.replier.name:
            copies.point_to_copy(settings["replier"])
        if manifest["pretrained_captioner"]:
            copies.point_to_copy(manifest["pretrained_captioner"])
        if network.use_parse:
            pipeline = source / exported.PIPELINE if source.is_dir() else pipeline_folder()
            shutil.copytree(pipeline, folder / exported.PIPELINE)
        if network.use_knowledge:
            articles = KnowledgeIndex(KnowledgeSettings(str(index or network.knowledge.index)))
            shutil.copytree(articles.folder, folder / exported.INDEX)
            settings["knowledge"]["index"] = exported.INDEX
    exported.write_entries(folder, entries)
    (folder / exported.CARD).write_text(model_card(checkpoint, copies.origins), "utf-8")


class _Copies:
    """The pretrained models, once each."""

    def __init__(self, export: Path) -> None:
        self._export = export
        self._places: dict[str, str] = {}  # by revision
        self.origins: dict[str, str] = {}  # by place

    def point_to_copy(self, settings: dict[str, Any]) -> None:
        model = find_pretrained(settings["name"], settings["revision"])
        if model.revision not in self._places:
            place = self._places[model.revision] = f"{exported.PRETRAINED}/{len(self._places) + 1}"
            self.origins[place] = (
                f"the folder {Path(model.name).name}" if model.is_local else f"{model.name}, commit {model.revision}"
            )
            _copy_model(model.config_file.parent, self._export / place)
        settings["name"] = self._places[model.revision]
        settings["revision"] = find_pretrained(str(self._export.resolve() / settings["name"]), None).revision


def _copy_model(source: Path, folder: Path) -> None:
    files = [path for path in source.iterdir() if path.is_file() and not path.name.startswith(".")]
    wanted = _MODEL_FILES - _PICKLES if any(path.suffix == ".safetensors" for path in files) else _MODEL_FILES
    folder.mkdir(parents=True)
    for path in files:
        if path.suffix in wanted:
            shutil.copyfile(path, folder / path.name)
