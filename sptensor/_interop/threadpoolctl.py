"""Letting threadpoolctl limit our threads.

Importing threadpoolctl sets an environment variable, so we wait for the program to import it.
"""

from sptensor._core.runtime import cpu, threads
from sptensor._interop.import_hook import after_import


class _Count(int):
    """A thread count that remembers the limit it was read under.

    threadpoolctl ends a limit by setting the count that it read before, which must not stay on as
    a limit of its own.
    """

    limit = 0


def _register() -> None:
    import threadpoolctl  # type: ignore[import-untyped]

    if not hasattr(threadpoolctl, "register"):  # Before version 3.2.
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        # So that `user_api="openmp"`, which means "all but BLAS" to most programs, reaches us.
        user_api = "openmp"
        internal_api = "sptensor"
        filename_prefixes = ("threads.",)
        check_symbols = ("sptensor_has_threads",)

        def get_num_threads(self) -> int:
            count = _Count(threads.available())
            count.limit = threads.get_limit()
            return count

        def set_num_threads(self, num_threads: int) -> None:
            threads.set_limit(getattr(num_threads, "limit", max(num_threads, 1)))

        def get_version(self) -> str:
            return cpu.VERSION

    threadpoolctl.register(Controller)


after_import("threadpoolctl", _register)
