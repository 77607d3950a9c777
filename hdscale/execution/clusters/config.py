"""The base class of cluster configurations, and the TLS keys with which several kinds of cluster are secured."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

from dask.utils import parse_bytes
from pydantic import AfterValidator, PositiveFloat

from hdscale.execution.documents import StrictModel

if TYPE_CHECKING:
    from distributed import Client, Security

# Dask's dashboard has no login and cannot be switched off, so it is kept from other hosts.
LOOPBACK = "127.0.0.1:0"


def _check_size(text: str) -> str:
    try:
        if parse_bytes(text) >= 2**20:
            return text
    except ValueError:
        pass
    raise ValueError("write a size such as 4GiB")


Memory = Annotated[str, AfterValidator(_check_size)]


def make_tls_keys() -> dict[str, str]:
    """Make a self-signed certificate and its key for all the processes of one run. Return their text by file name."""
    from distributed import Security

    temporary = Security.temporary()
    return {"cert.pem": temporary.tls_worker_cert, "key.pem": temporary.tls_worker_key}


def make_security(cert: str, key: str) -> Security:
    """Return TLS settings that admit only holders of this certificate and key, given as paths or as text."""
    from distributed import Security

    roles = ("client", "scheduler", "worker")
    settings = {f"tls_{role}_{name}": value for role in roles for name, value in (("cert", cert), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=cert, **settings)


class Config(StrictModel):
    """The keys of a cluster's YAML file. `cluster_configs/` has an example of each kind, which explains them."""

    worker_timeout: PositiveFloat | None = None

    @property
    def expected_workers(self) -> int:
        """The number of workers to wait for before a job starts."""
        return 1

    def connect(self, stack: ExitStack) -> Client:
        """Start the cluster if need be, and return a client. Whatever must be closed afterwards goes on `stack`."""
        raise NotImplementedError
