"""`serve`, through HTTP."""

import http.client
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import vqa_enrich
from tests.servers import Server

QUESTION = "What color is the circle?"


def test_eight_clients_at_once_each_get_their_own_answer(server, vqa, photos):
    assert server.address.startswith("http://127.0.0.1:")
    asked = [(photo, f"Is there a {color} square?") for photo in photos[:4] for color in ("red", "blue")]
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(lambda pair: server.post("ask", *pair).json(), asked))
    model = vqa_enrich.load(vqa)
    for (photo, question), (reply,) in zip(asked, replies, strict=True):
        answer = model.ask(photo, question)
        assert (reply["image"], reply["question"], reply["confidence"]) == (photo.name, question, answer.confidence)
    assert server.post("caption", photos[0]).json()["caption"] == model.caption(photos[0])
    assert len(server.post("ask", photos[0], QUESTION, "Why?").json()) == 2
    assert "find[circle]" in server.post("explain", photos[0], QUESTION).text


def test_bad_requests_are_refused_with_their_cause(server, photos, tmp_path):
    (damaged := tmp_path / "mine.jpg").write_bytes(b"no photo")
    for reply, status, cause in [
        (server.post("ask", damaged, QUESTION), 400, "Cannot read the image mine.jpg ("),
        (server.post("ask", photos[0], ""), 400, "has no words"),
        (server.post("ask", photos[0], "Why " * 501), 400, "2,000"),
        (server.post("ask", photos[0], *["Why?"] * 101), 400, "100 questions"),
        (server.post("caption", photos[0], headers={"Host": "elsewhere.test"}), 403, "localhost"),
        (server.post("caption", photos[0], headers={"Origin": "http://elsewhere.test"}), 403, "Other sites"),
    ]:
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text

    connection = http.client.HTTPConnection(server.address.removeprefix("http://"), timeout=60)
    connection.request("POST", "/api/ask", headers={"Content-Length": "102000000"})  # and none of it is sent
    reply = connection.getresponse()
    assert (reply.status, b"100 MB" in reply.read()) == (413, True)


@pytest.mark.parametrize("route", ["/api/ask", "/page/photo"])
@pytest.mark.parametrize("drips", [False, True])
def test_an_upload_that_stalls_or_drips_is_closed(server, photos, route, drips):
    host = server.address.removeprefix("http://")
    head = f"POST {route} HTTP/1.1\r\nHost: {host}\r\nContent-Length: 90000\r\n"
    head += "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    part = '--b\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
    with socket.create_connection(("127.0.0.1", int(host.partition(":")[2])), timeout=60) as client:
        client.sendall((head + part).encode())
        deadline = time.monotonic() + 60
        while drips and not select.select([client], [], [], 0.3)[0]:
            assert time.monotonic() < deadline
            client.sendall(b"x")
        reply = client.makefile("rb").read()  # to the connection's end
    assert reply.startswith(b"HTTP/1.1 408") and b"stalled" in reply
    assert server.post("caption", photos[0]).ok


def test_a_port_in_use_is_named(cli, server, vqa):
    assert "Set another --port" in cli("serve", vqa, "--port", server.address.rpartition(":")[2]).error()


def test_a_server_that_is_open_to_others_needs_its_token(start, captioner, photos):
    def serve(*options, **env):
        return Server.of(start("serve", captioner, "--port=0", *options, env=env))

    def status(server, token=None):
        return server.post(
            "caption", photos[0], headers={"Authorization": f"Bearer {token}"} if token else {}
        ).status_code

    server = serve("--host=0.0.0.0")
    server, token = (
        server._replace(address=server.address.replace("0.0.0.0", "127.0.0.1")),
        server.address.split("=")[1],
    )
    assert len(token) > 20 and [status(server, given) for given in (None, token[:-1], "é", token)] == [
        401,
        401,
        401,
        200,
    ]
    own = serve(VQA_ENRICH_TOKEN="my-own")
    assert (status(own), status(own, "my-own")) == (401, 200)
    bare = serve("--host=0.0.0.0", "--no-token")
    assert status(bare._replace(address=bare.address.replace("0.0.0.0", "127.0.0.1"))) == 200
    assert "there is no token" in bare.process.logged()


def test_a_proxy_that_is_no_address_is_refused(cli, vqa):
    assert "such as https://" in cli("serve", vqa, "--proxy=example.org").error()


def test_a_stop_in_mid_request_is_quiet_and_leaves_no_upload(start, captioner, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    server = Server.of(start("serve", captioner, "--port=0", env={"TMPDIR": str(temporary)}))
    host = server.address.removeprefix("http://")
    head = f"POST /api/caption HTTP/1.1\r\nHost: {host}\r\nContent-Length: 90000\r\nExpect: 100-continue\r\n"
    with socket.create_connection(("127.0.0.1", int(host.partition(":")[2])), timeout=60) as client:
        client.sendall(f"{head}Content-Type: multipart/form-data; boundary=b\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100") and list(temporary.glob("vqa-enrich-*"))
        server.process.send(signal.SIGTERM)
        assert "Traceback" not in server.process.outcome().err and not list(temporary.glob("vqa-enrich-*"))
