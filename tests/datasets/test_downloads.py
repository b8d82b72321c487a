"""The download path, against a server on this machine that injects each fault."""

import errno
import hashlib
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from opjoule import __version__
from opjoule.common import progress
from opjoule.common.errors import OpjouleError
from opjoule.datasets import downloads
from opjoule.datasets.settings import DataSettings
from opjoule.datasets.splits import load_split
from opjoule.study.data import acquire_data
from opjoule.study.layout import Study
from tests.datasets.releases import acquired, archive_of, files_of, hashes, prepared

pytestmark = pytest.mark.slow

PIECE_BYTES = 2**16


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        start, content = int(first), self.server.content
        self.server.starts.append("probe" if last else start)
        status, headers, body = 200, {}, content
        if "Range" in self.headers and fault != "no ranges":
            status, body = 206, content[start : int(last or len(content)) + 1]
            headers = {"Content-Range": f"bytes {start}-{start + len(body) - 1}/{len(content)}"}
        if self.headers["User-Agent"] != f"opjoule/{__version__}":
            fault = 403  # as Zenodo answers the default of requests
        match fault:
            case int():
                status, body = fault, b"refused"
            case "redirect":
                status, headers = 302, {"Location": "/moved"}
            case "page":
                status, body = 200, b"<!DOCTYPE html><title>Sign in</title>"
            case "quota":
                status, body = 200, b"Quota exceeded"
            case "flipped":
                body = body[:-100] + bytes([body[-100] ^ 1]) + body[-99:]
            case "longer" | "longer, unsized":
                body += b"more"
            case "labelled gzip":
                headers = {"Content-Encoding": "gzip"}
            case "silent":
                self.rfile.read()  # until the client hangs up
                return
        if "unsized" not in str(fault):
            headers["Content-Length"] = len(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:PIECE_BYTES] if "drop" in str(fault) else body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, root, content):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.content, self.faults, self.starts = root, content, [], []

    def handle_error(self, *_):
        """A client that refuses a reply hangs up in the middle of it."""

    def download(self, algorithm="sha256", port=None):
        return {
            "url": f"http://127.0.0.1:{port or self.server_port}/release.tar.gz?download=1",
            "bytes": len(self.content),
            algorithm: hashlib.new(algorithm, self.content).hexdigest(),
        }

    def acquire(self, *faults, task="cifar10", **address):
        self.faults, self.starts = list(faults), []
        manifest = acquired(self.root, task, "official", downloads=[self.download(**address)])
        assert list(hashes(self.root / "data" / task)) == ["release.tar.gz"]
        assert (self.root / "data" / task / "release.tar.gz").read_bytes() == self.content
        return manifest


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "RETRY_WAITS_S", (0, 0))
    content = archive_of(tmp_path / "served.tar.gz", files_of("cifar10")).read_bytes()
    with Server(tmp_path, content) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_a_download_is_verified_and_shows_progress(server, monkeypatch, caplog, algorithm):
    caplog.set_level("INFO")
    monkeypatch.setattr(progress, "_LINE_EVERY_S", 0)
    larger = files_of("cifar10") | {"readme.html": bytes(10**6)}
    server.content = archive_of(server.root / "served.tar.gz", larger).read_bytes()
    manifest = server.acquire(algorithm=algorithm)
    assert (manifest["source"], manifest["standin"]) == ("official", False)
    assert "release.tar.gz (MB): 1/1" in caplog.text


@pytest.mark.parametrize(
    ("faults", "pieces_held"),
    [
        (["redirect"], [0, 0]),
        ([503, 429], [0, 0, 0]),
        (["drop"] * 5, [0, 1, 2, 3, 4, 5]),  # more drops than retries, but each gets farther
        (["drop, unsized"], [0, 1]),
        (["drop", "redirect"], [0, 1, 1]),
        (["drop", "no ranges"], [0, 1]),
        (["labelled gzip"], [0]),
    ],
)
def test_passing_faults_are_overcome(server, faults, pieces_held):
    server.acquire(*faults)
    assert server.starts == [pieces * PIECE_BYTES for pieces in pieces_held]


@pytest.mark.parametrize(
    ("faults", "message", "pieces_kept"),
    [
        (["flipped"], "sha256 checksum .* was discarded. Run again", 0),
        (["page"], "error or login page .*DOCTYPE", 0),
        (["drop", "page"], "error or login page", 1),
        (["drop", "quota"], "Quota exceeded", 1),
        ([404], "answers 404 Not Found. Check the address", 0),
        (["drop", 503, 503, 503], "503 .* after 3 attempts. Run again later", 1),
        (["longer"], "it is another file", 0),
        (["longer, unsized"], "it is another file", 8),
        (["redirect"] * 31, "30 redirects", 0),
    ],
)
def test_a_lasting_fault_is_explained_and_loses_nothing(server, faults, message, pieces_kept):
    acquired(server.root, "cifar10", "standin", standin_examples=50)
    before = hashes(server.root / "data")
    with pytest.raises(OpjouleError, match=message):
        server.acquire(*faults)
    assert hashes(server.root / "data") == before
    server.acquire()
    assert server.starts == [pieces_kept * PIECE_BYTES]


def acquire_two_tasks(server, *faults, **changes):
    """Both from this server, whose archive is CIFAR-10's."""
    sources = {
        "cifar10": {"source": "official", "downloads": [server.download()]},
        "toycar": {"source": "official", "downloads": [server.download() | changes]},
    }
    current = SimpleNamespace(data=DataSettings.parse(sources, "params.yaml"))
    server.faults = list(faults)
    acquire_data(Study(server.root), SimpleNamespace(tasks=sources, current=current, seed=0))


@pytest.mark.parametrize(
    ("faults", "changes", "message"),
    [
        ([None, 403], {}, "answers 403 Forbidden"),
        ([None, "page"], {}, "error or login page"),
        ([None, 503, 503, 503], {}, "503 .* Run again later"),
        ([], {"bytes": 10**10}, "should have 10,000,000,000 bytes"),
        ([None, "no ranges"], {"bytes": 10**10}, "should have 10,000,000,000 bytes"),
        ([404, 403], {}, "404 .*\n.* 403"),
    ],
)
def test_a_bad_last_address_stops_the_first_download(server, faults, changes, message):
    with pytest.raises(OpjouleError, match=f"No download was started.*\n.*{message}"):
        acquire_two_tasks(server, *faults, **changes)
    assert set(server.starts) == {"probe"}


def test_sound_addresses_pass_their_probes_despite_a_passing_fault(server):
    with pytest.raises(OpjouleError, match="not a whole ToyCar release"):
        acquire_two_tasks(server, 503, "redirect", None, "no ranges")
    assert server.starts == [*["probe"] * 4, 0, 0]


def test_a_server_that_says_nothing(server, monkeypatch):
    monkeypatch.setattr(downloads, "TIMEOUT_S", 0.02)
    with pytest.raises(OpjouleError, match="does not answer, after 3 attempts"):
        server.acquire(*["silent"] * 3)


def test_a_server_that_is_down(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(OpjouleError, match=r"does not answer.* give its path"):
            server.acquire(port=closed.getsockname()[1])


def test_a_finished_archive_is_never_fetched_twice(server):
    def switch_source():
        settings = {"standin_examples": 50, "downloads": [server.download()]}
        acquired(server.root, "cifar10", "standin", **settings)

    def pull_and_switch_source():
        shutil.rmtree(server.root / ".work")
        switch_source()

    def cut_the_kept_download():
        (kept,) = server.root.glob(".work/*/downloads/*/release.tar.gz")
        shutil.copyfile(kept, server.root / "cut")
        os.truncate(server.root / "cut", PIECE_BYTES)
        (server.root / "cut").replace(kept)
        (server.root / ".work/cifar10/receipt.json").unlink()

    def lose(folder):
        return lambda: shutil.rmtree(server.root / folder)

    manifest = server.acquire()
    for event in (
        *(switch_source, lose("data"), cut_the_kept_download),
        *(lose(".work"), switch_source, pull_and_switch_source),
    ):
        event()
        assert server.acquire() == manifest and server.starts == []
    assert (server.root / "data/cifar10/release.tar.gz").stat().st_nlink == 2  # stored once


def test_a_partial_file_in_the_data_folder_does_not_pass(server):
    (server.root / "data/cifar10").mkdir(parents=True)
    preallocated = server.content[:PIECE_BYTES].ljust(len(server.content), b"\0")
    (server.root / "data/cifar10/release.tar.gz").write_bytes(preallocated)
    server.acquire()
    assert server.starts == [0]


def test_paths_that_lead_outside_are_refused_despite_the_checksum(server):
    files = files_of("cifar10") | {"../outside": b""}
    server.content = archive_of(server.root / "served.tar.gz", files).read_bytes()
    with pytest.raises(OpjouleError, match="leads outside"):
        server.acquire()
    assert not (server.root / "data").exists() and not list(server.root.rglob("outside"))


def test_too_little_room_is_found_before_the_first_request(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OpjouleError, match=r"needs 5\d\dkB.* has 1.00kB free"):
        server.acquire()
    assert server.starts == []


def test_a_disk_that_fills_keeps_what_arrived(server, monkeypatch):
    def fill_disk(self, note="", steps=1):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(progress.Progress, "advance", fill_disk)  # runs after each write
        with pytest.raises(OpjouleError, match=r"the disk is full\. Make room"):
            server.acquire()
    assert not (server.root / "data").exists()
    server.acquire()
    assert server.starts == [PIECE_BYTES]


def test_a_real_sample_arrives_through_faults_and_prepares(server, reference_data):
    server.content = (reference_data / "samples/coco2014_sample.tar.gz").read_bytes()
    server.acquire("redirect", "drop", 503, "drop", task="vww")
    assert len(load_split(prepared(server.root, "vww"), "test")) == 120
