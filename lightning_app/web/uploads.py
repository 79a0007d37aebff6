"""An uploaded photo, as a file that lasts for one request."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import HTTPException, UploadFile

from vqa_enrich.errors import UserError
from vqa_enrich.vision.images import BadPhoto


@contextmanager
def received(image: UploadFile, uploads: Path) -> Iterator[Path]:
    """Bad input gets status 400, with the visitor's name for the photo and not our path to it."""
    with tempfile.TemporaryDirectory(dir=uploads) as folder:
        with (path := Path(folder, "photo")).open("wb") as file:
            shutil.copyfileobj(image.file, file)
        try:
            yield path
        except BadPhoto as fault:
            raise HTTPException(400, str(BadPhoto(image.filename or "", fault.cause, fault.remedy))) from fault
        except UserError as error:
            raise HTTPException(400, str(error)) from error
