"""Simulates the state in which a killed process would leave a folder, without starting a process."""

import os
import shutil
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

# The functions of `os` that change the entries of a folder.
CHANGES = ("replace", "rename", "unlink", "mkdir", "rmdir", "link", "symlink")


class Killed(BaseException):
    """Stops the code under test. It is not an Exception, so ordinary handlers let it through."""


@contextmanager
def killed_at(number, folder):
    """Stop the block before its `number`th change to a folder's entries. Yield a list that holds True if it did.

    The folder is copied at that moment and put back afterwards, so that no cleaning up on the way out counts.
    """
    folder = Path(folder)
    changes = []
    happened = []
    copy = folder.with_name(f"{folder.name}-at-kill")

    def count_calls(original):
        def change(*arguments, **options):
            if threading.current_thread() is threading.main_thread() and not happened:
                changes.append(original)
                if len(changes) == number:
                    happened.append(True)
                    if folder.exists():
                        shutil.copytree(folder, copy, symlinks=True)
                    raise Killed
            return original(*arguments, **options)

        return change

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in CHANGES:
            patch.setattr(os, name, count_calls(getattr(os, name)))
        yield happened
    if happened:
        shutil.rmtree(folder, ignore_errors=True)
        if copy.exists():
            copy.rename(folder)
