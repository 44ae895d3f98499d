"""Applying an element-wise function to arrays, at the cost of the entries that go in and out."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from sptensor._arguments.values import as_values, unbroadcast
from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import supported_dtype
from sptensor._core.storage import Coordinates
from sptensor._ops.elementwise.broadcast import at_overlaps, positions_in
from sptensor._structure import union
from sptensor._structure.broadcast import broadcast_dense_rows, broadcast_to, common_shape
from sptensor._structure.convert import scalar_entries
from sptensor._structure.filters import filter_entries
from sptensor._structure.lookup import locate
from sptensor._tuning.operations import MAX_SIGNED_ZERO_BROADCAST
from sptensor._typing import Array as Dense
from sptensor._typing import Shape
from sptensor.array_api import _fills
from sptensor.array_api._array import Array, constant, convert, from_dense, is_sparse, new

Formula = Callable[..., Dense]


def as_operand(function: str, value: Any) -> Any:
    """Return an Array, an ndarray, or a Python number, whose dtype yields to the others'."""
    if isinstance(value, Array) or type(value) in (bool, int, float, complex):
        return value
    return convert(function, value) if is_sparse(value) else as_values(function, "an input", value)


def apply(function: str, formula: Formula, *inputs: Any) -> Array:
    """Return formula(*inputs), for a formula that takes vectors of one length and scalars."""
    operands = [as_operand(function, value) for value in inputs]
    shape = common_shape(function, *(getattr(x, "shape", ()) for x in operands))
    if function in ("pow", "power"):
        operands[1] = _without_idle_negative(operands[1])
    operands = [_reduced(x, len(shape), 0 in shape) for x in operands]
    with np.errstate(all="ignore"):
        result = _Broadcast(function, formula, math.prod(shape)).result(operands)
    supported_dtype(function, "the result", result.dtype)
    entries = result._stored if result.shape == shape else _pruned(result._stored, result._fill)
    return new(entries, result._fill, shape)


def _without_idle_negative(x: Any) -> Any:
    """NumPy refuses negative powers of integers, but an unused fill is no element."""
    if isinstance(x, Array) and x.dtype.kind == "i" and x._fill < 0 and x.nnz == x.size:
        return new(x._compact, x.dtype.type(0), x.shape)
    return x


def _reduced(x: Any, ndim: int, is_empty: bool) -> Any:
    """Return a scalar if all elements are alike, or else `ndim` axes without broadcast copies."""
    if isinstance(x, Array):
        if is_empty or not len(x._stored.data):
            return x._fill
        return new(x._compact, x._fill, (1,) * (ndim - x.ndim) + x._stored.shape)
    if not isinstance(x, np.ndarray):
        return x
    x = unbroadcast(x)
    if is_empty or x.size == 1:
        return x.flat[0] if x.size else x.dtype.type(0)
    return x.reshape((1,) * (ndim - x.ndim) + x.shape)


def _varies(x: Any) -> bool:
    return isinstance(x, Array | np.ndarray)


def _fill_of(x: Any) -> Any:
    return x._fill if isinstance(x, Array) else x


class _Broadcast:
    """One call. Its operands are scalars, or arrays with one number of axes."""

    def __init__(self, function: str, formula: Formula, size: int) -> None:
        self.function, self.formula = function, formula
        # Zero times a negative row is -0.0, which is not worth storing for the whole row.
        self.signed = size <= MAX_SIGNED_ZERO_BROADCAST

    def result(self, operands: Sequence[Any]) -> Array:
        varying = [x for x in operands if _varies(x)]
        if not varying:
            return constant(self._fill(operands))
        shape = common_shape(self.function, *(x.shape for x in varying))
        whole = [x for x in varying if isinstance(x, Array) and x.shape == shape]
        if len(whole) == len(varying):
            fill = self._fill(operands)
            entries = self._evaluate(self._union([x._stored for x in whole], shape), operands)
            return new(entries if len(whole) == 1 else _pruned(entries, fill), fill)
        if whole:
            # The background is the result wherever the operands of the full shape store nothing.
            rest = [x._fill if any(x is own for own in whole) else x for x in operands]
            background = _with_commonest_fill(self.result(rest))
            fill = background._fill
            patterns = [*(x._stored for x in whole), _pruned(background._stored, fill, self.signed)]
        elif math.prod(shape) <= sum(x.nnz if isinstance(x, Array) else x.size for x in varying):
            dense = (x.toarray() if isinstance(x, Array) else x for x in operands)
            return from_dense(np.asarray(self.formula(*dense)))
        else:
            operands = [from_dense(x) if isinstance(x, np.ndarray) else x for x in operands]
            fill = self._fill(operands)
            patterns = list(self._outer_patterns(operands, fill))
        entries = self._evaluate(self._union(patterns, shape), operands)
        return new(_pruned(entries, fill), fill)

    def _fill(self, operands: Sequence[Any]) -> Any:
        # As vectors, the fills go through the same loop of NumPy's as the entries.
        fills = [np.array([x]) if isinstance(x, np.generic) else x for x in map(_fill_of, operands)]
        return np.asarray(self.formula(*fills)).reshape(-1)[0]

    def _outer_patterns(self, operands: Sequence[Any], fill: Any) -> Iterator[Coordinates]:
        """For each set of operands, yield where their entries meet and do not give the fill."""
        sparse = [k for k, x in enumerate(operands) if isinstance(x, Array)]
        for count in range(1, len(sparse) + 1):
            for chosen in combinations(sparse, count):
                met = reduce(self._intersection, [_marks(operands[k]._stored) for k in chosen])
                own = [x if k in chosen else _fill_of(x) for k, x in enumerate(operands)]
                yield _pruned(self._evaluate(scalar_entries(met), own), fill, self.signed)

    def _intersection(self, a: Coordinates, b: Coordinates) -> Coordinates:
        shape = common_shape(self.function, a.shape, b.shape)
        return scalar_entries(at_overlaps(self.function, np.logical_and, a, b, shape))

    def _union(self, patterns: Sequence[Coordinates], shape: Shape) -> Coordinates:
        result, *others = (
            scalar_entries(broadcast_to(self.function, pattern, shape))
            for pattern in [x for x in patterns if len(x.data)] or patterns[:1]
        )
        for other in others:
            if not union.same_pattern(result, other):
                result = union.overlay(_marks(result), _marks(other))
        return result

    def _evaluate(self, pattern: Coordinates, operands: Sequence[Any]) -> Coordinates:
        values = [_values_at(x, pattern) if _varies(x) else x for x in operands]
        if isinstance(self.formula, np.ufunc):
            return pattern.with_data(evaluate(self.formula, *values))
        return pattern.with_data(np.ascontiguousarray(self.formula(*values)))


def _marks(entries: Coordinates) -> Coordinates:
    return entries.with_data(np.ones(len(entries.data), bool))


def _pruned(entries: Coordinates, fill: Any, signed: bool = True) -> Coordinates:
    return filter_entries(entries, _fills.differs(entries.data, fill, signed))


def _with_commonest_fill(x: Array) -> Array:
    """In x / x.sum(axis), for one, the fills give NaN but most unstored elements are zero."""
    return from_dense(x.toarray()) if 2 * x.nnz > x.size else x


def _values_at(x: Any, pattern: Coordinates) -> Dense:
    count = len(pattern.data)
    if not count:
        return np.empty(0, x.dtype)
    if isinstance(x, np.ndarray):
        return take(*broadcast_dense_rows(x, pattern.coords, count))
    entries = x._stored
    if entries.shape == pattern.shape and union.same_pattern(entries, pattern):
        return entries.data
    found = locate(entries, positions_in(entries, pattern), count)
    found += 1
    return take(np.concatenate([np.array([x._fill]), entries.data]), found)
