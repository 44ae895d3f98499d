"""Shapes, sizes and axes as users give them."""

import operator
from typing import Any

import numpy as np

from sptensor._typing import Shape

MAX_AXIS_SIZE = 2**63 - 1


def is_integer(value: object) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


def is_shape(value: object) -> bool:
    return isinstance(value, (tuple, list)) and all(map(is_integer, value))


def as_integer(function: str, what: object, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{function}: {what} must be an integer, not {value!r}") from None


def as_size(function: str, what: object, value: object) -> int:
    size = as_integer(function, what, value)
    if not 0 <= size <= MAX_AXIS_SIZE:
        raise ValueError(f"{function}: {what} is {size}, but must be from 0 to 2**63 - 1")
    return size


def as_shape(function: str, what: object, value: Any) -> Shape:
    try:
        shape = tuple(map(operator.index, (value,) if is_integer(value) else value))
    except TypeError:
        raise TypeError(f"{function}: {what} must be a tuple of integers, not {value!r}") from None
    for position, size in enumerate(shape):
        if not 0 <= size <= MAX_AXIS_SIZE:
            raise ValueError(
                f"{function}: {what} holds {size} at position {position}, "
                "but a size must be from 0 to 2**63 - 1"
            )
    return shape


def as_axis(function: str, what: object, value: object, ndim: int) -> int:
    axis = as_integer(function, what, value)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(
            f"{function}: {what} is {axis}, but the array has {ndim} dimensions"
        )
    return axis % ndim


def as_axes(function: str, what: str, axis: Any, ndim: int) -> tuple[int, ...]:
    """Normalize one axis, several axes, or None for all, to a tuple of nonnegative axes."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int or not np.iterable(axis):
        return (as_axis(function, what, axis, ndim),)
    axes = tuple([as_axis(function, what, one, ndim) for one in axis])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{function}: {what} is {axis}, which repeats an axis")
    return axes


def squeezed_axes(shape: Shape, axis: Any) -> tuple[int, ...]:
    """Return the axes that `squeeze` removes."""
    axes = as_axes("squeeze", "'axis'", axis, len(shape))
    if axis is not None and any(shape[k] != 1 for k in axes):
        raise ValueError(f"squeeze: 'axis' is {axis}, but the shape is {shape}")
    return tuple(k for k in axes if shape[k] == 1)
