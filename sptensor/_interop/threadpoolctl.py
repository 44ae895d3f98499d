"""Letting threadpoolctl limit our threads, through its public `register`.

threadpoolctl has no entry points, and importing it sets ``KMP_DUPLICATE_LIB_OK`` in the
environment. So a post-import hook waits for the program to import it.
"""

from typing import Any

from sptensor._core.runtime import cpu, threads
from sptensor._interop.import_hook import after_import


class _ThreadCount(int):
    """A thread count that remembers the limit it was read under.

    threadpoolctl ends a limit by setting the count that it read at the start. That must restore
    the earlier limit, or the lack of one, rather than make the count a new limit.
    """

    limit = 0


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # Before version 3.2.
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        # We use no OpenMP, but programs pass `user_api="openmp"` to limit everything but BLAS.
        user_api = "openmp"
        internal_api = "sptensor"
        filename_prefixes = ("threads.",)
        check_symbols = ("sptensor_has_threads",)

        def get_num_threads(self) -> int:
            count = _ThreadCount(threads.available())
            count.limit = threads.get_limit()
            return count

        def set_num_threads(self, num_threads: int) -> None:
            threads.set_limit(getattr(num_threads, "limit", max(num_threads, 1)))

        def get_version(self) -> str:
            return cpu.VERSION

    threadpoolctl.register(Controller)


after_import("threadpoolctl", _register)
