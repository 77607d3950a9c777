"""The clusters that need no batch system: processes on this machine, and a scheduler that is already running."""

import os
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Literal, Self

import dask
from pydantic import FilePath, PositiveFloat, PositiveInt, model_validator

from hdscale.execution.clusters.config import LOOPBACK, Config, Memory
from hdscale.execution.documents import StrictModel
from hdscale.execution.runtime import allotted_cpus

if TYPE_CHECKING:
    from distributed import Client

# By default Dask makes the allocator return every freed array to the system, so each pass would fault the pages in
# again. Its profiler also takes time from the tasks.
_FASTER_SETTINGS = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
}


class Local(Config):
    """Worker processes on this machine, each with `threads` threads, that listen only on the loopback interface."""

    workers: PositiveInt | None = None
    threads: PositiveInt = 1
    memory: Literal["auto"] | Memory = "auto"

    @property
    def expected_workers(self) -> int:
        return self.workers or max(1, allotted_cpus() // self.threads)

    def connect(self, stack: ExitStack) -> Client:
        from distributed import Client, LocalCluster
        from distributed.system import MEMORY_LIMIT

        stack.enter_context(dask.config.set(_FASTER_SETTINGS))
        # Dask passes these to the workers by setting them in this process, and does not restore them.
        for name in (*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"):
            stack.callback(_restore_variable, name, os.environ.get(name))
        cluster = LocalCluster(
            n_workers=self.expected_workers,
            threads_per_worker=self.threads,
            memory_limit=MEMORY_LIMIT // self.expected_workers if self.memory == "auto" else self.memory,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address=LOOPBACK,
            worker_dashboard_address=LOOPBACK,
        )
        return stack.enter_context(Client(stack.enter_context(cluster), direct_to_workers=True))


def _restore_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class Certificates(StrictModel):
    """The files with which a client connects to a scheduler over TLS."""

    ca: FilePath
    cert: FilePath
    key: FilePath


class Scheduler(Config):
    """A running scheduler, found by its address or by the file that it wrote. It is left running."""

    address: str | None = None
    scheduler_file: str | None = None
    timeout: PositiveFloat = 30
    tls: Certificates | None = None

    @model_validator(mode="after")
    def _check_one_location(self) -> Self:
        if (self.address is None) == (self.scheduler_file is None):
            raise ValueError("give either address or scheduler_file")
        return self

    def connect(self, stack: ExitStack) -> Client:
        from distributed import Client, Security

        security = None
        if self.tls:
            security = Security(
                tls_ca_file=str(self.tls.ca),
                tls_client_cert=str(self.tls.cert),
                tls_client_key=str(self.tls.key),
                require_encryption=True,
            )
        if self.scheduler_file:
            _wait_for_file(self.scheduler_file, self.timeout)
        client = Client(self.address, scheduler_file=self.scheduler_file, timeout=self.timeout, security=security)
        return stack.enter_context(client)


def _wait_for_file(path: str, timeout: float) -> None:
    """Wait for the scheduler's file with a time-out, which Dask's client does not have."""
    deadline = time.monotonic() + timeout
    while not os.path.exists(path):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{path} did not appear within {timeout:g} seconds")
        time.sleep(0.1)
