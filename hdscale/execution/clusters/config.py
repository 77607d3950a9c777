"""What every kind of cluster has."""

from contextlib import ExitStack
from typing import Annotated, Any

from dask.utils import parse_bytes
from pydantic import AfterValidator, PositiveFloat

from hdscale.execution.documents import Strict

# Dask's dashboard has no login and cannot be switched off, so it is kept from other hosts.
LOOPBACK = "127.0.0.1:0"


def _size(text: str) -> str:
    try:
        if parse_bytes(text) >= 2**20:
            return text
    except ValueError:
        pass
    raise ValueError("write a size such as 4GiB")


Memory = Annotated[str, AfterValidator(_size)]


def new_keys() -> dict[str, str]:
    """The files of a self-signed certificate that all parties to one run share."""
    from distributed import Security

    made = Security.temporary()
    return {"cert.pem": made.tls_worker_cert, "key.pem": made.tls_worker_key}


def security(cert: str, key: str) -> Any:
    """From files, or from their text."""
    from distributed import Security

    roles = ("client", "scheduler", "worker")
    own = {f"tls_{role}_{name}": value for role in roles for name, value in (("cert", cert), ("key", key))}
    return Security(require_encryption=True, tls_ca_file=cert, **own)


class Config(Strict):
    worker_timeout: PositiveFloat | None = None

    @property
    def expected_workers(self) -> int:
        return 1

    def connect(self, stack: ExitStack) -> Any:
        """A client, with whatever must be closed after it on `stack`."""
        raise NotImplementedError
