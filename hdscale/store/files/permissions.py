"""File permissions: what replaces a local file or store is open to the same people, and to no others meanwhile."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

# Linux keeps access control lists in these extended attributes.
_ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")


def copy_permissions(old: Path | str, new: Path | str) -> None:
    """Give `new` the owner, group, mode and access lists of `old`, if that exists, as far as this user may."""
    try:
        wanted = os.stat(old)
    except FileNotFoundError, NotADirectoryError:
        return
    found = os.stat(new)
    mode = stat.S_IMODE(wanted.st_mode)
    if found.st_gid != wanted.st_gid:
        with suppress(OSError):
            os.chown(new, -1, wanted.st_gid)
        # Rights that were meant for one group must not pass to another.
        if os.stat(new).st_gid != wanted.st_gid:
            mode = _without_group_rights(mode)
    if sys.platform == "linux":
        _copy_access_lists(old, new)
    _set_mode(new, mode)
    if found.st_uid != wanted.st_uid:
        with suppress(OSError):
            os.chown(new, wanted.st_uid, -1)


def copy_tree_permissions(old: Path, new: Path, model_file: Path) -> None:
    """Copy the permissions of a folder and of all below it.

    Where `old` has nothing of the same name, a file gets those of `model_file`, and a folder those of its own parent.
    """
    copy_permissions(old, new)
    for parent, folders, files in os.walk(new):
        old_parent = os.fspath(old) + parent.removeprefix(os.fspath(new))
        for names, fallback in ((folders, parent), (files, os.fspath(model_file))):
            for name in names:
                counterpart = os.path.join(old_parent, name)
                copy_permissions(counterpart if os.path.exists(counterpart) else fallback, os.path.join(parent, name))


def restrict_folder(folder: Path, like: Path) -> None:
    """Close a folder to all but its owner and those who may use the file or folder `like`, if that exists."""
    try:
        model = like.stat()
    except FileNotFoundError:
        return
    allowed = stat.S_IMODE(model.st_mode)
    found = folder.stat()
    if not stat.S_ISDIR(model.st_mode):
        # Whoever may read the file may enter the folder.
        allowed |= (allowed & 0o444) >> 2
    # With an access list, the group's bits are only the most that the list can grant.
    if found.st_gid != model.st_gid or _read_access_lists(like) != _read_access_lists(folder):
        allowed = _without_group_rights(allowed)
    _set_mode(folder, stat.S_IMODE(found.st_mode) & (allowed | ~0o077))


def _without_group_rights(mode: int) -> int:
    """The mode under which the group may do only what everyone else may."""
    return mode & (~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3)


def _set_mode(path: Path | str, mode: int) -> None:
    # Only the owner may call `chmod`, and a file system that has no modes refuses even the owner.
    if stat.S_IMODE(os.stat(path).st_mode) != mode:
        os.chmod(path, mode)


def _read_access_lists(path: Path | str) -> dict[str, bytes]:
    if sys.platform == "linux":
        with suppress(OSError):
            return {name: os.getxattr(path, name) for name in os.listxattr(path) if name in _ACCESS_LISTS}
    return {}


def _copy_access_lists(old: Path | str, new: Path | str) -> None:
    wanted = _read_access_lists(old)
    for name in _read_access_lists(new).keys() - wanted.keys():
        os.removexattr(new, name)
    for name, value in wanted.items():
        os.setxattr(new, name, value)
