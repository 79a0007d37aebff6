"""The page, and the two routes that its script calls."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from fastapi.responses import FileResponse, HTMLResponse

from lightning_app.web.uploads import received
from vqa_enrich.inference.model import TrainedModel
from vqa_enrich.limits import MAX_UPLOAD_BYTES
from vqa_enrich.pages import embedded, render
from vqa_enrich.vision.images import read_preview

_PREVIEW_SIDE = 720
_EXAMPLES = ("What is in the middle?", "How many people are there?", "What is on the left?", "Is it indoors?")


def page_routes(model: TrainedModel, uploads: Path) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/", response_class=HTMLResponse)
    def page() -> str:
        return render(
            "conversation.html", asks=model.answers_questions, most_bytes=MAX_UPLOAD_BYTES, examples=_EXAMPLES
        )

    @router.get("/page.js")
    def script() -> FileResponse:
        return FileResponse(Path(__file__).with_suffix(".js"), media_type="text/javascript")

    @router.post("/page/photo")
    def photo(image: UploadFile) -> dict[str, str | None]:
        """Browsers can't show every format that we read, so they get a preview."""
        with received(image, uploads) as path:
            preview = embedded(read_preview(path, _PREVIEW_SIDE))
            return {"preview": preview, "caption": model.caption(path) if model.writes_captions else None}

    @router.post("/page/answer", response_class=HTMLResponse)
    def answer(image: UploadFile, question: Annotated[str, Form()] = "") -> str:
        with received(image, uploads) as path:
            return render("conversation_answer.html", explanation=model.explain(path, question))

    return router
