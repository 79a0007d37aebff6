"""Tiny transformers models that write text. Each is trained for a moment, so that it tells dark photos from light."""

import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

_SPECIAL = ["<pad>", "<end>", "<start>", "<unknown>", "<image>", "<fake_token_around_image>", "<global-img>"]
_WORDS = ["a", "dark", "light", "photo", "Night", "Day", ".", "User", "Assistant", ":", "Describe", "Give", "brief"]
_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
_VISION = _SIZES | {"image_size": 16, "patch_size": 8, "initializer_range": 0.1}
_TEXT = _SIZES | {"vocab_size": len(_SPECIAL + _WORDS), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
_CHAT = (
    "{% for m in messages %}User : {% for c in m.content %}{{ '<image>' if c.type == 'image' else c.text }} "
    "{% endfor %}{% endfor %}Assistant :"
)
_SHADES = {"dark": "Night", "light": "Day"}
_QUESTIONS = ["When is it?", "What time of day is it in this one?", "Is it red?"]


def _tokenizer():
    words = Tokenizer(models.WordLevel({word: place for place, word in enumerate(_SPECIAL + _WORDS)}, "<unknown>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<end>", additional_special_tokens=_SPECIAL[2:]
    )


def _train(model, batches, folder):
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for step in range(60 * len(batches)):
        optimizer.zero_grad()
        model(**batches[step % len(batches)]).loss.backward()
        optimizer.step()
    model.save_pretrained(folder)
    return folder


def _photo(shade):
    return Image.new("RGB", (16, 16), {"dark": (30,) * 3, "light": (235,) * 3}[shade])


def write_vision_language_model(folder):
    """Built like SmolVLM. It writes "a dark photo", and replies "Night." to any question."""
    images = transformers.Idefics3ImageProcessor(size={"longest_edge": 32}, max_image_size={"longest_edge": 16})
    processor = transformers.Idefics3Processor(images, _tokenizer(), image_seq_len=1, chat_template=_CHAT)
    processor.save_pretrained(folder)
    torch.manual_seed(0)
    text = _TEXT | {"model_type": "llama", "num_key_value_heads": 2}
    config = transformers.Idefics3Config(vision_config=_VISION, text_config=text, image_token_id=4, pad_token_id=0)
    asked = [("Describe this photo in one sentence.", shade, f"a {shade} photo") for shade in _SHADES]
    asked += [(f"{q} Give a very brief answer.", s, f"{reply} .") for q in _QUESTIONS for s, reply in _SHADES.items()]
    texts = [f"User : <image> {prompt} Assistant : {reply} <end>" for prompt, _, reply in asked]
    photos = [[_photo(shade)] for _, shade, _ in asked]
    batch = processor(text=texts, images=photos, do_image_splitting=False, padding=True, return_tensors="pt")
    is_reply = (batch.input_ids == processor.tokenizer.vocab["Assistant"]).cumsum(1) * batch.attention_mask > 0
    model = transformers.Idefics3ForConditionalGeneration(config)
    return _train(model, [{**batch, "labels": batch.input_ids.where(is_reply, -100)}], folder)


def write_plain_captioner(folder):
    """Built like BLIP, which takes no prompt. It writes "a dark photo"."""
    images, tokenizer = transformers.BlipImageProcessor(size={"height": 16, "width": 16}), _tokenizer()
    transformers.BlipProcessor(images, tokenizer).save_pretrained(folder)
    torch.manual_seed(0)
    text = _TEXT | {"sep_token_id": 1, "encoder_hidden_size": 32, "initializer_range": 0.1}
    model = transformers.BlipForConditionalGeneration(transformers.BlipConfig(text_config=text, vision_config=_VISION))
    words = tokenizer([f"a {shade} photo <end>" for shade in _SHADES], return_tensors="pt").input_ids
    words = torch.nn.functional.pad(words, (1, 0), value=2)
    pixels = images(list(map(_photo, _SHADES)), return_tensors="pt").pixel_values
    return _train(model, [{"pixel_values": pixels, "input_ids": words, "labels": words}], folder)


def write_text_model(folder):
    """Built like T5. It replies "Night" where it reads "a dark photo"."""
    (tokenizer := _tokenizer()).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
    config = transformers.T5Config(vocab_size=_TEXT["vocab_size"], decoder_start_token_id=0, **sizes)
    prompts = [f"Photo: a {shade} photo.\nQuestion: {q}\nShort answer:" for q in _QUESTIONS for shade in _SHADES]
    batch = tokenizer(prompts, padding=True, return_tensors="pt")
    labels = tokenizer([f"{reply} <end>" for reply in _SHADES.values()] * len(_QUESTIONS), return_tensors="pt")
    return _train(transformers.T5ForConditionalGeneration(config), [{**batch, "labels": labels.input_ids}], folder)
