"""`export` and `serve`."""

from importlib.util import find_spec
from pathlib import Path

from vqa_enrich.errors import UserError
from vqa_enrich.plugins import import_plugins


def export(model: Path, folder: Path, *, index: Path | None = None, plugin: tuple[str, ...] = ()) -> None:
    """Write a folder that holds all of a model, with a card, and opens with no network.

    Args:
        model: A checkpoint, or an export's folder.
        folder: A new one.
        index: The model's knowledge index, if it has moved.
        plugin: A .py file with classes of your own that the model uses.
    """
    from lightning_app.exporting.export import export_model

    import_plugins(plugin)
    export_model(model, folder.expanduser(), index)
    print(folder)


def serve(
    model: Path, *, host: str = "127.0.0.1", port: int = 7860, index: Path | None = None, plugin: tuple[str, ...] = ()
) -> None:
    """Serve a web page and an HTTP API for a model, to this machine alone unless --host says otherwise.

    Args:
        model: A checkpoint, or an export's folder.
        port: 0 takes a free one.
        index: The model's knowledge index, if it has moved.
        plugin: A .py file with classes of your own that the model uses.
    """
    if not all(map(find_spec, ("gradio", "fastapi", "uvicorn"))):
        raise UserError("Serving needs Gradio. Run `make serve`, or install with the extra [serve].")
    from lightning_app.web.server import run_server

    import_plugins(plugin)
    run_server(model, host, port, index)
