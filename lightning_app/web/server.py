"""Starts the server, on a socket and in a temporary folder of its own."""

import ipaddress
import logging
import os
import signal
import socket
import tempfile
from pathlib import Path

import uvicorn
from fastapi import FastAPI

import vqa_enrich
from lightning_app.web.api import api_routes
from lightning_app.web.guard import Guard
from vqa_enrich.errors import UserError
from vqa_enrich.limits import MAX_UPLOAD_BYTES

log = logging.getLogger(__name__)


def run_server(path: Path, host: str, port: int, index: Path | None) -> None:
    with _listen(host, port) as listener, tempfile.TemporaryDirectory(prefix="vqa-enrich-") as uploads:
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        model = vqa_enrich.load(path, index=index)
        if model.answers_questions and not model.answers_alone:
            raise UserError(f"{path} was trained on captions from a file, and has no captioner. Serve another model.")
        model.load_all_parts()

        # Gradio reads these on import, and they must win over the user's settings for other Gradio programs.
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=uploads, GRADIO_VIBE_MODE="")
        import gradio

        from lightning_app.web.page import STYLE, make_page

        app = FastAPI(title="vqa-enrich", docs_url=None, redoc_url=None)  # those two pages load others' scripts
        app.include_router(api_routes(model, Path(uploads)))
        gradio.mount_gradio_app(
            app,
            make_page(model),
            "/",
            max_file_size=MAX_UPLOAD_BYTES,
            ssr_mode=False,
            footer_links=[],
            enable_monitoring=False,
            mcp_server=False,
            pwa=False,
            **STYLE,
        )
        if not is_local:
            log.warning("Anyone who can reach %s can use the model: there is no password.", host)
        config = uvicorn.Config(Guard(app, is_local), log_level="warning", timeout_graceful_shutdown=2)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are deleted then too
        print(f"http://{f'[{address}]' if ':' in address else address}:{port}", flush=True)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port} ({error}). Set another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms
    return listener
