"""Writing a path in such a way that it holds either the old file or all of the new one."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Give a new file beside `path`, which takes its place if the block ends without an error."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and (not stat.S_ISREG(mode) or path.startswith(_DESCRIPTORS)):
        # A pipe, a device or a file that the process holds open must stay what it is.
        with open(path, "wb") as file:
            yield file
        return
    if mode is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    destination = os.path.realpath(path)
    folder, name = os.path.split(destination)
    draft = os.path.join(folder, f".{name[:40]}.{os.urandom(8).hex()}.tmp")
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        with open(draft, "xb", opener=lambda at, flags: os.open(at, flags, permissions)) as file:
            if mode is not None:
                os.chmod(draft, permissions)  # The umask may have taken some away.
            yield file
        os.replace(draft, destination)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (draft, None):
            raise OSError(error.errno, error.strerror, path) from None
        raise
