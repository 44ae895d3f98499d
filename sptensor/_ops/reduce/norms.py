"""Vector and matrix norms of stored entries and a fill value, which is zero for a `sparray`.

The entries are merged, and of a float or complex dtype. They broadcast to `shape`.
"""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from sptensor._arguments.shapes import as_axes
from sptensor._backend.cpu.arrays import cast_indices
from sptensor._backend.cpu.dense import unflatten
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.reduce.groups import EXTREMES, ReductionGroups
from sptensor._structure.convert import merged_scalars
from sptensor._typing import AnyStorage, Array, DType, Shape

_DOUBLE = np.dtype(np.float64)


class Norms(NamedTuple):
    """The norm of each group, and as their `fill` that of a vector or matrix with no entries."""

    groups: ReductionGroups
    values: Array
    fill: Any

    def entries(self) -> Coordinates:
        """Return an entry for each group. The groups must have no dense tail."""
        shape, coords = self.groups.shape, self.groups.distinct
        if coords is None:
            coords = unflatten(np.arange(len(self.values)), shape) if shape else []
        coords = [cast_indices(index, coordinate_dtype(shape)) for index in coords]
        return Coordinates(self.values, coords, shape, CANONICAL)


def norm_axes(ord: Any, axis: Any, ndim: int) -> tuple[int, ...]:
    axes = as_axes("norm", "argument #3 'axis'", axis, ndim)
    if len(axes) not in (1, 2) and (axis is not None or ord is not None):
        raise ValueError(f"norm: a norm takes one axis or two, but got {len(axes)}")
    return axes


def needs_singular_values(ord: Any, axes: tuple[int, ...]) -> bool:
    return len(axes) == 2 and ord in (2, -2, "nuc")


def norms(storage: AnyStorage, fill: Any, shape: Shape, ord: Any, axes: tuple[int, ...]) -> Norms:
    """Return the norms of `np.linalg.norm`, except those that need singular values."""
    if ord is None or (len(axes) == 2 and ord in ("fro", "f")):
        return vector_norms(storage, fill, shape, 2, axes)
    if len(axes) == 1:
        return vector_norms(storage, fill, shape, ord, axes)
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"norm: argument #2 'ord' is {ord!r}, which is not an order for matrices")
    # The greatest or least 1-norm among the columns, or for an infinite order among the rows.
    summed, other = axes if abs(ord) == 1 else axes[::-1]
    sums = vector_norms(merged_scalars(storage), fill, shape, 1, (summed,))
    if len(shape) == 2 and 0 < len(sums.values) == shape[other]:
        # Every sum is listed, so they need no grouping: 1.5x for CSR with 500 entries.
        extreme = (np.maximum if ord > 0 else np.minimum).reduce(sums.values, keepdims=True)
        return Norms(ReductionGroups("norm", storage, axes), extreme, sums.fill)
    rest = shape[:summed] + shape[summed + 1 :]
    return vector_norms(sums.entries(), sums.fill, rest, ord * np.inf, (other - (other > summed),))


@np.errstate(all="ignore")
def vector_norms(
    storage: AnyStorage, fill: Any, shape: Shape, ord: Any, axes: tuple[int, ...]
) -> Norms:
    if not isinstance(ord, numbers.Real):
        raise ValueError(f"norm: argument #2 'ord' is {ord!r}, which is not an order for vectors")
    order, length, fill = float(ord), math.prod([shape[k] for k in axes]), np.float64(abs(fill))
    if order == -np.inf and not length:
        raise ValueError(f"norm: there are no elements along axes {axes}")
    groups = ReductionGroups("norm", storage, axes, all_groups=order < 0 and not length)
    values, copies = groups.values, float(length // groups.length if length else 1)
    # Each vector of results has one more at its end, for a group with no entries.
    unstored = None
    if fill != 0 or order < 0:
        unstored = float(groups.length) - np.append(groups.stored(), [0])

    def reduced(op: str, terms: Array, fill_term: Any) -> Array:
        start = np.inf if op == "min" else 0.0
        totals = np.concatenate([groups.total(op, _DOUBLE, start, values=terms), [start]])
        if unstored is None:
            return totals
        if op == "sum":
            return np.where(unstored > 0, totals + unstored * fill_term, totals)
        return np.where(unstored > 0, EXTREMES[op](totals, fill_term), totals)

    def p_norms(elements: Array, fills: Any) -> Array:
        sums = reduced("sum", _powers(elements, order), fills**order)
        return (sums if copies == 1 else sums * copies) ** (1 / order)

    extreme = "max" if order > 0 else "min"
    if order == 0:
        results = reduced("sum", values != 0, fill != 0) * copies
    elif order == 1:
        results = reduced("sum", _powers(values, 1), fill) * copies
    elif abs(order) == np.inf:
        results = reduced(extreme, _powers(values, 1), fill)
    else:
        results = p_norms(values, fill)
        # Powers may overflow or underflow although the norm does not. As in LAPACK's nrm2, such a
        # vector is first divided by its dominant element.
        used = results if fill else results[:-1]
        if not _is_moderate(used, order, values.dtype).all():
            magnitudes = _powers(values, 1)
            scales = reduced(extreme, magnitudes, fill)
            is_usable = np.isfinite(scales) & (scales > 0)
            if (is_scaled := is_usable & ~_is_moderate(scales, order, values.dtype)).any():
                scales[~is_scaled] = 1
                scaled = scales * p_norms(magnitudes / groups.spread(scales[:-1]), fill / scales)
                results = np.where(is_scaled, scaled, results)
    return Norms(groups, results[:-1], results[-1])


def _powers(values: Array, order: float) -> Array:
    """Return ``abs(values) ** order``."""
    flat = values.reshape(-1)
    if order != 2 or flat.dtype.kind == "c":
        flat = evaluate(np.absolute, flat)
    if order != 1:
        flat = evaluate(np.square, flat) if order == 2 else evaluate(np.power, flat, order)
    return flat.reshape(values.shape)


def _is_moderate(magnitudes: Array, order: float, dtype: DType) -> Array:
    """Which magnitudes have powers that stay far from the limits of the dtype."""
    limit = 2.0 ** (np.finfo(dtype).maxexp / 2 / max(abs(order), 1))
    return (magnitudes >= 1 / limit) & (magnitudes <= limit)
