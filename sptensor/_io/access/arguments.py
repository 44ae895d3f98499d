"""Checking the arguments of the functions that read and write files."""

from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_integer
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


def as_flag(function: str, what: str, value: object) -> bool | None:
    """Return a bool or None. A number is refused, since pandas' `header=0` means True."""
    if not isinstance(value, bool | np.bool_ | None):
        raise TypeError(f"{function}: {what} must be True, False or None, not {value!r}")
    return None if value is None else bool(value)


def as_columns(function: str, columns: Any) -> tuple[Any, ...] | None:
    """Return two or three distinct names, or as many positions."""
    if columns is None:
        return None
    given = (columns,) if isinstance(columns, str) or not np.iterable(columns) else tuple(columns)
    if not all(isinstance(name, str) for name in given):
        given = tuple(as_integer(function, "each position in 'columns'", k) for k in given)
        if min(given) < 0:
            raise ValueError(f"{function}: 'columns' is {columns!r}, but positions start at 0")
    if not 2 <= len({*given}) == len(given) <= 3:
        raise ValueError(f"{function}: 'columns' is {columns!r}, but must be 2 or 3 distinct ones")
    return given
