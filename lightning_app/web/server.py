"""Starts the server, on a socket and in a temporary folder of its own."""

import ipaddress
import logging
import os
import re
import secrets
import signal
import socket
import tempfile
from asyncio import CancelledError
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI

from lightning_app.web.api import api_routes
from lightning_app.web.guard import Guard
from lightning_app.web.page import page_routes
from vqa_enrich.errors import UserError
from vqa_enrich.inference.model import TrainedModel

log = logging.getLogger(__name__)


def run_server(
    path: Path, load: Callable[[], TrainedModel], host: str, port: int, proxy: str | None, needs_token: bool
) -> None:
    """`load` opens the model at `path`, once the address has proved to be free."""
    proxy_host = _host_of(proxy) if proxy else None
    with _listen(host, port) as listener, tempfile.TemporaryDirectory(prefix="vqa-enrich-") as uploads:
        address, port = listener.getsockname()[:2]
        is_local = ipaddress.ip_address(address).is_loopback
        model = load()
        if model.answers_questions and not model.answers_alone:
            raise UserError(f"{path} was trained on captions from a file, and has no captioner. Serve another model.")
        model.load_all_parts()

        app = FastAPI(title="vqa-enrich", docs_url=None, redoc_url=None)  # those two pages load others' scripts
        app.include_router(api_routes(model, Path(uploads)))
        app.include_router(page_routes(model, Path(uploads)))
        is_open, token = bool(proxy) or not is_local, None
        if needs_token:
            token = os.environ.get("VQA_ENRICH_TOKEN") or (secrets.token_urlsafe(16) if is_open else None)
        elif is_open:
            log.warning("Anyone who can reach %s can use the model: there is no token.", proxy or host)

        config = uvicorn.Config(
            Guard(app, is_local, proxy_host, token), log_level="warning", timeout_graceful_shutdown=2
        )
        logging.getLogger("uvicorn.error").addFilter(_is_not_of_stopping)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are deleted then too
        own = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        if proxy:
            log.info("The proxy should pass requests on to %s", own)
        # Browsers send what follows a # to no server, so no log gets the token.
        print(f"{proxy.rstrip('/')}/" if proxy else own, f"#token={quote(token)}" if token else "", sep="", flush=True)
        uvicorn.Server(config).run([listener])


def _is_not_of_stopping(record: logging.LogRecord) -> bool:
    """A request that a stop cuts short is no fault."""
    return not (record.exc_info and isinstance(record.exc_info[1], CancelledError))


def _host_of(proxy: str) -> str:
    """As a browser writes it in a request's origin."""
    if not (
        found := re.fullmatch(r"(?:http://([^/@?#]+?)(?::80)?|https://([^/@?#]+?)(?::443)?)(?:/[^?#]*)?", proxy.lower())
    ):
        raise UserError(f"--proxy is {proxy}. Give the address that visitors open, such as https://example.org/vqa.")
    return found[1] or found[2]


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port} ({error}). Set another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms
    return listener
