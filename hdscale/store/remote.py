"""Asking a server about a file, and copying the file to scratch space for the readers."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from hdscale.errors import HdscaleError, InputError, redacted
from hdscale.execution.scratch import scratch_folder
from hdscale.store.locations import is_url, is_web, located, reaching, resolved

# A request fails when a web server has sent nothing for this many seconds, however long the whole download takes.
SILENCE = 300.0
# The seconds to wait before each further attempt.
PAUSES = (0.5, 1.0, 2.0, 4.0)
_ABSENT = (404, 410)
# With those from 500 up, these statuses say that the same request may succeed later.
_PASSING = (408, 425, 429)

Answer = TypeVar("Answer")


def web_details(url: str) -> dict[str, Any] | None:
    """What a web server says of a file, such as its size and ETag, or None if it has no such file."""
    with reaching(url):
        try:
            return _requested(url, lambda system: system.info(url))
        except FileNotFoundError:
            return None


def local_copy(given: Any) -> Path:
    """A path as it is; for the URL of a file, a copy under the same name that lasts as long as the process."""
    if not is_url(given):
        return located(given)
    return download(given if is_web(given) else resolved(given), scratch_folder())


def download(url: Any, folder: Path, size: int | None = None) -> Path:
    """Copy a file to its own path below `folder`. `size` is how many bytes the server said that it has."""
    name = unquote(urlsplit(url).path) if is_web(url) else url.path
    # A server's names must not lead out of the folder.
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    copy = folder.joinpath(*(parts or ["download"]))
    copy.parent.mkdir(parents=True, exist_ok=True)

    def fetch(system: Any) -> None:
        system.get_file(url if is_web(url) else url.path, str(copy))
        if size is not None and copy.stat().st_size < size:
            raise ConnectionError(f"the download ended after {copy.stat().st_size:,} of {size:,} bytes")

    with reaching(url):
        if is_web(url):
            _requested(url, fetch)
        else:
            # Storage libraries retry by themselves.
            fetch(url.fs)
    return copy


def _requested(url: str, request: Callable[[Any], Answer]) -> Answer:
    """The answer to `request(file system)`, which is made again after a failure that may pass."""
    import aiohttp
    import fsspec

    timeout = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=SILENCE)
    system = fsspec.filesystem("http", client_kwargs={"trust_env": True, "timeout": timeout}, encoded="%" in url)
    pauses = list(PAUSES)
    while True:
        try:
            return request(system)
        except (aiohttp.ClientError, FileNotFoundError, ConnectionError, TimeoutError) as error:
            # When fsspec asks for a file's details, it wraps any failure in a FileNotFoundError.
            cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
            reason = _passing_failure(url, cause or error)
        if not pauses:
            raise HdscaleError(redacted(f"{url} cannot be reached, after {len(PAUSES) + 1} attempts: {reason}"))
        time.sleep(pauses.pop(0))


def _passing_failure(url: str, error: BaseException) -> str:
    """The reason for a failure that may pass. Any other failure is raised."""
    import aiohttp

    if isinstance(error, aiohttp.ClientResponseError):
        reason = f"the server answered {error.status} {error.message}".strip()
        if error.status in _ABSENT:
            raise FileNotFoundError(url)
        if error.status < 500 and error.status not in _PASSING:
            raise InputError(redacted(f"{url} cannot be used: {reason}"))
        return reason
    if isinstance(error, FileNotFoundError | aiohttp.InvalidURL | aiohttp.ClientSSLError):
        raise error
    if isinstance(error, TimeoutError):
        return "the server stopped answering"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the download was cut short"
    return str(error) or type(error).__name__
