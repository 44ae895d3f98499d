"""Atomic file replacement: a path holds either the old file or all of the new one.

The contents reach the disk before the name does, so that also holds after a power cut.
"""

import errno
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


def _hidden_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:40]}.{os.urandom(8).hex()}.tmp")


def _sync_file(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _sync_folder(folder: str) -> None:
    """Make a folder's names durable, if we may read it and its file system can."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


@contextmanager
def atomic_write(path: str) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `path`, and rename it to `path` if the block succeeds."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and (not stat.S_ISREG(mode) or path.startswith(_DESCRIPTOR_PATHS)):
        # A pipe, a device or an open file descriptor cannot be replaced, so write to it directly.
        with open(path, "wb") as file:
            yield file
        return
    if mode is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    destination = os.path.realpath(path)
    folder, temporary = os.path.dirname(destination), _hidden_name(destination)
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        with open(
            temporary, "x+b", opener=lambda file_path, flags: os.open(file_path, flags, permissions)
        ) as file:
            if mode is not None:
                os.chmod(temporary, permissions)  # The umask may have cleared some bits.
            yield file
            _sync_file(file)
        os.replace(temporary, destination)
        _sync_folder(folder)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (temporary, None):
            raise OSError(error.errno, error.strerror, path) from None
        raise


def atomic_folder(path: str, files: Mapping[str, memoryview]) -> None:
    """Put a folder of these files at `path`. An old one is moved aside, then deleted."""
    import shutil

    destination = os.path.realpath(path)
    new, old = _hidden_name(destination), _hidden_name(destination)
    try:
        os.mkdir(new)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        for name, contents in files.items():
            os.makedirs(os.path.dirname(os.path.join(new, name)), exist_ok=True)
            with open(os.path.join(new, name), "xb") as file:
                file.write(contents)
                _sync_file(file)
        for folder, _, _ in os.walk(new):
            _sync_folder(folder)
        with suppress(FileNotFoundError):
            os.rename(destination, old)
        os.rename(new, destination)
        _sync_folder(os.path.dirname(destination))
    finally:
        if os.path.exists(old) and not os.path.exists(destination):
            os.rename(old, destination)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
