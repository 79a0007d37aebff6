"""`export` and `serve`."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path

import vqa_enrich
from vqa_enrich.errors import UserError
from vqa_enrich.plugins import import_plugins


def export(
    model: Path, folder: Path, *, exact: bool = False, index: Path | None = None, plugin: tuple[str, ...] = ()
) -> None:
    """Write a folder that holds all of a model, with a card, and opens with no network.

    Args:
        model: A checkpoint, or an export's folder or hub id.
        folder: A new one.
        exact: Keep SigLIP's weights in 32 bits, at twice the size.
        index: The model's knowledge index, if it has moved.
        plugin: A .py file with classes of your own that the model uses.
    """
    from lightning_app.exporting.export import export_model

    import_plugins(plugin)
    export_model(model, folder.expanduser(), index, exact)
    print(folder)


def serve(
    model: Path,
    *,
    host: str = "127.0.0.1",
    port: int = 7860,
    proxy: str | None = None,
    no_token: bool = False,
    index: Path | None = None,
    replier: str | None = None,
    plugin: tuple[str, ...] = (),
) -> None:
    """Serve a web page and an HTTP API for a model, to this machine alone unless --host or --proxy says otherwise.

    Either of those makes visitors need the token in the printed address. VQA_ENRICH_TOKEN sets one of your own.

    Args:
        model: A checkpoint, or an export's folder or hub id.
        host: The address to listen on. 0.0.0.0 opens it to the network.
        port: 0 takes a free one.
        proxy: The address at which visitors reach your reverse proxy, such as https://example.org/vqa.
        no_token: Let anyone who can reach the server use it.
        index: The model's knowledge index, if it has moved.
        replier: A transformers model to ask where the network is unsure: its hub id or folder.
        plugin: A .py file with classes of your own that the model uses.
    """
    if not all(map(find_spec, ("fastapi", "python_multipart", "uvicorn"))):
        raise UserError("Serving needs FastAPI. Run `make serve`, or install with the extra [serve].")
    from lightning_app.web.server import run_server

    load = partial(vqa_enrich.load, model, index=index, plugins=plugin, replier=replier)
    run_server(model, load, host, port, proxy, not no_token)
