"""Object storage as it is really set up: odd names, keys limited to a prefix, and servers other than Amazon's."""

import http.client
import http.server
import re
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote, urlsplit

import dask
import numpy as np
import pytest
import s3fs
import services

import hdscale
from hdscale.store.files.locations import parse_location
from tests.fits import at_event, interrupt
from tests.references import holey

TABLE = np.arange(12.0).reshape(3, 4)
DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


@pytest.fixture(scope="module")
def server():
    with services.s3_server() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield urlsplit(environment["AWS_ENDPOINT_URL"]).netloc
    s3fs.S3FileSystem.clear_instance_cache()


class Proxy(http.server.BaseHTTPRequestHandler):
    """Allows only what lies under the server's `prefix`, and words a failed condition as MinIO does."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        keys = [unquote(url.path).removeprefix("/bucket").lstrip("/")]
        if keys == [""]:
            keys = parse_qs(url.query).get("prefix") or re.findall("<Key>(.*?)</Key>", body.decode()) or keys
        if all(key.startswith(self.server.prefix) for key in keys):
            connection = http.client.HTTPConnection(self.server.upstream)
            connection.request(self.command, self.path, body, dict(self.headers))
            with connection.getresponse() as reply:
                status, headers, content = reply.status, dict(reply.headers), reply.read()
            connection.close()
        else:
            self.server.refused.append(f"{self.command} {self.path}")
            status, headers, content = 403, {}, DENIED
        if self.command == "HEAD":
            content = b""
        else:
            content = re.sub(b"<Condition>.*</Condition>", b"", content) if status == 412 else content
            headers["Content-Length"] = len(content)
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


@contextmanager
def proxy(upstream, prefix):
    """Yields the list of the requests that were refused."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server, pytest.MonkeyPatch.context() as patch:
        server.upstream, server.prefix, server.refused = upstream, prefix, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            yield server.refused
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
            server.shutdown()


def versions(url):
    path = parse_location(url)
    return {name: found["ETag"] for name, found in path.fs.find(path.path, detail=True).items()}


@pytest.mark.parametrize("name", ["run[1]", "run*", "run?"])
def test_an_output_path_is_never_a_pattern(server, name):
    folder = f"s3://bucket/patterns-{ord(name[3])}"
    slot = f"checkpoint-{'0' * 32}.zip"
    for other in ("zarr.json", "X/c/0"):
        parse_location(f"{folder}/run1.zarr/{other}").write_bytes(b"another run's")
    for other in ("hdscale.lock", "hdscale-new/zarr.json", slot):
        parse_location(f"{folder}/run1.zarr.partial/{other}").write_bytes(b"another run's")
    before = versions(folder)
    out = f"{folder}/{name}.zarr"
    parse_location(f"{out}.partial/{slot}").write_bytes(b"an earlier checkpoint")
    for _ in range(2):
        hdscale.ingest(TABLE, out)
    np.testing.assert_array_equal(hdscale.open_matrix(out), TABLE)
    assert versions(folder) == before | versions(out)


def test_a_fit_resumes_from_a_checkpoint_whose_path_looks_like_a_pattern(server, caplog):
    table, out = holey(60, 50), "s3://bucket/resumed/fit[1].zarr"
    with pytest.raises(KeyboardInterrupt), at_event(8, interrupt, ["sweeps"]):
        hdscale.complete(table, out=out)
    assert hdscale.complete(table, out=out).attrs["converged"]
    assert "resuming" in caplog.text
    assert not versions(f"{out}.partial")


def test_keys_limited_to_a_prefix_can_write(server):
    with proxy(server, "team/") as refused:
        hdscale.ingest(TABLE, "s3://bucket/team/m.zarr")
        fit = hdscale.partial_svd("s3://bucket/team/m.zarr", 1)
        hdscale.export(fit, "s3://bucket/team/vectors.csv")
        assert refused == []
        with pytest.raises(hdscale.InputError, match=r"s3://bucket/others/m\.zarr.* cannot be used"):
            hdscale.ingest(TABLE, "s3://bucket/others/m.zarr")
    assert fit["s"].item() == pytest.approx(np.linalg.norm(TABLE, 2))
    assert "component_1" in parse_location("s3://bucket/team/vectors.csv").read_text()


def test_a_misspelt_bucket_is_named_and_not_made(server):
    with pytest.raises(hdscale.InputError, match=r"s3://buckit/m\.zarr.* lies in a bucket that does not exist"):
        hdscale.ingest(TABLE, "s3://buckit/m.zarr")
    assert parse_location("s3://bucket").fs.ls("") == ["bucket"]


def test_a_stale_lease_is_taken_over_however_the_server_words_its_refusal(server):
    parse_location("s3://bucket/stale/m.zarr.partial/hdscale.lock").write_bytes(b"a run that was killed")
    with proxy(server, ""), dask.config.set({"hdscale.lease": 0.12}):
        hdscale.ingest(TABLE, "s3://bucket/stale/m.zarr")
    np.testing.assert_array_equal(hdscale.open_matrix("s3://bucket/stale/m.zarr"), TABLE)
