"""The exceptions and warnings that hdscale raises on purpose, and the wording of their messages."""

import errno
import os
import re
import sys
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import islice
from typing import Any

# How a write fails for lack of room: on the disk, in the user's quota, or under the limit on a file's size.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_are_warnings_silenced = ContextVar("are_warnings_silenced", default=False)


class HdscaleError(Exception):
    """A failure whose message is all that the user needs."""


class InputError(HdscaleError, ValueError):
    """The data or the options cannot be used as given."""


class OutputExists(InputError):
    """Something is in the way of an output, and the user has not asked to replace it."""

    def __init__(self, problem: str, spelling: str = "--overwrite") -> None:
        super().__init__(f"{problem}, or replace it with {spelling}")
        self.problem = problem

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return OutputExists, (self.problem,)


class StoreError(InputError):
    """A store is absent, incomplete, damaged or from a later release."""


class Busy(HdscaleError):
    """Another run holds the lock on the output or the pipeline."""


class GateFailed(HdscaleError):
    """A pipeline's result did not converge or is not good enough to publish."""


class Restart(HdscaleError):
    """The job must begin again from its checkpoint. Public functions do so themselves."""


class HdscaleWarning(UserWarning):
    """The result is usable, but the user should know something about it."""


class ConvergenceWarning(HdscaleWarning):
    """A fit stopped before it met its tolerance."""


def warn(message: str, category: type[Warning] = HdscaleWarning) -> None:
    """Warn at the line of the user's program that called hdscale, however deep the cause is."""
    if _are_warnings_silenced.get():
        return
    frames = enumerate(traceback.walk_stack(sys._getframe()), start=1)
    outside = (level for level, (frame, _) in frames if frame.f_globals.get("__name__", "").split(".")[0] != "hdscale")
    warnings.warn(message, category, stacklevel=next(outside, 1))


@contextmanager
def silencing_warnings() -> Iterator[None]:
    """Silence `warn` in this thread alone. Python's own filters belong to the whole process."""
    token = _are_warnings_silenced.set(True)
    try:
        yield
    finally:
        _are_warnings_silenced.reset(token)


def exit_status(error: BaseException) -> int:
    """The exit status of a command that ends with this error, as the manual lists them."""
    if isinstance(error, SystemExit):
        return error.code if isinstance(error.code, int) else 1
    if isinstance(error, OSError) and error.errno == errno.ELOOP:
        return 2
    bad_input = (InputError, FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
    statuses = ((bad_input, 2), (GateFailed, 3), (Busy, 4), (KeyboardInterrupt, 130))
    return next((status for kinds, status in statuses if isinstance(error, kinds)), 1)


@contextmanager
def name_file_in_errors(path: object, *, only: Collection[int] | None = None) -> Iterator[None]:
    """Put `path` in an OSError that names no file, as none from a write does. `only` lists the error numbers meant."""
    try:
        yield
    except OSError as error:
        if error.filename is not None or (only is not None and error.errno not in only):
            raise
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno or errno.EIO, reason, str(path)) from error


def describe_error(error: BaseException) -> str:
    """What to tell the user of an error."""
    if isinstance(error, OSError) and error.errno in NO_ROOM and error.filename:
        return f"{error.filename} cannot be written: {os.strerror(error.errno)}; make room, or use another disk"
    return str(error) or type(error).__name__


def quote_some(values: Iterable[object], most: int = 6) -> str:
    """The first few values, quoted, for a message."""
    first = [repr(str(value)[:40]) for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def redact_urls(text: object) -> str:
    """The text without the password, token or query of any URL in it."""
    text = re.sub(r"""(://[^\s'"/@:]*:[^\s'"@]*|(?:(?<=http)|(?<=https))://[^\s'"/@]+)@""", "://***@", str(text))
    return re.sub(r"""(://[^\s'"?]*)\?[^\s'"=]*=[^\s'"]*""", r"\1?***", text)


def import_optional(module: str, extra: str, purpose: str) -> Any:
    """Import a library that comes with an extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        library = module.partition(".")[0].replace("_", "-")
        raise InputError(
            f"{purpose} needs {library}: run pip install '.[{extra}]' in hdscale's folder, or pip install {library}"
        ) from None
