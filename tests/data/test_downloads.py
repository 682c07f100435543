"""Datasets by name, from a server on the loopback interface."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

IMAGES = "train-images-idx3-ubyte.gz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.has_ranges else 0
        server.requests.append((self.path, start))
        content = server.files.get(self.path.removeprefix("/mnist/"))
        if content is None:
            self.send_error(404)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        end = server.breaks_at.pop() if server.breaks_at else None
        self.wfile.write(content[start:end])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(programs):
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files, http.requests, http.breaks_at, http.has_ranges = {}, [], [], True
        programs.env["FERRY_DATA_MIRROR"] = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


@pytest.fixture
def mnist(server, real_data):
    server.files = {file.name: file.read_bytes() for file in real_data("mnist").glob("*.gz")}
    return real_data("mnist")


def test_a_dataset_is_downloaded_once_and_mended_when_damaged(programs, server, mnist):
    assert programs.fingerprint("MNIST") == programs.fingerprint(mnist)
    assert len(server.requests) == 4
    next(programs.cache.rglob(IMAGES)).write_bytes(b"damaged")
    assert (programs.stage("mnist") / IMAGES).read_bytes() == server.files[IMAGES]
    assert len(server.requests) == 5


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_broken_transfer_carries_on(programs, server, mnist, has_ranges):
    server.breaks_at, server.has_ranges = [1_000_000], has_ranges
    assert programs.fingerprint("mnist") == programs.fingerprint(mnist)
    assert server.requests[1] == ("/mnist/" + IMAGES, 1_000_000 if has_ranges else 0)


@pytest.mark.parametrize(
    ("content", "problem"),
    [(None, "404"), (b"<html>Sign in</html>", "checksum 440fcabf"), (13 << 20, "larger than 12")],
)
def test_a_wrong_answer_is_not_kept(programs, server, content, problem):
    server.files[IMAGES] = bytes(content) if isinstance(content, int) else content
    error = programs.run("read_source", "mnist", code=1)[1]
    assert problem in error
    assert "FERRY_DATA_MIRROR" in error
    assert not list(programs.cache.rglob("train-*"))


@pytest.mark.parametrize(
    ("name", "first_file"),
    [
        ("Fashion_MNIST", "/fashion-mnist/" + IMAGES),
        ("CIFAR-10", "/cifar10/cifar-10-binary.tar.gz"),
        ("cifar100", "/cifar100/cifar-100-binary.tar.gz"),
    ],
)
def test_the_other_names_are_known(programs, server, name, first_file):
    programs.run("read_source", name, code=1)
    assert server.requests == [(first_file, 0)]
