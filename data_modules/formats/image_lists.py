"""Files that list images, by id or by file name: HOLDOUT, and Flickr8k's splits."""

import re
from pathlib import Path

from data_modules.formats.files import read_text
from vqa_enrich.errors import UserError
from vqa_enrich.folders import PHOTO_SUFFIXES

_CELL = re.compile(r"""[^\s,;|"'\[\]]+""")
_SUFFIX = "|".join(sorted(map(re.escape, PHOTO_SUFFIXES)))
_FOLDER_OR_SUFFIX = re.compile(rf"^.*[/\\]|(?:{_SUFFIX}|\.0+)$")  # a table of floats writes 42.0
_ONE_FILE = re.compile(rf'\s*"?((?:(?!{_SUFFIX})[^,;|"\t\[])+(?:{_SUFFIX}))"?\s*', re.IGNORECASE)  # with any spaces
_COCO_PADDING = re.compile(r"^(?:coco_[a-z-]+\d{4}_)?0*(?=\d+$)")


def plain_id(name: object) -> str:
    """One spelling for 42, 000042 and val2014/COCO_val2014_000000000042.jpg."""
    return _COCO_PADDING.sub("", _FOLDER_OR_SUFFIX.sub("", str(name).lower()))


def read_image_list(path: Path) -> list[str]:
    """Ids, names or paths, one a line or all on one line. Comments, and a title or header above, are skipped."""
    rows: list[tuple[int, list[str]]] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        file = _ONE_FILE.fullmatch(line.partition("#")[0])
        cells = [file[1]] if file else _CELL.findall(line.partition("#")[0])
        all_ids = file or all(re.search(r"\d", cell) for cell in cells)
        if cells and all_ids:
            rows.append((number, cells))
        elif cells and (rows or cells[0].isdigit()):
            raise UserError(f"Line {number} of {path} is not an image id: '{line[:60]}'. Keep one id a line.")
    if not rows:
        raise UserError(f"{path} lists no image. Give it one image id or file name a line, and no other column.")
    if len(rows) > 1 and (crowded := next((number for number, cells in rows if len(cells) > 1), None)):
        raise UserError(f"Line {crowded} of {path} has several columns. Keep the image ids alone, one a line.")
    return list(dict.fromkeys(cell for _, cells in rows for cell in cells))
