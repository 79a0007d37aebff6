"""Any transformers model that writes text: a captioner, a vision-language model or a language model."""

import copy
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from vqa_enrich.errors import UserError, first_line, some_of
from vqa_enrich.hardware import has_bfloat16
from vqa_enrich.pretrained import PretrainedModel, quiet_transformers
from vqa_enrich.vision.images import PREPROCESSING_VERSION, PixelReader

PHOTO_READER = PixelReader(512, Image.Resampling.BICUBIC)  # each model scales this square to its own size

_WRITERS = ("ForConditionalGeneration", "ForCausalLM", "LMHeadModel", "ForVision2Seq", "VisionEncoderDecoderModel")
_ANSWERERS = ("BlipForQuestionAnswering",)  # take a bare question, and write no captions
_CPU = torch.device("cpu")
_EXAMPLE = "such as HuggingFaceTB/SmolVLM-256M-Instruct"


class GenerativeModel:
    """Its config says what it can do, so a wrong model is refused before its weights are fetched."""

    def __init__(self, source: PretrainedModel, device: torch.device = _CPU) -> None:
        self.source, self.device = source, device
        try:
            config = json.loads(source.config_file.read_bytes())
            self._architecture = str((config.get("architectures") or ["model"])[0])
        except (ValueError, AttributeError, KeyError, TypeError) as error:
            raise UserError(f"{source.config_file} is malformed ({first_line(error)}). Copy it again.") from error
        if not self._architecture.endswith(_WRITERS + _ANSWERERS):
            raise UserError(f"{source.name} is a {self._architecture}, which writes no text. Name one {_EXAMPLE}.")
        self.sees = "vision_config" in config or self._architecture == "VisionEncoderDecoderModel"
        self._dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32

    @property
    def identity(self) -> dict[str, object]:
        pixels = [PHOTO_READER.size, PREPROCESSING_VERSION]
        return {"revision": self.source.revision, "precision": str(self._dtype), "pixels": pixels}

    @property
    def tokenizer(self) -> Any:
        return getattr(self._processor, "tokenizer", self._processor)

    @property
    def chats(self) -> bool:
        """Whether it was taught to follow instructions in a chat's form."""
        return bool(getattr(self._processor, "chat_template", None))

    def require_captions(self) -> None:
        if not self.sees or self._architecture in _ANSWERERS:
            raise UserError(f"{self.source.name} can't describe a photo. Name another CAPTIONER, {_EXAMPLE}.")

    def require_replies(self) -> None:
        if self.sees and not (self._architecture in _ANSWERERS or self.chats):
            raise UserError(f"{self.source.name} writes captions, and takes no questions. Name a replier {_EXAMPLE}.")

    @torch.inference_mode()
    def generate(self, prompts: Sequence[str], photos: Tensor | None, most_tokens: int, **options: Any) -> Any:
        """Greedy decoding, after any photos uint8 [prompts, size, size, 3]. Its `sequences` lack the prompts."""
        inputs = self._inputs(prompts, [] if photos is None else list(map(Image.fromarray, photos.numpy())))
        options |= {"do_sample": False, "num_beams": 1, "max_new_tokens": most_tokens, "return_dict_in_generate": True}
        inputs = {name: x.to(self.device, self._dtype if x.is_floating_point() else None) for name, x in inputs.items()}
        with quiet_transformers(), torch.autocast(self.device.type, enabled=False):
            output = self.model.generate(**inputs, **options)
        if "input_ids" in inputs and self._continues_its_prompt:
            output.sequences = output.sequences[:, inputs["input_ids"].shape[1] :]
        return output

    @cached_property
    def model(self) -> Any:
        import transformers

        name = self._architecture.replace("ForVision2Seq", "ForConditionalGeneration")
        with self._loading():
            model, report = self.source.load(getattr(transformers, name), dtype=self._dtype, output_loading_info=True)
            if report["missing_keys"]:
                raise ValueError(f"it has no weights for {some_of(report['missing_keys'])}")
        model.eval().to(self.device)
        if tower := getattr(model.base_model, "vision_model", getattr(model.base_model, "vision_tower", None)):
            encode_once(tower)
        return model

    @cached_property
    def _processor(self) -> Any:
        from transformers import AutoProcessor, AutoTokenizer

        with self._loading():
            return self.source.load(AutoProcessor if self.sees else AutoTokenizer)

    @cached_property
    def _image_processor(self) -> Any:
        from transformers import AutoImageProcessor

        with self._loading():
            return self.source.load(AutoImageProcessor)

    @property
    def _continues_its_prompt(self) -> bool:
        return not (self.model.config.is_encoder_decoder or self._architecture in _ANSWERERS)

    def _inputs(self, prompts: Sequence[str], photos: list[Image.Image]) -> dict[str, Tensor]:
        self.tokenizer.padding_side = "left" if self._continues_its_prompt else "right"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        options: dict[str, Any] = {"padding": True, "return_tensors": "pt"}
        for token in self.tokenizer.added_tokens_decoder.values():  # a question that has "<image>" stays text
            prompts = [text.replace(token.content, " ") if token.special else text for text in prompts]
        if not self.chats:
            pixels = {"pixel_values": self._image_processor(photos, return_tensors="pt").pixel_values} if photos else {}
            text = self.tokenizer(list(prompts), return_token_type_ids=False, **options) if any(prompts) else {}
            return {**pixels, **text}
        contents = ([{"type": "image"}, {"type": "text", "text": text}] if photos else text for text in prompts)
        chats = [[{"role": "user", "content": content}] for content in contents]
        texts = self._processor.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        if photos:
            options["images"] = [[photo] for photo in photos]
            if hasattr(self._processor.image_processor, "do_image_splitting"):  # tiles add no detail to one square
                options["do_image_splitting"] = False
        has_start = bool(self.tokenizer.bos_token) and texts[0].startswith(self.tokenizer.bos_token)
        return dict(self._processor(text=texts, add_special_tokens=not has_start, **options))

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            with quiet_transformers(), torch.random.fork_rng(devices=[]):  # so loading changes no seed's draws
                yield
        except (OSError, ValueError, TypeError, KeyError, AttributeError, ImportError, RuntimeError) as error:
            raise UserError(
                f"Cannot load {self.source.name} ({first_line(error)}). Check that its weights, tokenizer and "
                f"processor are all there, or name another model, {_EXAMPLE}."
            ) from error


def encode_once(tower: Any) -> None:
    """Makes an image tower reuse its last encoding, for a further question on that photo."""
    forward, last = tower.forward, list[Any]()

    def once(pixel_values: Tensor, *more: Any, **options: Any) -> Any:
        if not (last and torch.equal(last[0], pixel_values)):
            last[:] = pixel_values, forward(pixel_values, *more, **options)
        return copy.copy(last[1])

    tower.forward = once
