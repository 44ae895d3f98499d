"""Writers of one path take turns, so that none drops what another has just added."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


def _flock(descriptor: int, operation: str, waits: bool = True) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    try:
        fcntl.flock(descriptor, getattr(fcntl, operation) | (0 if waits else fcntl.LOCK_NB))
    except BlockingIOError:
        raise
    except OSError:  # Some network file systems have no locks.
        pass


def _open_lock(name: str) -> int | None:
    """Return None if another writer has just made or deleted the file."""
    if os.path.lexists(name):
        with suppress(FileNotFoundError):
            # NFS locks only what is open for writing, but another user's may be read-only.
            return os.open(name, os.O_RDWR if os.access(name, os.W_OK) else os.O_RDONLY)
        if not os.path.islink(name):
            return None
    return os.open(name, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)


@contextmanager
def one_writer(path: str) -> Iterator[None]:
    """Wait for other threads and processes that write `path`, and keep them out meanwhile.

    The lock is on a file beside it, since HDF5's readers lock the file itself.
    """
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        yield  # A pipe or a device is written directly.
        return
    folder, name = os.path.split(os.path.realpath(path))
    name = os.path.join(folder, f".{name[:60]}.lock")
    while True:
        try:
            if (descriptor := _open_lock(name)) is None:
                continue
        except OSError as error:
            culprit = name if os.path.lexists(name) else path
            raise OSError(error.errno, error.strerror, culprit) from None
        is_ours = False
        try:
            _flock(descriptor, "LOCK_EX")
            with suppress(FileNotFoundError):  # The writer before us deletes its lock.
                is_ours = os.path.samestat(os.fstat(descriptor), os.stat(name))
            if is_ours:
                yield
                return
        finally:
            if is_ours:
                with suppress(OSError):
                    os.unlink(name)
            _flock(descriptor, "LOCK_UN")  # A forked child may share the descriptor.
            os.close(descriptor)


def exclude_hdf5_writers(file: BinaryIO) -> None:
    """Lock a file as HDF5's readers do. A program that has it open to write would lose its work."""
    try:
        _flock(file.fileno(), "LOCK_SH", waits=False)
    except BlockingIOError as error:
        raise BlockingIOError(error.errno, "It is open for writing elsewhere", file.name) from None
