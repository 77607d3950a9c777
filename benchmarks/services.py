"""A Dask scheduler with workers, and an S3 server, as processes of their own on loopback. The tests use them too."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def await_port(port, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port), 1).close()
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@contextmanager
def process(*arguments, **options):
    """`python -m ...`, killed at the end with all that it started."""
    started = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], start_new_session=True, **QUIET | options)
    try:
        yield started
    finally:
        with suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


@contextmanager
def scheduler():
    port = free_port()
    with process("dask", "scheduler", "--host", "127.0.0.1", "--port", port, "--dashboard-address", "127.0.0.1:0"):
        await_port(port)
        yield f"tcp://127.0.0.1:{port}"


@contextmanager
def workers(address, count):
    """Yields a function that lists the worker processes. A nanny replaces each one that dies."""
    shape = ("--nworkers", count, "--nthreads", 1, "--memory-limit", "2GiB")
    with process(
        "dask", "worker", address, *shape, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
    ) as nanny:

        def running():
            found = []
            for child in psutil.Process(nanny.pid).children():
                with suppress(psutil.Error):
                    found += [child] * ("spawn_main" in " ".join(child.cmdline()))
            return found

        yield running


@contextmanager
def s3_server():
    """Yields the environment with which to reach its one bucket, `bucket`."""
    import boto3

    port = free_port()
    keys = {"aws_access_key_id": "TESTKEYID4711", "aws_secret_access_key": "test/secret+4711"}
    with process("moto.server", "-H", "127.0.0.1", "-p", port):
        await_port(port)
        url = f"http://127.0.0.1:{port}"
        boto3.client("s3", "us-east-1", endpoint_url=url, **keys).create_bucket(Bucket="bucket")
        yield {name.upper(): value for name, value in keys.items()} | {
            "AWS_ENDPOINT_URL": url,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
