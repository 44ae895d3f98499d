"""Checking the arguments of the functions that read and write files."""

from typing import Any

from sptensor._arrays.holder import unwrap
from sptensor._core.storage import require_cpu
from sptensor._ops.construct import parse
from sptensor._typing import AnyStorage


def sparse_storage(function: str, what: str, value: Any) -> AnyStorage:
    """Return CPU storage for a dense array, or a sparse one from any supported library."""
    storage = parse.borrow(function, what, unwrap(value))
    require_cpu(function, storage)
    return storage


def check_name(function: str, position: int, name: object) -> None:
    if not isinstance(name, str | None):
        raise TypeError(
            f"{function}: argument #{position} 'name' must be a str, not {type(name).__name__}"
        )
