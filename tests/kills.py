"""The state that a kill would leave on the disk, without a process to kill."""

import os
import shutil
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

CHANGES = ("replace", "rename", "unlink", "mkdir", "rmdir", "link", "symlink")


class Killed(BaseException):
    pass


@contextmanager
def killed_at(number, folder):
    """Stop the block before its `number`th change to a folder's entries. Yields a list that then holds True.

    The folder is copied at that moment and put back afterwards, so that no cleaning up on the way out counts.
    """
    folder, seen, happened = Path(folder), [], []
    copy = folder.with_name(f"{folder.name}-at-kill")

    def counting(real):
        def change(*arguments, **options):
            if threading.current_thread() is threading.main_thread() and not happened:
                seen.append(real)
                if len(seen) == number:
                    happened.append(True)
                    if folder.exists():
                        shutil.copytree(folder, copy, symlinks=True)
                    raise Killed
            return real(*arguments, **options)

        return change

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in CHANGES:
            patch.setattr(os, name, counting(getattr(os, name)))
        yield happened
    if happened:
        shutil.rmtree(folder, ignore_errors=True)
        if copy.exists():
            copy.rename(folder)
