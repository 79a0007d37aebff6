"""Beam search, the modules, the scorers and a large vocabulary, each beside its peer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
import transformers
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.caption_scores import their_scores
from benchmarks.speed.measuring import DEVICE, Bench, Line, in_turns, mixed_precision, seconds
from data_modules.cache.identities import content_digests
from data_modules.flickr8k import Flickr8kDataModule
from lightning_app.cli.memory import tune_memory
from vqa_enrich.captioning.captioner import Captioner
from vqa_enrich.captioning.search import beam_search
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.inputs.photos import PhotoFiles
from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.nmn.batch import NMNInput
from vqa_enrich.nmn.parts.base import Trace
from vqa_enrich.preprocessing.questions import QuestionPreprocessor
from vqa_enrich.sources.base import Asked
from vqa_enrich.sources.captioner import FrozenCaptioner
from vqa_enrich.text.vocabulary import END
from vqa_enrich.vision.encoder import FrozenEncoder

_WORDS = 12


def search(bench: Bench) -> Iterator[Line]:
    """No caption may end early, so both write the same number of words."""
    checkpoint = Checkpoint.read(bench.model).captioner()
    checkpoint.weights["decoder.word_bias"][END] = -1e4
    captioner, project = (
        FrozenCaptioner(checkpoint, DEVICE).network,
        checkpoint.network().decoder.project_image.to(DEVICE),
    )
    sizes, settings = captioner.settings.decoder, replace(captioner.settings.search, beams=3, max_words=_WORDS)
    encoder = FrozenEncoder(captioner.settings.encoder, DEVICE)
    features = captioner.encode_images(torch.cat(list(encoder.encode(bench.photos(64)))).to(DEVICE))
    config = transformers.BartConfig(
        vocab_size=len(captioner.words), d_model=sizes.width, encoder_layers=0, decoder_layers=sizes.layers,
        decoder_attention_heads=sizes.heads, decoder_ffn_dim=4 * sizes.width, forced_eos_token_id=None,
    )  # fmt: skip
    peer = transformers.BartForConditionalGeneration(config).to(DEVICE).eval()

    @torch.inference_mode()
    def ours(batch_size: int) -> None:
        for batch in features.split(batch_size):
            assert beam_search(captioner.decoder, batch, settings).shape[1] == _WORDS + 1

    @torch.inference_mode()
    def theirs(batch_size: int) -> None:
        for batch in features.split(batch_size):
            image = BaseModelOutput(project(batch))
            lengths = {"min_new_tokens": _WORDS + 1, "max_new_tokens": _WORDS + 1}
            assert peer.generate(encoder_outputs=image, num_beams=3, **lengths).shape[1] == _WORDS + 2

    for batch_size, label in ((32, "32 at a time"), (1, "one at a time")):
        times = in_turns(partial(ours, batch_size), partial(theirs, batch_size))
        yield Line(f"Beam search of 64 photos, {label}", "`generate`", *times, 2)


def modules(bench: Bench) -> Iterator[Line]:
    checkpoint, examples = Checkpoint.read(bench.model), bench.asked[:32]
    network, preprocessor = checkpoint.network().to(DEVICE).train(), QuestionPreprocessor.of(checkpoint, DEVICE)
    questions, paths = [question.text for _, asked in examples for question in asked], [p.path for p, _ in examples]
    image = torch.arange(len(examples)).repeat_interleave(torch.tensor([len(asked) for _, asked in examples])).numpy()
    photos, rows = PhotoFiles(paths, content_digests(paths)), torch.arange(len(questions)).numpy()
    encoded = preprocessor.encode(preprocessor.read(Asked(photos, questions, image), [""] * len(questions)))
    features = network.standardize(torch.cat(list(preprocessor.encoder.encode(paths))).to(DEVICE))
    together = [encoded.batch(features, rows, image)]
    apart = [encoded.batch(features[image[[row]]], rows[[row]], rows[:1]) for row in rows]
    read = torch.randn(len(questions), network.question.width, device=DEVICE)

    def step(batches: Sequence[NMNInput]) -> None:
        network.zero_grad()
        with mixed_precision():
            torch.cat(list(map(evidence, batches))).float().square().mean().backward()

    def evidence(batch: NMNInput) -> Tensor:
        trace = Trace(batch, batch.features, read[: len(batch.image)], network.text_space)
        return network.parts.executor.evidence(trace)

    placed = [[batch.map(lambda part: part.to(DEVICE)) for batch in batches] for batches in (together, apart)]
    times = in_turns(*(partial(step, batches) for batches in placed), rounds=15)
    yield Line(f"Modules, forward and backward, {len(questions)} questions", "A graph for each question", *times, 10)


def scorers(bench: Bench) -> Iterator[Line]:
    examples = Flickr8kDataModule(str(bench.root), download=False).read_split("train")[:5000]
    images = [example.items for example in examples]
    ours = seconds(lambda: caption_scores([texts[0] for texts in images], [texts[1:] for texts in images]))
    (theirs,) = in_turns(lambda: their_scores(images), rounds=3)
    yield Line("BLEU, ROUGE-L and CIDEr of 5,000 captions", "pycocoevalcap", ours, theirs, 3)


def vocabulary(bench: Bench) -> Iterator[Line]:
    """A step on 32 photos with five captions each. The sizes are about COCO's, and a tenth of its captions'."""
    settings = Checkpoint.read(bench.model).captioner().settings()

    def stepping(words: int) -> Callable[[], None]:
        network = Captioner(settings, {"words": list(map(str, range(words)))}, 768).to(DEVICE)
        optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        features = torch.randn(32, settings.encoder.rows, 768, device=DEVICE)
        captions = torch.randint(END + 1, words, (32, 5, _WORDS), device=DEVICE)

        def step() -> None:
            optimizer.zero_grad()
            with mixed_precision():
                loss = cross_entropy(*network(features, captions), label_smoothing=0.1)
            loss.backward()
            optimizer.step()

        return step

    tune_memory(for_training=True)
    times = in_turns(stepping(10_000), stepping(3300), rounds=10)
    tune_memory()
    yield Line("A captioner's step with 10,000 words", "With 3,300", *times, 1 / 1.5)
