"""Two vision-language models, as downloaded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from vqa_enrich.generative.model import encode_once
from vqa_enrich.hardware import best_device, has_bfloat16

Ask = Callable[[Path, tuple[str, ...]], list[str]]
_DEVICE = best_device()
_DTYPE = torch.bfloat16 if has_bfloat16(_DEVICE) else torch.float32


def blip() -> Ask:
    processor, model = _load("Salesforce/blip-vqa-base", transformers.BlipForQuestionAnswering)
    encode_once(model.vision_model)

    def ask(photo: Image.Image, question: str) -> str:
        tokens = model.generate(**processor(photo, question, return_tensors="pt").to(_DEVICE, _DTYPE), max_new_tokens=8)
        return processor.decode(tokens[0], skip_special_tokens=True)

    return _one_by_one(ask)


def smolvlm() -> Ask:
    processor, model = _load("HuggingFaceTB/SmolVLM-256M-Instruct", transformers.AutoModelForImageTextToText)
    processor.image_processor.do_image_splitting = False
    encode_once(model.model.vision_model)

    def ask(photo: Image.Image, question: str) -> str:
        content = [{"type": "image"}, {"type": "text", "text": f"{question} Give a very brief answer."}]
        prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        inputs = processor(text=prompt, images=[photo], return_tensors="pt").to(_DEVICE, _DTYPE)
        tokens = model.generate(**inputs, max_new_tokens=8, do_sample=False)
        return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    return _one_by_one(ask)


def _load(name: str, kind: Any) -> tuple[Any, Any]:
    return transformers.AutoProcessor.from_pretrained(name), kind.from_pretrained(name, dtype=_DTYPE).to(_DEVICE)


def _one_by_one(ask: Callable[[Image.Image, str], str]) -> Ask:
    return lambda path, questions: [ask(Image.open(path).convert("RGB"), question) for question in questions]
