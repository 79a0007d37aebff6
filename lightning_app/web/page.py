"""The Gradio page. All that it says goes through one status line each, which screen readers announce."""

from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from lightning_app.web.api import message_for
from vqa_enrich.errors import UserError
from vqa_enrich.inference.model import TrainedModel
from vqa_enrich.limits import MAX_UPLOAD_BYTES
from vqa_enrich.pages import percent, render
from vqa_enrich.vision.images import read_preview

_PREVIEW_SIDE = 360
_HOUR = 3600

STYLE: dict[str, Any] = {
    "theme": gr.themes.Base(
        font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"], text_size="lg"
    ).set(
        button_primary_background_fill="#1f5fa6",
        button_primary_background_fill_hover="#174a82",
        button_primary_background_fill_dark="#1f5fa6",
        button_primary_background_fill_hover_dark="#174a82",
        block_title_text_color="*body_text_color",
        input_border_width="1px",
        input_border_color="#6b7480",
        input_border_color_dark="#aab2bb",
    ),
    "css": """
        main.contain { max-width: 62rem; margin: 0 auto; }
        button:focus-visible, input:focus-visible { outline: 3px solid #c77700 !important; outline-offset: 2px; }
    """,
}


def make_page(model: TrainedModel) -> gr.Blocks:
    def show_photo(path: str) -> tuple[str | None, str, str, str, str]:
        name = Path(path).name
        try:
            caption = model.caption(path) if model.writes_captions else None
            preview = render("photo.html", photo=read_preview(path, _PREVIEW_SIDE), name=name)
        except UserError as error:
            return None, _said(message_for(error, name)), "", "", ""
        return path, _said(f"Caption: {caption}." if caption else f"{name} is ready."), preview, "", ""

    def answer(path: str | None, question: str) -> tuple[str, str]:
        if not (path and Path(path).exists()):
            return _said("Choose a photo first."), ""
        try:
            explanation = model.explain(path, question or "")
        except UserError as error:
            return _said(message_for(error, Path(path).name)), ""
        best = explanation.answer
        caveat = "" if best.calibrated else ", which is not calibrated"
        doubts = "".join(f" {doubt}" for doubt in best.doubts)
        said = _said(f"{question} Answer: {best.answer}, with {percent(best.confidence)} confidence{caveat}.{doubts}")
        return said, render("explanation_part.html", explanation=explanation)

    title = "Ask about a photo" if model.answers_questions else "Caption a photo"
    with gr.Blocks(title=title, analytics_enabled=False, delete_cache=(_HOUR, _HOUR)) as page:
        chosen = gr.State()
        gr.HTML(
            f"<h1>{title}</h1><p>JPEG, PNG, WebP or HEIC, up to {MAX_UPLOAD_BYTES // 10**6} MB. The model can be "
            "wrong and sure, so don't rely on it where a mistake would harm someone.</p>"
        )
        upload = gr.UploadButton("Choose a photo", variant="primary", elem_id="photo")
        caption, preview = _status("caption"), gr.HTML()
        with gr.Column(visible=model.answers_questions):
            question = gr.Textbox(label="Your question", lines=1, max_lines=1, elem_id="question")
            ask = gr.Button("Ask", variant="primary")
            said, explanation = _status("answer"), gr.HTML(elem_id="explanation", apply_default_css=False)
        quietly: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
        upload.upload(show_photo, upload, [chosen, caption, preview, said, explanation], **quietly)
        gr.on([question.submit, ask.click], answer, [chosen, question], [said, explanation], **quietly)
    return page


def _status(name: str) -> gr.HTML:
    return gr.HTML(html_template='<div role="status">${value}</div>', elem_id=name)


def _said(text: str) -> str:
    return f"<p><strong>{escape(text)}</strong></p>"
