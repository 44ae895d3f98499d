"""Atomic file replacement: a path holds either the old file or all of the new one."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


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
    folder, name = os.path.split(destination)
    temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(8).hex()}.tmp")
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        with open(
            temporary, "xb", opener=lambda file_path, flags: os.open(file_path, flags, permissions)
        ) as file:
            if mode is not None:
                os.chmod(temporary, permissions)  # The umask may have cleared some bits.
            yield file
        os.replace(temporary, destination)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (temporary, None):
            raise OSError(error.errno, error.strerror, path) from None
        raise
