"""What a folder holds, apart from a system's own files."""

import os
from os import PathLike
from pathlib import Path

from vqa_enrich.errors import UserError

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".heic", ".heif", ".hif"),
    *(".avif", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm"),
}
# Zip files from a Mac, Windows' bin, and the thumbnails of a network drive.
_SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


def is_photo_name(name: str) -> bool:
    return name.lower().endswith(tuple(PHOTO_SUFFIXES))


def visible_files(folder: Path) -> list[Path]:
    """Those in the folder and its subfolders, in order, except hidden ones."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _SYSTEM_FOLDERS]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    return sorted(found)


def photos_in(folder: str | PathLike[str]) -> list[Path]:
    """The photos in a folder and its subfolders, in order."""
    found = [path for path in visible_files(Path(folder).expanduser()) if path.suffix.lower() in PHOTO_SUFFIXES]
    if not found:
        raise UserError(f"{folder} has no images. Name a folder of JPEG, PNG, WebP or HEIC files.")
    return found
