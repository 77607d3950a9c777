"""Downloads from servers that are slow, busy or broken, and folder markers in object storage."""

import http.server
import threading
import time

import aiohttp
import pytest
import s3fs
import services

import hdscale
from hdscale.errors import exit_status
from hdscale.store.files import downloads
from hdscale.store.files.locations import parse_location
from tests.inputs import matrix_of, table_of

LINES = [b"a,b\n", *[b"1.5,2.5\n"] * 9]


class Handler(http.server.BaseHTTPRequestHandler):
    """Behaves as the attributes of its server say."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.begin(self.server.head_status or self.next_status(), length=True)

    def do_GET(self):
        if self.begin(self.next_status(), self.server.get_length):
            for line in LINES[: self.server.lines]:
                self.wfile.write(line)
                time.sleep(self.server.pause)
            self.server.released.wait(self.server.stall)

    def next_status(self):
        statuses = self.server.statuses
        return statuses.pop(0) if len(statuses) > 1 else statuses[0]

    def begin(self, status, length):
        self.send_response(status)
        if length:
            self.send_header("Content-Length", sum(map(len, LINES)) if status == 200 else 0)
        self.end_headers()
        return status == 200


@pytest.fixture
def serve(monkeypatch):
    """A function that sets how the server behaves, and gives the URL of its file."""
    monkeypatch.setattr(downloads, "RETRY_PAUSES", (0, 0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.released = threading.Event()

        def configured(statuses=(200,), **behaviour):
            usual = {"head_status": None, "get_length": True, "lines": None, "pause": 0, "stall": 0}
            vars(server).update(usual, statuses=list(statuses), **behaviour)
            return f"http://127.0.0.1:{server.server_port}/t.csv?token=opensesame"

        yield configured
        server.released.set()
        server.shutdown()


def failure(url):
    with pytest.raises(hdscale.HdscaleError) as caught:
        matrix_of(url)
    assert "/t.csv?***" in str(caught.value)
    return exit_status(caught.value), str(caught.value)


def test_a_download_goes_on_while_bytes_arrive(serve, monkeypatch):
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.5))
    monkeypatch.setattr(downloads, "SILENCE_SECONDS", 1.0)
    assert matrix_of(serve(pause=0.15)).shape == (9, 2)


def test_silence_ends_a_download(serve, monkeypatch):
    monkeypatch.setattr(downloads, "SILENCE_SECONDS", 0.1)
    status, message = failure(serve(lines=3, stall=2))
    assert (status, message.rpartition(": ")[2]) == (1, "the server stopped answering")


@pytest.mark.parametrize("statuses", [(503, 503, 429, 200), (200, 502, 200)], ids=["asking", "downloading"])
def test_a_passing_failure_is_retried(serve, statuses):
    assert matrix_of(serve(statuses)).shape == (9, 2)


@pytest.mark.parametrize(
    ("code", "status", "reason"),
    [(503, 1, "503 Service Unavailable"), (403, 2, "403 Forbidden"), (404, 2, "does not exist")],
)
def test_a_lasting_failure_gives_its_cause(serve, code, status, reason):
    found, message = failure(serve([code]))
    assert found == status
    assert message.endswith(reason)


@pytest.mark.parametrize(("get_length", "reason"), [(True, "was cut short"), (False, "ended after 36 of 76 bytes")])
def test_a_download_that_is_cut_short_is_an_error(serve, get_length, reason):
    status, message = failure(serve(lines=5, get_length=get_length))
    assert status == 1
    assert message.endswith(reason)


@pytest.mark.parametrize("head_status", [403, 405, 501])
def test_a_server_may_refuse_head(serve, head_status):
    assert matrix_of(serve(head_status=head_status)).shape == (9, 2)


def test_folder_markers_and_brackets_on_s3(monkeypatch):
    with services.s3_server() as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        # A file system that is kept from another test would go to that test's server.
        s3fs.S3FileSystem.clear_instance_cache()
        system = parse_location("s3://bucket/in").fs
        files = dict.fromkeys(["in[1]/", "in[1]/day=1/", "in[1]/empty/", "in[1]/day=1_$folder$", "in[1]/day=2"], b"")
        files |= {"in[1]/day=1/a.csv": b"a,b\n1.5,2\n", "in[1]/day=2/a.csv": b"a,b\n3.5,4\n", "in1/a.csv": b"c,d\n5,6"}
        for key, content in files.items():
            system.call_s3("put_object", Bucket="bucket", Key=key, Body=content)
        try:
            for ending in ("", "/", "/*", "/**", "/day=*/*.csv"):
                assert table_of(f"s3://bucket/in[1]{ending}")["a"].to_dict() == {"1": 1.5, "2": 3.5}
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
