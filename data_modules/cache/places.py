"""Where the cache is."""

import os
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("VQA_ENRICH_CACHE") or platformdirs.user_cache_dir("vqa-enrich")).expanduser()


def unpacked_photos() -> Path:
    return cache_root() / "photos"
