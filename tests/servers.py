"""`serve` in a process of its own, a reverse proxy in front of it, and stand-ins for other hosts."""

import http.client
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import requests

from tests.processes import Process


class Server(NamedTuple):
    address: str
    process: Process

    @classmethod
    def of(cls, process):
        process.wait_until(lambda: process.printed().endswith("\n"))
        return cls(process.printed().strip(), process)

    def post(self, route, photo: Path, *questions, **options):
        files, address = {"image": (photo.name, photo.read_bytes())}, self.address.partition("#")[0]
        return requests.post(f"{address}/api/{route}", {"question": questions}, files=files, **options)


class QuietHandler(BaseHTTPRequestHandler):
    """Prints nothing, since tests read the standard error that it shares with the command."""

    def handle(self):
        with suppress(ConnectionError):  # a client may hang up once it has seen the status
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def on_loopback(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def reverse_proxy(port, folder, keeps_host):
    """Passes what is under the folder on to that port. Gives its own port."""

    class Handler(QuietHandler):
        def do_GET(self):
            if not self.path.startswith(f"{folder}/"):
                return self.send_error(404)
            headers = {name: value for name, value in self.headers.items() if keeps_host or name != "Host"}
            body, behind = (
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
                http.client.HTTPConnection("127.0.0.1", port),
            )
            behind.request(self.command, self.path.removeprefix(folder), body, headers)
            self.send_response((reply := behind.getresponse()).status)
            for header in reply.getheaders():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(reply.read())

        do_POST = do_GET

    with on_loopback(Handler) as proxy:
        yield proxy.server_port
