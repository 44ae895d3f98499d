"""Checking the index, values and size of a scatter into a new array."""

from __future__ import annotations

from typing import Any

import numpy as np

from sptensor._arguments.shapes import as_axis, as_size
from sptensor._backend.cpu.scatter_index import ScatterIndex
from sptensor._backend.protocol import Call
from sptensor._core.storage import Storage


def take_index(call: Call, what: str, index: Any, any_rank: bool = False) -> ScatterIndex:
    return call.backend.as_scatter_index(call.function, what, call.borrow(what, index), any_rank)


def index_and_values(
    call: Call, index: Any, values: Any, axis: object = 0, axis_position: int = 5
) -> tuple[ScatterIndex, Any, int]:
    """Return the index, the values and their axis, for a scatter into a new array."""
    function, targets = call.function, take_index(call, "argument #1 'index'", index)
    array = values if isinstance(values, Storage) else call.values("argument #2 'values'", values)
    what = f"argument #{axis_position} 'axis'"
    along = as_axis(function, what, axis, len(array.shape)) if array.shape else 0
    if array.shape[along : along + 1] != targets.index.shape:
        raise ValueError(
            f"{function}: argument #1 'index' has length {len(targets.index)}, so argument #2 "
            f"'values' must have that size along axis {along}, but it has shape {array.shape}"
        )
    return targets, array, along


def row_count(targets: ScatterIndex, size: object, position: int) -> int:
    what = f"argument #{position} 'size'"
    given = None if size is None else as_size(targets.function, what, size)
    return targets.rows(given, "'size' is {}")


def row_count_like(targets: ScatterIndex, size: object, like: Any) -> int:
    function = targets.function
    if size is not None:
        raise ValueError(f"{function}: give argument #3 'size' or argument #4 'like', not both")
    shape = np.shape(like)
    if not shape:
        raise ValueError(f"{function}: argument #4 'like' must have at least 1 dimension")
    return targets.rows(shape[0], "'like' has {} rows")
