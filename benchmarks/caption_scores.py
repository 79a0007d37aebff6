"""Compare our caption scores with pycocoevalcap's on raw human captions. Its tokeniser needs Java.

    .venv/bin/python benchmarks/caption_scores.py DATA_ROOT

Each image's first caption is scored against its others. Exits with 1 if a score is off by 0.1 or more.
"""

import sys
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from data_modules.coco import CocoDataModule
from data_modules.flickr8k import Flickr8kDataModule
from vqa_enrich.metrics.captions import caption_scores


def their_scores(images: list[list[str]]) -> list[float]:
    tokens = PTBTokenizer().tokenize({i: [{"caption": text} for text in texts] for i, texts in enumerate(images)})
    references, results = {i: t[1:] for i, t in tokens.items()}, {i: t[:1] for i, t in tokens.items()}
    bleu = Bleu().compute_score(references, results, verbose=0)[0]
    return [100 * s for s in (*bleu, *(scorer.compute_score(references, results)[0] for scorer in (Rouge(), Cider())))]


def main(root: Path) -> int:
    flickr8k, coco = Flickr8kDataModule(str(root)), CocoDataModule(str(root))
    worst = 0.0
    for data, split in ((flickr8k, "test"), (flickr8k, "train"), (coco, "val"), (coco, "train")):
        images = [example.items for example in data.read_split(split) if len(example.items) > 1]
        ours = caption_scores([texts[0] for texts in images], [texts[1:] for texts in images])
        gap = max(abs(a.value - b) for a, b in zip(ours.values(), their_scores(images), strict=True))
        print(f"{data.dataset} {split}: {len(images):,} images, largest gap {gap:.4f}")
        worst = max(worst, gap)
    return int(worst >= 0.1)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
