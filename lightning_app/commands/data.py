"""`download` and `index`."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from data_modules.downloads.files import DBPEDIA_ABSTRACTS, DBPEDIA_TYPES
from lightning_app.recipes import data_config, dataset_names, read_config
from vqa_enrich.errors import UserError


def download(dataset: str, *, root: Path = Path("data"), test: bool = False, mirror: str | None = None) -> None:
    """Fetch a data set's train and val splits now. Training does the same for what it misses.

    Args:
        dataset: One that `fit --help` lists, or dbpedia.
        test: Fetch the test split too.
        mirror: The address of a folder that has the official zip files.
    """
    from data_modules.downloads.fetching import provide

    if dataset == "dbpedia":
        provide(root, [DBPEDIA_TYPES, DBPEDIA_ABSTRACTS], mirror=mirror)
        print(root / DBPEDIA_TYPES.folder)
        return
    if dataset not in dataset_names():
        raise UserError(f"There is no data set {dataset}. Choose from: {', '.join(dataset_names())}, dbpedia.")
    config = read_config(data_config(dataset))["data"]
    data = resolve_name(config["class_path"])(**config.get("init_args", {}))
    files = [file for name, split in data.files().items() if test or name != "test" for file in split.all()]
    provide(root, files + data.extra_files(), mirror=mirror)
    print(root / dataset)


def index(
    sources: Sequence[Path], *, out: Path = Path("runs/index"), vectors: str = "doc2vec", epochs: int = 10
) -> None:
    """Build a knowledge index from DBpedia dumps or JSON Lines. Films, songs, albums and the like are dropped.

    Args:
        sources: Files or folders of abstracts and instance types.
        vectors: doc2vec, or a sentence encoder.
        epochs: Doc2Vec's passes.
    """
    from data_modules.indexing import build_index

    manifest = build_index(sources, out.expanduser(), vectors, epochs)
    print(f"{out}: {manifest.articles:,} articles, and {manifest.dropped:,} dropped")
