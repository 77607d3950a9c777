"""A Dask client from a scheduler's address or a small YAML file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from hdscale.errors import InputError, check_choice, listing

_KEYS = {"local": {"workers", "threads", "memory"}, "scheduler": {"address", "scheduler_file", "timeout"}}


def read_config(cluster: str) -> dict[str, Any]:
    if not Path(cluster).is_file():
        if ":" not in cluster:
            raise InputError(
                f"--cluster must be a YAML file or an address such as tcp://host:8786, but {cluster} does not exist"
            )
        return {"kind": "scheduler", "address": cluster}
    try:
        config = yaml.safe_load(Path(cluster).read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{cluster} is not valid YAML: {error}") from None
    if not isinstance(config, dict):
        raise InputError(f"{cluster} must hold keys and values, beginning with kind")
    check_choice(f"kind in {cluster}", config.get("kind"), _KEYS)
    if unknown := set(config) - _KEYS[config["kind"]] - {"kind"}:
        raise InputError(
            f"{cluster} has the unknown key {listing(unknown)}; it may have {listing(sorted(_KEYS[config['kind']]))}"
        )
    if config["kind"] == "scheduler" and ("address" in config) == ("scheduler_file" in config):
        raise InputError(f"{cluster} must give either address or scheduler_file")
    return config


@contextmanager
def connected(cluster: str) -> Iterator[Any]:
    """The active client for the duration. A cluster that is started here listens on loopback only, and is closed."""
    config = read_config(cluster)
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        try:
            target = config.get("address")
            if config["kind"] == "local":
                local = LocalCluster(
                    n_workers=config.get("workers"),
                    threads_per_worker=config.get("threads", 1),
                    memory_limit=config.get("memory", "auto"),
                    host="127.0.0.1",
                    protocol="tcp",
                    dashboard_address="127.0.0.1:0",
                    worker_dashboard_address="127.0.0.1:0",
                )
                target = stack.enter_context(local)
            client = stack.enter_context(
                Client(target, scheduler_file=config.get("scheduler_file"), timeout=config.get("timeout", 30))
            )
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"the cluster {cluster} cannot be used: {error}") from None
        yield client
