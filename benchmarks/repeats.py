"""How often a COCO captioner repeats itself, with its penalty and without, and how often people do.

.venv/bin/python -m benchmarks.repeats DATA_ROOT CAPTIONER
"""

import sys
from dataclasses import replace

from benchmarks.caption_faults import caption_faults
from data_modules.cache.disk import DiskCache
from data_modules.coco import CocoDataModule
from vqa_enrich.checkpoints.checkpoint import Checkpoint
from vqa_enrich.hardware import best_device
from vqa_enrich.inputs.photos import PhotoFiles
from vqa_enrich.metrics.captions import caption_scores
from vqa_enrich.sources.captioner import FrozenCaptioner


def main(root: str, path: str) -> None:
    split = CocoDataModule(root=root, holdout=f"{root}/coco/minival.txt", download=False).split("val")
    references = [example.items for example in split.examples]
    print("People:", caption_faults([first for first, *_ in references]))
    captioner = FrozenCaptioner(Checkpoint.read(path, "captioner"), best_device())
    features = PhotoFiles(split.paths, split.digests).tensors(captioner.reads, DiskCache()).read(range(len(references)))
    for penalty in (0, 1):
        settings = captioner.network.settings
        captioner.network.settings = replace(settings, search=replace(settings.search, repeat_penalty=penalty))
        captions = [caption for batch in features.split(128) for caption in captioner.caption(batch)]
        scores = caption_scores(captions, references, split.groups)
        print(f"At {penalty}: BLEU-4 {scores['bleu4'].value:.1f}, CIDEr {scores['cider'].value:.1f}")
        print(caption_faults(captions))


if __name__ == "__main__":
    main(*sys.argv[1:])
