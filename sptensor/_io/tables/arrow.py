"""Calling pyarrow: importing it on first use, and raising our errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from sptensor._arguments.extras import require


def arrow() -> tuple[ModuleType, ModuleType]:
    return require("pyarrow", "tables"), require("pyarrow.compute", "tables")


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
