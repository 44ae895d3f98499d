"""Locks, permissions and renames on Linux and macOS. windows.py has the same functions."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from sptensor._io.access.permissions import copy_access as copy_access

is_link = os.path.islink


def create_file(path: str, model: str | None) -> int:
    """Open a new file. If it is to get the access of a `model`, it starts private."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if model else 0o666)


def create_folder(path: str, model: str | None) -> None:
    os.mkdir(path, 0o700 if model else 0o777)


def is_file_name(name: str) -> bool:
    """Whether a file can have this name, which is not a path."""
    return True


def rename(source: str, target: str, reader: Any = None) -> None:
    """Replace `target`. A `reader` of it is closed first on systems that need that."""
    os.replace(source, target)


def _flock(descriptor: int, operation: int) -> None:
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        raise
    except OSError:  # Some network file systems have no locks.
        pass


def _open_lock(name: str) -> int | None:
    """Open or create a lock file. Return None if another writer has just deleted it."""
    if os.path.lexists(name):
        with suppress(FileNotFoundError):
            # NFS locks only what is open for writing, but another user's may be read-only.
            return os.open(name, os.O_RDWR if os.access(name, os.W_OK) else os.O_RDONLY)
        if not os.path.islink(name):
            return None
    return os.open(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Wait for the lock file of this name and hold it. It is deleted afterwards."""
    while True:
        if (descriptor := _open_lock(name)) is None:
            continue
        is_ours = False
        try:
            _flock(descriptor, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):  # The last holder may have deleted the file.
                is_ours = os.path.samestat(os.fstat(descriptor), os.stat(name))
            if is_ours:
                yield
                return
        finally:
            if is_ours:
                with suppress(OSError):
                    os.unlink(name)
            _flock(descriptor, fcntl.LOCK_UN)  # A forked child's copy would keep it locked.
            os.close(descriptor)


def open_without_writers(path: str) -> BinaryIO | None:
    """Open a file and keep HDF5's writers out, or return None if one has it open."""
    file = open(path, "rb")  # noqa: SIM115
    try:
        _flock(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
