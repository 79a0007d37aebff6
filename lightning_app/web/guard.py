"""What is refused before a request's body is read, or while it is."""

import asyncio
import ipaddress
from secrets import compare_digest
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vqa_enrich.limits import MAX_UPLOAD_BYTES

_ROOM_FOR_FIELDS = 1_000_000
_STALL_SECONDS = 20
_LEAST_BYTES_A_SECOND = 1000  # or a byte now and then would hold an upload open for ever
_POLICY = "default-src 'self'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Guard:
    def __init__(self, app: ASGIApp, is_local: bool, proxy: str | None, token: str | None) -> None:
        """`proxy` is the host, with any port, under which visitors reach a reverse proxy."""
        self._app, self._is_local, self._proxy, self._token = app, is_local, proxy, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        if not (refusal := self._refusal(Headers(scope=scope), scope["method"])):
            try:
                async with asyncio.timeout(None) as deadline:
                    await self._app(scope, _while_it_flows(receive, deadline), send_with_policy)
                return
            except TimeoutError:
                if not deadline.expired():
                    raise
                refusal = 408, f"The upload stalled for {_STALL_SECONDS} seconds. Send it again."
        headers = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}.get(refusal[0])
        await JSONResponse({"detail": refusal[1]}, refusal[0], headers)(scope, receive, send)

    def _refusal(self, headers: Headers, method: str) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        # A site that the user has open could otherwise call us through their browser.
        if self._is_local and not (_is_loopback(host) or (self._proxy and _name_of(host) == _name_of(self._proxy))):
            return 403, "Open this server as 127.0.0.1 or localhost, or start it with --host or --proxy."
        if headers.get("origin", host).rpartition("//")[2] not in (host, self._proxy):
            return 403, "Other sites' pages may not call this server. Name a reverse proxy of your own with --proxy."
        given = unquote(headers.get("authorization", "").partition(" ")[2])
        if self._token and method != "GET" and not compare_digest(given.encode(), self._token.encode()):
            return 401, (
                "This server needs its token. Open the whole address that it printed when it last started, "
                "or send the header `Authorization: Bearer TOKEN`."
            )
        if "transfer-encoding" in headers:
            return 411, "Send the request with a Content-Length."
        if int(headers.get("content-length", 0)) > MAX_UPLOAD_BYTES + _ROOM_FOR_FIELDS:
            return 413, f"An upload may have {MAX_UPLOAD_BYTES // 10**6} MB at most. Scale the photo down."
        return None


def _while_it_flows(receive: Receive, deadline: asyncio.Timeout) -> Receive:
    """Sets the deadline while the body is awaited, and only then: an answer may take longer."""
    clock, seconds_left, has_more = asyncio.get_running_loop().time, float(_STALL_SECONDS), True

    async def receive_in_time() -> Message:
        nonlocal seconds_left, has_more
        if not has_more:  # this is the wait for the client to leave
            return await receive()
        deadline.reschedule(end := clock() + seconds_left)
        message = await receive()
        deadline.reschedule(None)
        seconds_left = min(_STALL_SECONDS, end - clock() + len(message.get("body", b"")) / _LEAST_BYTES_A_SECOND)
        has_more = message.get("more_body", False)
        return message

    return receive_in_time


def _name_of(host: str) -> str:
    """Without its port."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return _name_of(host) == "localhost" or ipaddress.ip_address(_name_of(host)).is_loopback
    except ValueError:
        return False
