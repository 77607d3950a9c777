"""Connects to a Dask cluster, given a scheduler's address or a YAML file. A cluster started here is closed here."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import dask

from hdscale.errors import HdscaleError, InputError, quote_some, redact_urls
from hdscale.execution.clusters.config import Config
from hdscale.execution.clusters.direct import Local, Scheduler
from hdscale.execution.clusters.jobqueue import Pbs, Slurm
from hdscale.execution.clusters.kubernetes import Kubernetes
from hdscale.execution.documents import read_document

if TYPE_CHECKING:
    from distributed import Client

KINDS: dict[str, type[Config]] = {
    "local": Local,
    "scheduler": Scheduler,
    "slurm": Slurm,
    "pbs": Pbs,
    "kubernetes": Kubernetes,
}
# Seconds that a job waits for the rest of its workers once it has the first.
_WAIT_FOR_OTHER_WORKERS = 20


def read_config(cluster: str | os.PathLike[str]) -> Config:
    """Read and check a cluster's YAML file, or make the configuration for a scheduler's address."""
    if not Path(cluster).is_file():
        if ":" not in str(cluster):
            raise InputError(
                f"--cluster must be a YAML file or an address such as tcp://host:8786, but {cluster} does not exist"
            )
        return Scheduler(address=str(cluster))
    document = read_document(cluster)
    values = dict(document.content)
    kind = values.pop("kind", None)
    if str(kind) not in KINDS:
        document.fail(("kind",), f"kind must be one of {quote_some(KINDS)}, not {kind!r}")
    return document.validate(KINDS[kind], (), values)


@contextmanager
def connect_to_cluster(cluster: str | os.PathLike[str]) -> Iterator[Client]:
    """Start or connect to a cluster, and wait for its workers. Inside the block, its client is Dask's active one."""
    config = read_config(cluster)
    from hdscale.execution.workers import wait_for_workers

    with ExitStack() as stack:
        if config.worker_timeout:
            stack.enter_context(dask.config.set({"hdscale.worker-timeout": config.worker_timeout}))
        try:
            client = config.connect(stack)
        except HdscaleError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(redact_urls(f"the cluster {cluster} cannot be used: {error}")) from None
        except (OSError, RuntimeError) as error:
            raise HdscaleError(redact_urls(f"the cluster {cluster} cannot be reached: {error}")) from None
        wait_for_workers(client, config.expected_workers, _WAIT_FOR_OTHER_WORKERS)
        yield client
