"""What is refused before a request's body is read."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vqa_enrich.limits import MAX_UPLOAD_BYTES

_ROOM_FOR_FIELDS = 1_000_000
# Gradio's page needs inline code. It may load nothing from, and send nothing to, another host.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


class Guard:
    def __init__(self, app: ASGIApp, is_local: bool) -> None:
        self._app, self._is_local = app, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        if scope["type"] == "http" and (refusal := self._refusal(Headers(scope=scope))):
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
        else:
            await self._app(scope, receive, send_with_policy)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        # A site that the user has open could otherwise call us through their browser.
        if self._is_local and not _is_loopback(host):
            return 403, "Open this server as 127.0.0.1 or localhost, or start it with --host."
        if headers.get("origin", host).rpartition("//")[2] != host:
            return 403, "Other sites' pages may not call this server."
        if "transfer-encoding" in headers:
            return 411, "Send the request with a Content-Length."
        if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES + _ROOM_FOR_FIELDS:
            return 413, f"An upload may have {MAX_UPLOAD_BYTES // 10**6} MB at most. Scale the photo down."
        return None


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
