"""How many photos a second each recipe's encoder puts into the cache.

.venv/bin/python -m benchmarks.encoders FOLDER_OF_JPEGS
"""

import sys
import time
from pathlib import Path

from vqa_enrich.hardware import best_device
from vqa_enrich.vision.encoder import EncoderSettings, FrozenEncoder

ENCODERS = [
    EncoderSettings(),
    EncoderSettings("google/vit-base-patch16-224", grid=1),
    EncoderSettings("timm/inception_v3.tv_in1k", grid=1),
    EncoderSettings("timm/vgg16.tv_in1k", grid=14, stage=-2),
]

if __name__ == "__main__":
    photos = sorted(Path(sys.argv[1]).glob("*.jpg"))[:96]
    for settings in ENCODERS:
        encoder = FrozenEncoder(settings, best_device())
        list(encoder.encode(photos[:8]))  # loads the network
        start = time.monotonic()
        list(encoder.encode(photos))
        print(f"{settings.name}: {len(photos) / (time.monotonic() - start):.0f} photos a second")
