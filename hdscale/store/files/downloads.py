"""Asking a server about a file, and downloading the file to scratch space, since the readers need local files."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from hdscale.errors import HdscaleError, InputError, redact_urls
from hdscale.execution.scratch import make_scratch_folder
from hdscale.store.files.locations import Place, is_web, parse_location, resolve_location, translate_storage_errors

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# A request fails when a web server has sent nothing for this many seconds, however long the whole download takes.
SILENCE_SECONDS = 300.0
# The seconds to wait before each further attempt.
RETRY_PAUSES = (0.5, 1.0, 2.0, 4.0)
_ABSENT_STATUSES = (404, 410)
# With those from 500 up, these statuses say that the same request may succeed later.
_TEMPORARY_STATUSES = (408, 425, 429)


def fetch_web_details(url: str) -> dict[str, Any] | None:
    """Ask a web server for a file's details, such as its size and ETag. They are None if it has no such file."""
    with translate_storage_errors(url):
        try:
            return _request_with_retries(url, lambda file_system: file_system.info(url))
        except FileNotFoundError:
            return None


def fetch_local_copy(location: Any) -> Path:
    """Return a local path as it is. Download a URL to a file of the same name, which lasts as long as the process."""
    if is_web(location):
        return download(str(location), make_scratch_folder())
    path = parse_location(location)
    return path if isinstance(path, Path) else download(resolve_location(path), make_scratch_folder())


def download(url: Place | str, folder: Path, size: int | None = None) -> Path:
    """Copy a file to its own path below `folder`. `size` is how many bytes the server said that it has.

    `url` is the text of an http URL, or a file in object storage.
    """
    assert not isinstance(url, Path)
    name = unquote(urlsplit(url).path) if isinstance(url, str) else url.path
    # A server's names must not lead out of the folder.
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    copy = folder.joinpath(*(parts or ["download"]))
    copy.parent.mkdir(parents=True, exist_ok=True)

    def fetch(file_system: AbstractFileSystem) -> None:
        file_system.get_file(url if isinstance(url, str) else url.path, str(copy))
        if size is not None and copy.stat().st_size < size:
            raise ConnectionError(f"the download ended after {copy.stat().st_size:,} of {size:,} bytes")

    with translate_storage_errors(url):
        if isinstance(url, str):
            _request_with_retries(url, fetch)
        else:
            # Storage libraries retry by themselves.
            fetch(url.fs)
    return copy


def _request_with_retries[Answer](url: str, request: Callable[[AbstractFileSystem], Answer]) -> Answer:
    """Call `request` with fsspec's file system for the web, and again after each failure that may be temporary."""
    import aiohttp
    import fsspec

    timeout = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=SILENCE_SECONDS)
    file_system = fsspec.filesystem("http", client_kwargs={"trust_env": True, "timeout": timeout}, encoded="%" in url)
    pauses = list(RETRY_PAUSES)
    while True:
        try:
            return request(file_system)
        except (aiohttp.ClientError, FileNotFoundError, ConnectionError, TimeoutError) as error:
            # When fsspec asks for a file's details, it wraps any failure in a FileNotFoundError.
            cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
            reason = _describe_temporary_failure(url, cause or error)
        if not pauses:
            raise HdscaleError(
                redact_urls(f"{url} cannot be reached, after {len(RETRY_PAUSES) + 1} attempts: {reason}")
            )
        time.sleep(pauses.pop(0))


def _describe_temporary_failure(url: str, error: BaseException) -> str:
    """Give the reason for a failure that may be temporary, and raise any other."""
    import aiohttp

    if isinstance(error, aiohttp.ClientResponseError):
        reason = f"the server answered {error.status} {error.message}".strip()
        if error.status in _ABSENT_STATUSES:
            raise FileNotFoundError(url)
        if error.status < 500 and error.status not in _TEMPORARY_STATUSES:
            raise InputError(redact_urls(f"{url} cannot be used: {reason}"))
        return reason
    if isinstance(error, FileNotFoundError | aiohttp.InvalidURL | aiohttp.ClientSSLError):
        raise error
    if isinstance(error, TimeoutError):
        return "the server stopped answering"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the download was cut short"
    return str(error) or type(error).__name__
