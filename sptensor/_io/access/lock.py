"""Writers of one path take turns, so that none drops what another has just added."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sptensor._io.access.system import system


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
    with ExitStack() as stack:
        try:
            stack.enter_context(system.lock(name))
        except OSError as error:
            culprit = name if os.path.lexists(name) else path
            raise OSError(error.errno, error.strerror, culprit) from None
        yield
