"""An export's README.md."""

import re
from collections.abc import Iterator, Mapping
from importlib.metadata import version

from vqa_enrich.checkpoints import exported
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.metrics.intervals import cells_of, headline, values_of


def model_card(checkpoint: Checkpoint, pretrained: Mapping[str, str]) -> str:
    """`pretrained` says where the model in each folder came from."""
    manifest, captioner = checkpoint.manifest, checkpoint.captioner()
    answers, named = manifest.task == "vqa", manifest.pretrained_captioner
    parts = {f"{place}/": origin for place, origin in pretrained.items()}
    if answers and checkpoint.settings().use_parse:
        parts[f"{exported.PIPELINE}/"] = "spaCy's English pipeline"
    if answers and checkpoint.settings().use_knowledge:
        parts[f"{exported.INDEX}/"] = "the knowledge index, whose search needs the `knowledge` extra and Java 21"
    limit = (
        f"Questions are in English. An answer is one of the {len(manifest.vocabularies['answers']):,} that it learnt."
        if answers
        else f"Captions are made of the {len(manifest.vocabularies['words']):,} words that it learnt."
    )
    if answers and checkpoint.settings().use_programs:
        limit += ' To "A or B?" it gives A or B, learnt or not.'
    if answers and (replier := checkpoint.settings().replier.title):
        limit += f" Where it is unsure it asks {_plain(replier)}, whose reply may become the answer."
    if answers and not checkpoint.weights["calibration.is_fitted"]:
        limit += " Its confidences are not calibrated."
    settings = checkpoint.settings()
    own = [settings.encoder.family, *(plugin.name for plugin in (settings.sources + settings.parts if answers else ()))]
    if any(own):
        limit += f" It needs the code of {_plain(', '.join(filter(None, own)))}: pass those files as `plugins`."
    lines = [
        "---",
        "library_name: vqa-enrich",
        f"pipeline_tag: {'visual-question-answering' if answers else 'image-to-text'}",
        "---",
        f"# {'A model that answers questions about photos' if answers else 'An image captioner'}",
        "",
        f"Exported by vqa-enrich {version('vqa-enrich')}. It needs no network.",
        "",
        "```python",
        "import vqa_enrich",
        "",
        'model = vqa_enrich.load("THIS_FOLDER")',
        'print(model.ask("photo.jpg", "What is this?"))' if answers else 'print(model.caption("photo.jpg"))',
        "```",
        "",
        "## Training data",
        "",
        f"{_plain(manifest.trained_on.description)}.",
        *([f"Its captioner: {_plain(captioner.manifest.trained_on.description)}."] if answers and captioner else []),
        *([f"Its captioner is {_plain(named['title'])}, whose training data is unknown."] if named else []),
        "",
        "## Scores",
        "",
        *_scores(manifest.scores),
        "## Limits",
        "",
        f"{limit} The scores hold for photos like those that were scored. It can be wrong and sure, and it repeats its "
        "training data's biases. Don't rely on it where a mistake would harm someone.",
        "",
        "## Parts that others made",
        "",
        "Each keeps its own licence.",
        "",
        *(f"- `{place}`: {origin}" for place, origin in parts.items()),
    ]
    return "\n".join(lines) + "\n"


def _scores(measured: Mapping[str, dict[str, float]]) -> Iterator[str]:
    if not measured:
        yield from ("These weights were not scored in training.", "")
    for data, scores in measured.items():
        yield from (f"On {_plain(data)}:", "", "| Score | x 100 | 95% interval | Count |", "|---|---:|---:|---:|")
        yield from (
            f"| {_plain(name)} | {' | '.join(cells_of(scores, name))} |" for name in values_of(headline(scores))
        )
        yield ""


def _plain(text: str) -> str:
    """A table's name stays text in Markdown."""
    return re.sub(r"([\\`*\[\]<>|&]|(?<!\w)_)", r"\\\1", " ".join(text.split()))
