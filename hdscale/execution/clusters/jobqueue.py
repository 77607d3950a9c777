"""Workers as jobs of a batch system, through dask-jobqueue. The scheduler runs in this process."""

import asyncio
import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import PositiveInt

from hdscale.errors import import_optional
from hdscale.execution.clusters.config import LOOPBACK, Config, Memory, make_security, make_tls_keys

if TYPE_CHECKING:
    from distributed import Client, Security, SpecCluster

# Numba's cache has no lock, and nodes with different processors would mix up their machine code in a shared one.
_PER_HOST_CACHE = 'export NUMBA_CACHE_DIR="${NUMBA_CACHE_DIR:-$HOME/.cache/hdscale/$(hostname)}"'


class _BatchSystem(Config):
    """A cluster of `workers` batch jobs, each of which is one process with `threads` threads."""

    # The name of the class in dask-jobqueue.
    cluster_class: ClassVar[str]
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

    def start_scheduler(self, stack: ExitStack) -> SpecCluster:
        """Start the scheduler and return the cluster, with no job submitted yet."""
        library = import_optional("dask_jobqueue", "jobqueue", "a cluster of batch jobs")
        loopback_arguments = ["--host", shlex.quote(self.host)] if self.host in ("127.0.0.1", "localhost") else []
        cluster = getattr(library, self.cluster_class)(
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
            job_script_prologue=[*self.prologue, _PER_HOST_CACHE],
            job_extra_directives=self.directives,
            worker_extra_args=["--no-dashboard", "--dashboard-address", LOOPBACK, *loopback_arguments],
            scheduler_options={"dashboard_address": LOOPBACK} | ({"host": self.host} if self.host else {}),
            security=self._share_tls_keys(stack) if self.tls else None,
        )
        return stack.enter_context(cluster)

    def _share_tls_keys(self, stack: ExitStack) -> Security:
        """Write this run's TLS keys to a shared folder that only their owner can open, for the workers to read."""
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".hdscale-keys-", dir=self.shared)))
        keys = make_tls_keys()
        for name, text in keys.items():
            (folder / name).write_text(text)
        return make_security(*(str(folder.absolute() / name) for name in keys))

    def connect(self, stack: ExitStack) -> Client:
        from distributed import Client

        cluster = self.start_scheduler(stack)
        # `scale` reports a refused job at once, and only `adapt` replaces one that was killed.
        cluster.scale(self.workers)
        cluster.sync(asyncio.wait_for, cluster, None)
        cluster.adapt(minimum=self.workers, maximum=self.workers)
        return stack.enter_context(Client(cluster))


class Slurm(_BatchSystem):
    """Workers as Slurm jobs."""

    cluster_class = "SLURMCluster"


class Pbs(_BatchSystem):
    """Workers as PBS jobs."""

    cluster_class = "PBSCluster"
