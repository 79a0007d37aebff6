"""`serve` in a process of its own, and a reverse proxy in front of it."""

import http.client
import threading
from contextlib import contextmanager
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


@contextmanager
def reverse_proxy(port, folder, keeps_host):
    """Passes what is under the folder on to that port. Gives its own port."""

    class Handler(BaseHTTPRequestHandler):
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

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy.server_port
        proxy.shutdown()
