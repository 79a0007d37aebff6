"""POST /api/caption, /api/ask and /api/explain, each with a form that has the photo as `image`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import HTMLResponse

from lightning_app.output.lines import answer_fields
from lightning_app.web.uploads import received
from vqa_enrich.errors import UserError
from vqa_enrich.inference.model import TrainedModel
from vqa_enrich.limits import MAX_QUESTIONS_A_REQUEST


def api_routes(model: TrainedModel, uploads: Path) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.post("/caption")
    def caption(image: UploadFile) -> dict[str, Any]:
        with received(image, uploads) as path:
            return {"image": image.filename, "caption": model.caption(path)}

    @router.post("/ask")
    def ask(image: UploadFile, question: Annotated[list[str], Form()]) -> list[dict[str, Any]]:
        """An answer for each `question` field."""
        with received(image, uploads) as path:
            if len(question) > MAX_QUESTIONS_A_REQUEST:
                raise UserError(f"A request may have {MAX_QUESTIONS_A_REQUEST} questions at most. Send several.")
            answers = zip(question, model.ask(path, question), strict=True)
            return [{"image": image.filename, "question": text, **answer_fields(answer)} for text, answer in answers]

    @router.post("/explain", response_class=HTMLResponse)
    def explain(image: UploadFile, question: Annotated[str, Form()] = "") -> str:
        with received(image, uploads) as path:
            return replace(model.explain(path, question), name=image.filename).html()

    return router
