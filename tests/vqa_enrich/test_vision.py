import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sentencepiece
import timm
import torch
import transformers
from PIL import Image

from vqa_enrich import cpu_layers
from vqa_enrich.errors import UserError
from vqa_enrich.preprocessing.text_vectors import WordVectors
from vqa_enrich.pretrained import find_pretrained
from vqa_enrich.text.sentences import QuestionVectors, SentenceSettings
from vqa_enrich.vision.encoder import FrozenEncoder
from vqa_enrich.vision.settings import EncoderSettings
from vqa_enrich.vision.standardize import Standardize
from vqa_enrich.vision.text_space import TextSpace
from vqa_enrich.vision.text_tower import _tokenizer


def encode(folder, images, **options):
    settings = EncoderSettings(str(folder), **{"grid": 2, "precision": "float32"} | options)
    return torch.cat(list(FrozenEncoder(settings, torch.device("cpu")).encode(images)))


def test_features_are_the_librarys_own_on_a_photo_of_any_shape(encoder):
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(375, 640, 3), dtype=np.uint8))
    pixels = transformers.AutoImageProcessor.from_pretrained(encoder)(photo, return_tensors="pt")
    output = transformers.AutoModel.from_pretrained(encoder).vision_model(**pixels)
    expected = torch.cat([output.pooler_output[:, None], output.last_hidden_state], 1)
    torch.testing.assert_close(
        encode(encoder, [photo], grid=4, align_cells=False).float(), expected, atol=0.02, rtol=0.01
    )


def test_bfloat16_with_its_own_attention_gives_the_same_features(encoder, photos):
    exact, quick = (
        encode(encoder, photos[:4], grid=4, precision=precision).float() for precision in ("float32", "bfloat16")
    )
    assert (quick - exact).norm() < 0.05 * exact.norm()


def test_an_aligned_cell_is_the_pooled_vector_of_a_photo_that_has_only_that_cell(encoder, photos):
    pooled, *cells = encode(encoder, photos[:1], align_cells=False)[0].float()
    head = transformers.AutoModel.from_pretrained(encoder).vision_model.head
    expected = torch.stack([pooled, *(head(cell.expand(1, 16, -1))[0] for cell in cells)])
    expected = expected / expected.square().mean(1, keepdim=True).sqrt()
    torch.testing.assert_close(encode(encoder, photos[:1])[0].float(), expected, atol=0.02, rtol=0.01)


def test_matches_are_the_centred_cosines_with_a_spread_of_one():
    features, words = torch.randn(300, 5, 6) * torch.arange(1, 7) + 9, torch.randn(40, 6) + 5
    standardize, space = Standardize(6), TextSpace(42, 6)
    standardize.fit([features])
    space.fit(words, standardize, [features])
    unit = torch.nn.functional.normalize(words)
    for scale, rows in ((space.from_pooled, slice(1)), (space.from_cells, slice(1, 5))):
        expected = (features[:, rows] - features[:, rows].mean((0, 1))) @ (unit - unit.mean(0)).T
        matches = scale(standardize(features)[:, rows]) @ space.vectors.T
        torch.testing.assert_close(matches[:, :, 2:], expected / expected.std(correction=0), atol=1e-3, rtol=1e-3)
        assert not matches[:, :, :2].any()


def test_a_questions_vector_is_the_mean_of_its_words_whatever_its_spelling_or_batch(bert, vit):
    encoder = QuestionVectors(SentenceSettings(str(bert)), torch.device("cpu"))
    tokens = transformers.AutoTokenizer.from_pretrained(bert)("is there a red circle?", return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(bert)(**tokens).last_hidden_state.mean(1)
    vectors = encoder.encode(["Is there a red circle?", "IS there a  red circle ", "a " * 900])
    torch.testing.assert_close(vectors[:2].float(), expected.expand(2, -1), atol=0.01, rtol=0.01)
    with pytest.raises(UserError, match=r"sentence\.name"):
        QuestionVectors(SentenceSettings(str(vit)), torch.device("cpu")).encode(["Why?"])


def test_text_vectors_are_the_librarys_own(encoder):
    texts = ["a red circle", "no"]
    tokens = transformers.AutoTokenizer.from_pretrained(encoder)(texts, padding="max_length", max_length=8)
    expected = transformers.AutoModel.from_pretrained(encoder).text_model(torch.tensor(tokens.input_ids))
    tower = FrozenEncoder(EncoderSettings(str(encoder), precision="float32"), torch.device("cpu")).text_tower
    torch.testing.assert_close(tower.encode(texts).float(), expected.pooler_output, atol=0.01, rtol=0.01)


def test_a_classifiers_pooled_vector_is_its_class_token(tmp_path, photos):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes, image_size=224)).eval()
    processor = transformers.ViTImageProcessor()
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    expected = model.vit(**processor(Image.open(photos[0]), return_tensors="pt")).last_hidden_state[:, 0]
    torch.testing.assert_close(encode(tmp_path, photos[:1])[:, 0].float(), expected, atol=0.01, rtol=0.01)
    assert encode(tmp_path, photos[:1], image_size=64).shape == (1, 5, 16)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_timm_models(make_timm_model, photos, architecture):
    folder, model = make_timm_model(architecture)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1.0})
    output = model.forward_features(transform(Image.open(photos[0]))[None])
    pooled = output.mean((2, 3)) if output.ndim == 4 else output[:, 0]
    features = encode(folder, photos[:9])
    assert FrozenEncoder(EncoderSettings(str(folder)), torch.device("cpu")).text_tower is None
    assert features.shape == (9, 5, model.num_features)
    torch.testing.assert_close(features[:1, 0].float(), pooled, atol=0.01, rtol=0.01)


def test_an_earlier_stage_gives_its_own_map(make_timm_model, encoder, photos):
    folder, model = make_timm_model("test_resnet")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"crop_pct": 1.0})
    expected = model.forward_intermediates(transform(Image.open(photos[0]))[None], intermediates_only=True)[-2]
    cells = encode(folder, photos[:1], stage=-2, grid=expected.shape[-1])[:, 1:]
    torch.testing.assert_close(cells.float(), expected.flatten(2).transpose(1, 2), atol=0.01, rtol=0.01)
    for model_folder, stage in [(folder, 9), (encoder, -2)]:
        with pytest.raises(UserError, match=r"encoder\.stage"):
            encode(model_folder, photos[:1], stage=stage)


def test_a_damaged_photo_is_named(encoder, photos, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(photos[0].read_bytes()[:900])
    with pytest.raises(UserError, match=r"cut\.jpg"):
        encode(encoder, [photos[0], tmp_path / "cut.jpg"])


def test_an_unknown_encoder_is_named():
    with pytest.raises(UserError, match="nobody/nothing"):
        encode("nobody/nothing", [])


def test_standardising_treats_the_pooled_vector_and_the_cells_apart():
    features = torch.randn(50, 5, 3) * 3 + 7
    features[:, 0] *= 10
    standardize = Standardize(3)
    standardize.fit(features.split(16))
    for part in standardize(features).split([1, 4], 1):
        torch.testing.assert_close(part.mean((0, 1)), torch.zeros(3), atol=1e-4, rtol=0)
        torch.testing.assert_close(part.std((0, 1), correction=0), torch.ones(3), atol=1e-4, rtol=0)


def test_in_bfloat16_a_photo_or_a_word_has_nearly_the_same_vector_alone(encoder, photos):
    frozen = FrozenEncoder(EncoderSettings(str(encoder), grid=2, precision="bfloat16"), torch.device("cpu"))
    exact = FrozenEncoder(EncoderSettings(str(encoder), grid=2, precision="float32"), torch.device("cpu"))
    for count in (1, 3):
        torch.testing.assert_close(*(next(e.encode(photos[:count])) for e in (frozen, exact)), atol=0.15, rtol=0)
        words = ["a red circle", "no", "blue"][:count]
        torch.testing.assert_close(*(e.text_tower.encode(words) for e in (frozen, exact)), atol=0.15, rtol=0)


def test_a_photos_features_are_the_same_bits_in_any_batch(encoder, photos):
    together = encode(encoder, photos[:8])
    for count in (1, 2, 3, 5):
        assert torch.equal(encode(encoder, photos[:count]), together[:count])


def test_our_gemma_tokens_are_those_of_transformers(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "encoder", ignore=shutil.ignore_patterns("tokenizer*"))
    settings = {"tokenizer_class": "GemmaTokenizer", "add_bos_token": False, "add_eos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"padding_side": "right"}))  # as SigLIP 2's
    texts = ["a photo of red.", "a photo of fire hydrant.", "a photo of 12.", "a photo of café 猫.", "no " * 40, "a  b"]
    gemma = {"model_type": "bpe", "byte_fallback": True, "split_digits": True, "normalization_rule_name": "identity"}
    gemma |= {"add_dummy_prefix": False, "remove_extra_whitespaces": False}
    gemma |= {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
    gemma |= {f"{name}_piece": f"<{name}>" for name in ("pad", "eos", "bos", "unk")}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts[:3]), model_prefix=folder / "tokenizer", vocab_size=300, minloglevel=2, **gemma
    )
    theirs = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding="max_length", truncation=True, max_length=24
    )
    assert _tokenizer(find_pretrained(str(folder), None))(texts, 24) == theirs.input_ids
    assert len({tuple(ids) for ids in theirs.input_ids}) == len(texts)


@pytest.fixture
def without_bfloat16(monkeypatch):
    if not cpu_layers.can_pack(torch.device("cpu"), torch.float32):
        pytest.skip("the packed layers are for x86")
    monkeypatch.setattr("vqa_enrich.vision.encoder.has_bfloat16", lambda _: False)


def test_int8_features_are_near_the_exact_ones_and_cached_apart(encoder, photos, without_bfloat16):
    exact, rounded = (encode(encoder, photos[:6], precision=precision) for precision in ("auto", "int8"))
    assert 0 < (rounded - exact).float().norm() < 0.03 * exact.float().norm()
    assert torch.equal(encode(encoder, photos[1:2], precision="int8"), rounded[1:2])
    encoders = [
        FrozenEncoder(EncoderSettings(str(encoder), precision=p), torch.device("cpu")) for p in ("auto", "int8")
    ]
    assert [frozen.identity["precision"] for frozen in encoders] == ["float32", "int8"]
    assert WordVectors(encoders[0]).identity == WordVectors(encoders[1]).identity


@pytest.mark.parametrize("changed", [None, lambda inputs, *_: inputs.float()[:, :16]])
def test_plain_layers_stand_in_for_operators_that_torch_has_moved_or_changed(
    encoder, photos, monkeypatch, without_bfloat16, changed
):
    expected = encode(encoder, photos[:3])
    monkeypatch.setattr(cpu_layers, "_works", cpu_layers._works.__wrapped__)
    for operator in (torch.ops.mkldnn._linear_pointwise, torch.ops.onednn.qlinear_pointwise):
        monkeypatch.setattr(operator, "default", changed)
    torch.testing.assert_close(encode(encoder, photos[:3], precision="int8"), expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("precision", ["auto", "float32", "int8"])
def test_cores_that_share_a_batch_give_its_features_and_leave_torchs_threads_alone(encoder, photos, precision):
    expected = encode(encoder, photos[:19], precision=precision)
    torch.set_num_threads(3)
    try:
        torch.testing.assert_close(encode(encoder, photos[:19], precision=precision), expected, atol=0.03, rtol=0)
        with ThreadPoolExecutor() as later:
            assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
