"""POST /api/caption, /api/ask and /api/explain, each with a form that has the photo as `image`."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, UploadFile
from fastapi.responses import HTMLResponse

from lightning_app.output.lines import answer_fields
from vqa_enrich.errors import UserError
from vqa_enrich.inference.model import TrainedModel
from vqa_enrich.limits import MAX_QUESTIONS_A_REQUEST
from vqa_enrich.vision.images import BadPhoto


def api_routes(model: TrainedModel, uploads: Path) -> APIRouter:
    router = APIRouter(prefix="/api")

    @contextmanager
    def received(image: UploadFile) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=uploads) as folder:
            with (path := Path(folder, "photo")).open("wb") as file:
                shutil.copyfileobj(image.file, file)
            try:
                yield path
            except UserError as error:
                raise HTTPException(400, message_for(error, image.filename or "")) from error

    @router.post("/caption")
    def caption(image: UploadFile) -> dict[str, Any]:
        with received(image) as path:
            return {"image": image.filename, "caption": model.caption(path)}

    @router.post("/ask")
    def ask(image: UploadFile, question: Annotated[list[str], Form()]) -> list[dict[str, Any]]:
        """An answer for each `question` field."""
        with received(image) as path:
            if len(question) > MAX_QUESTIONS_A_REQUEST:
                raise UserError(f"A request may have {MAX_QUESTIONS_A_REQUEST} questions at most. Send several.")
            answers = zip(question, model.ask(path, question), strict=True)
            return [{"image": image.filename, "question": text, **answer_fields(answer)} for text, answer in answers]

    @router.post("/explain", response_class=HTMLResponse)
    def explain(image: UploadFile, question: Annotated[str, Form()] = "") -> str:
        with received(image) as path:
            return replace(model.explain(path, question), name=image.filename).html()

    return router


def message_for(error: UserError, file_name: str) -> str:
    """With the visitor's name for the photo, not our path to it."""
    return str(BadPhoto(file_name, error.cause, error.remedy) if isinstance(error, BadPhoto) else error)
