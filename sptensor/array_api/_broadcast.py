"""Applying an element-wise function to arrays, at the cost of the entries that go in and out."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from sptensor._arguments.values import as_values, unbroadcast
from sptensor._backend.cpu.arrays import overlaps, take
from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import supported_dtype
from sptensor._core.storage import Coordinates
from sptensor._ops.elementwise.broadcast import at_overlaps, positions_in
from sptensor._structure import union
from sptensor._structure.broadcast import broadcast_dense_rows, broadcast_to, common_shape
from sptensor._structure.convert import scalar_entries
from sptensor._structure.empty import empty_storage
from sptensor._structure.filters import filter_entries
from sptensor._structure.lookup import locate
from sptensor._typing import Array as Dense
from sptensor._typing import Shape
from sptensor.array_api import _fills
from sptensor.array_api._array import (
    Array,
    constant,
    convert,
    from_dense,
    is_sparse,
    new,
    storing_all_but,
)
from sptensor.array_api._zeros import Coords, Zeros, with_each_sign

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
        result = _Broadcast(function, formula).result(operands)
    supported_dtype(function, "the result", result.dtype)
    if result.shape == shape or result._zeros:
        return new(result._stored, result._fill, shape, result._zeros)
    return new(_pruned(result._stored, result._fill), result._fill, shape)


def _without_idle_negative(x: Any) -> Any:
    """NumPy refuses negative powers of integers, but an unused fill is no element."""
    if isinstance(x, Array) and x.dtype.kind == "i" and x._fill < 0 and x.nnz == x.size:
        return new(x._compact, x.dtype.type(0), x.shape)
    return x


def _reduced(x: Any, ndim: int, is_empty: bool) -> Any:
    """Return a scalar if all elements are alike, or else `ndim` axes without broadcast copies."""
    if isinstance(x, Array):
        if is_empty:
            return x._fill
        if not len(x._stored.data):
            return _without_entries(x, ndim)
        return new(x._compact, x._fill, (1,) * (ndim - x.ndim) + x._stored.shape, x._zeros)
    if not isinstance(x, np.ndarray):
        return x
    x = unbroadcast(x)
    if is_empty or x.size == 1:
        return x.flat[0] if x.size else x.dtype.type(0)
    return x.reshape((1,) * (ndim - x.ndim) + x.shape)


def _without_entries(x: Array, ndim: int) -> Any:
    if x._zeros is None:
        return x._fill
    shape = (1,) * (ndim - x.ndim) + x._zeros.shape
    return new(empty_storage("", "coo", shape, x.dtype), x._fill, shape, x._zeros)


def _varies(x: Any) -> bool:
    return isinstance(x, Array | np.ndarray)


def _fill_of(x: Any) -> Any:
    return x._fill if isinstance(x, Array) else x


class _Broadcast:
    """One call. Its operands are scalars, or arrays with one number of axes."""

    def __init__(self, function: str, formula: Formula) -> None:
        self.function, self.formula = function, formula

    def result(self, operands: Sequence[Any]) -> Array:
        varying = [x for x in operands if _varies(x)]
        if not varying:
            return constant(self._fill(operands))
        shape = common_shape(self.function, *(x.shape for x in varying))
        whole = [x for x in varying if isinstance(x, Array) and x.shape == shape]
        for k, x in enumerate(operands):
            if isinstance(x, Array) and x._zeros:
                return self._for_either_sign(operands, k, whole, shape)
        if len(whole) == len(varying):
            fill = self._fill(operands)
            entries = self._evaluate(self._union([x._stored for x in whole], shape), operands)
            return new(entries if len(whole) == 1 else _pruned(entries, fill), fill)
        if whole:
            # The background is the result wherever the operands of the full shape store nothing.
            rest = [x._fill if any(x is own for own in whole) else x for x in operands]
            background = _with_commonest_fill(self.result(rest))
            fill = background._fill
            own, repeated, has_signs = whole, [background._stored], bool(background._zeros)
        elif math.prod(shape) <= sum(x.nnz if isinstance(x, Array) else x.size for x in varying):
            dense = (x.toarray() if isinstance(x, Array) else x for x in operands)
            return from_dense(np.asarray(self.formula(*dense)))
        else:
            operands = [from_dense(x) if isinstance(x, np.ndarray) else x for x in operands]
            fill = self._fill(operands)
            own, repeated, has_signs = [], list(self._outer_patterns(operands, fill)), False
        patterns = [_pruned(entries, fill, signed=False) for entries in repeated]
        has_signs |= any(
            len(_pruned(entries, fill).data) > len(pattern.data)
            for entries, pattern in zip(repeated, patterns, strict=True)
        )
        pattern = self._union([*(x._stored for x in own), *patterns], shape)
        return self._on_pattern(pattern, operands, fill, has_signs)

    def _for_either_sign(
        self, operands: Sequence[Any], k: int, whole: Sequence[Array], shape: Shape
    ) -> Array:
        """Operand k has unstored zeros of both signs. Store them only if they give other values."""
        before, x, after = operands[:k], operands[k], operands[k + 1 :]
        signed = np.array(with_each_sign(x._fill))
        cases = [self.result([*before, new(x._stored, own), *after]) for own in signed]
        fills = np.array([case._fill for case in cases])
        if x._zeros.are_lost and not all(_are_equal(cases[0], case) for case in cases[1:]):
            raise ValueError(
                f"{self.function}: the result depends on the signs of unstored zeros, which were "
                "too many to keep; add 0.0 to the array to make them all positive"
            )
        if _fills.differs(fills, fills[0], signed=False).any():
            return self.result([*before, storing_all_but(self.function, x, x._fill), *after])
        pattern = self._union([own._stored for own in (*whole, *cases)], shape)
        if any(case._zeros for case in cases):
            return self._on_pattern(pattern, operands, fills[0], has_signs=True)
        if fills.dtype == x.dtype and fills.tobytes() == signed.tobytes():  # As in 2 * x.
            return new(self._evaluate(pattern, operands), x._fill, zeros=x._zeros)
        return self._on_pattern(pattern, operands, fills[0], _fills.differs(fills, fills[0]).any())

    def _on_pattern(
        self, pattern: Coordinates, operands: Sequence[Any], fill: Any, has_signs: Any
    ) -> Array:
        """Return the result, which off the pattern is the fill or else differs in signs of zero."""
        entries = self._evaluate(pattern, operands)
        if has_signs:
            return new(entries, fill, zeros=self._zeros(operands, pattern.shape))
        return new(_pruned(entries, fill), fill)

    def _zeros(self, operands: Sequence[Any], shape: Shape) -> Zeros:
        """Keep what it takes to compute the elements off the pattern later."""

        def keep(x: Any) -> Any:
            if isinstance(x, Array) and x.shape == shape:
                return _without_entries(x, len(shape))
            return x.copy() if _varies(x) else x

        kept = [keep(x) for x in operands]
        own = common_shape(self.function, (1,) * len(shape), *(x.shape for x in kept if _varies(x)))

        def at(coords: Coords) -> Dense:
            return self._evaluate(Coordinates(np.empty(len(coords[0])), coords, own), kept).data

        steps = sum(x._zeros.steps for x in kept if isinstance(x, Array) and x._zeros)
        return Zeros(at, own, steps + 1)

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
                yield _pruned(self._evaluate(scalar_entries(met), own), fill)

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
        results = np.ascontiguousarray(self.formula(*values))
        is_shared = overlaps(results, (x for x in values if isinstance(x, np.ndarray)))
        return pattern.with_data(results.copy() if is_shared else results)


def _marks(entries: Coordinates) -> Coordinates:
    return entries.with_data(np.ones(len(entries.data), bool))


def _pruned(entries: Coordinates, fill: Any, signed: bool = True) -> Coordinates:
    return filter_entries(entries, _fills.differs(entries.data, fill, signed))


def _are_equal(a: Array, b: Array) -> bool:
    unequal = apply("", lambda x, y: (x != y) & ((x == x) | (y == y)), a, b)
    return not (unequal._stored.data.any() or (unequal._fill and unequal.nnz < unequal.size))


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
    values = take(np.concatenate([np.array([x._fill]), entries.data]), found)
    if x._zeros:
        missing = np.flatnonzero(found == 0)
        values[missing] = x._zeros.at([index[missing] for index in pattern.coords])
    return values
