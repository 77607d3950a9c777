"""Workers as jobs of a batch system, through dask-jobqueue. The scheduler runs in this process."""

import asyncio
import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from pydantic import PositiveInt

from hdscale.errors import optional
from hdscale.execution.clusters.config import LOOPBACK, Config, Memory, new_keys, security

# Numba's cache has no lock, and nodes with different processors would mix up their machine code in a shared one.
_OWN_CACHE = 'export NUMBA_CACHE_DIR="${NUMBA_CACHE_DIR:-$HOME/.cache/hdscale/$(hostname)}"'


class _Queue(Config):
    """`workers` jobs, each one process of `threads` threads."""

    library_name: ClassVar[str]
    workers: PositiveInt
    threads: PositiveInt = 1
    memory: Memory
    walltime: str = "04:00:00"
    queue: str | None = None
    account: str | None = None
    interface: str | None = None
    host: str | None = None
    scratch: str | None = None
    logs: str = "hdscale-logs"
    shared: str = "."
    prologue: list[str] = []  # noqa: RUF012
    directives: list[str] = []  # noqa: RUF012
    tls: bool = True

    @property
    def expected_workers(self) -> int:
        return self.workers

    def cluster(self, stack: ExitStack) -> Any:
        """The scheduler, with no job submitted yet."""
        library = optional("dask_jobqueue", "jobqueue", "a cluster of batch jobs")
        on_host = ["--host", shlex.quote(self.host)] if self.host in ("127.0.0.1", "localhost") else []
        cluster = getattr(library, self.library_name)(
            cores=self.threads,
            processes=1,
            memory=self.memory,
            walltime=self.walltime,
            queue=self.queue,
            account=self.account,
            interface=self.interface,
            local_directory=self.scratch,
            log_directory=self.logs,
            job_name="hdscale",
            job_script_prologue=[*self.prologue, _OWN_CACHE],
            job_extra_directives=self.directives,
            worker_extra_args=["--no-dashboard", "--dashboard-address", LOOPBACK, *on_host],
            scheduler_options={"dashboard_address": LOOPBACK} | ({"host": self.host} if self.host else {}),
            security=self._security(stack) if self.tls else None,
        )
        return stack.enter_context(cluster)

    def _security(self, stack: ExitStack) -> Any:
        """The workers read this run's keys from a folder that only their owner can open."""
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".hdscale-keys-", dir=self.shared)))
        for name, text in (keys := new_keys()).items():
            (folder / name).write_text(text)
        return security(*(str(folder.absolute() / name) for name in keys))

    def connect(self, stack: ExitStack) -> Any:
        from distributed import Client

        cluster = self.cluster(stack)
        # `scale` reports a refused job at once, and only `adapt` replaces one that was killed.
        cluster.scale(self.workers)
        cluster.sync(asyncio.wait_for, cluster, None)
        cluster.adapt(minimum=self.workers, maximum=self.workers)
        return stack.enter_context(Client(cluster))


class Slurm(_Queue):
    library_name = "SLURMCluster"


class Pbs(_Queue):
    library_name = "PBSCluster"
