"""Subscripts as users give them."""

import operator
from typing import Any

import numpy as np

from sptensor._typing import Shape


def as_position(function: str, key: Any, shape: Shape) -> tuple[int, ...]:
    """Return the position of the one element that `key` names, counting from 0."""
    keys = key if isinstance(key, tuple) else (key,)
    try:
        if any(isinstance(item, bool | np.bool_) for item in keys):
            raise TypeError
        position = tuple(map(operator.index, keys))
    except TypeError:
        position = None
    if position is None or len(position) != len(shape):
        # Not an IndexError where NumPy would have an answer: iteration would take it for the end.
        wrong = any(isinstance(item, float | np.floating | complex | str) for item in keys)
        error = IndexError if wrong or len(keys) > len(shape) else NotImplementedError
        raise error(
            f"{function}: an array of shape {shape} takes {len(shape)} integers, but got {key!r}"
        )
    for axis, (index, size) in enumerate(zip(position, shape, strict=True)):
        if not -size <= index < size:
            raise IndexError(f"{function}: the index is {index}, but axis {axis} has size {size}")
    return tuple(index % size for index, size in zip(position, shape, strict=True))
