"""Writers of one path take turns, so that none drops what another has just added."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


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


def exclude_hdf5_writers(file: BinaryIO) -> None:
    """Take the lock of HDF5's readers. Replacing a file that is being written would lose data."""
    try:
        _flock(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise BlockingIOError(error.errno, "It is open for writing elsewhere", file.name) from None
