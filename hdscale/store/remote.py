"""Files at a URL, copied to scratch space for the readers."""

import posixpath
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from hdscale.runtime.progress import report
from hdscale.runtime.scratch import scratch_folder
from hdscale.store.locations import is_url, is_web, located, reaching, resolved


def remote_files(url: Any) -> tuple[Any, dict[str, dict[str, Any]]]:
    """The file system, and what it says of each file that a URL, a folder or a pattern covers."""
    if is_web(url):
        import fsspec

        system = fsspec.filesystem("http", client_kwargs={"trust_env": True}, encoded="%" in url)
        return system, {url: system.info(url)}
    path = resolved(url)
    found = path.fs.find(path.path, detail=True) or path.fs.glob(path.path, detail=True)
    return path.fs, {name: info for name, info in sorted(found.items()) if info["type"] == "file"}


def local_copy(given: Any) -> Path:
    """A path as it is; for a URL, a copy under the same name, or a folder of several, that lasts with the process."""
    return _downloaded(given) if is_url(given) else located(given)


def _downloaded(url: Any) -> Path:
    folder = scratch_folder()
    with reaching(url):
        system, found = remote_files(url)
        if not found:
            raise FileNotFoundError
        paths = [unquote(urlsplit(name).path) if "://" in name else name for name in found]
        top = posixpath.dirname(paths[0]) if len(paths) == 1 else posixpath.commonpath(paths)
        for done, (name, path) in enumerate(zip(found, paths, strict=True), 1):
            # A server's names must not lead out of the folder.
            parts = [part for part in path[len(top) :].split("/") if part not in ("", ".", "..")]
            copy = folder.joinpath(*(parts or ["download"]))
            copy.parent.mkdir(parents=True, exist_ok=True)
            system.get_file(name, str(copy))
            report("files downloaded", done, len(found))
    return copy if len(found) == 1 else folder
