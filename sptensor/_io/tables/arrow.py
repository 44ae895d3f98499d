"""Calling pyarrow: on first use, on sptensor's number of threads, and with our errors."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from sptensor._arguments.extras import require
from sptensor._core.runtime import threads
from sptensor._tuning.tables import ID_SAMPLE_ROWS


def arrow() -> tuple[ModuleType, ModuleType]:
    return require("pyarrow", "tables"), require("pyarrow.compute", "tables")


def in_threads(
    function: Callable[[Any], Any], items: Sequence[Any], rows: float = math.inf
) -> list[Any]:
    """Map a function that releases the GIL. pyarrow's own pool would ignore our thread count."""
    count = min(threads.available(), len(items))
    if count < 2 or rows <= ID_SAMPLE_ROWS:
        return [*map(function, items)]
    with ThreadPoolExecutor(count) as pool:
        return [*pool.map(function, items)]


@contextmanager
def explaining(prefix: str, kind: type[Exception]) -> Iterator[None]:
    """Raise pyarrow's complaints about its input as `kind`, after a prefix that names the input."""
    try:
        yield
    except MemoryError:
        raise
    except (arrow()[0].ArrowException, OverflowError, UnicodeError, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, FileNotFoundError):
            raise
        raise kind(f"{prefix}: {error}") from None
