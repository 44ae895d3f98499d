"""Applying an element-wise function to arrays, at the cost of the entries that go in and out."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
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
from sptensor._structure.lookup import locate
from sptensor._typing import Array as Dense
from sptensor._typing import Shape
from sptensor.array_api._array import (
    Array,
    constant,
    convert,
    from_dense,
    is_sparse,
    new,
    storing_all_but,
)
from sptensor.array_api._fills import differs, without_fill
from sptensor.array_api._zeros import Coords, SignedZeros, with_each_sign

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
    operands = [_compacted(x, len(shape), 0 in shape) for x in operands]
    with np.errstate(all="ignore"):
        result = _Broadcast(function, formula).result(operands)
    supported_dtype(function, "the result", result.dtype)
    if result.shape == shape or result._zeros:
        return new(result._stored, result._fill, shape, result._zeros)
    return new(without_fill(result._stored, result._fill), result._fill, shape)


def apply_ufunc(function: str, ufunc: np.ufunc, *inputs: Any, **options: Any) -> Array:
    """As `apply`, for a ufunc with one output."""
    if ufunc is np.power:
        # NumPy refuses negative powers of integers, even for a fill that no element has.
        base, x = inputs[0], as_operand(function, inputs[1])
        if isinstance(x, Array) and x.dtype.kind == "i" and x._fill < 0 and x.nnz == x.size:
            x = new(x._compact, x.dtype.type(0), x.shape)
        inputs = base, x
    return apply(function, partial(ufunc, **options) if options else ufunc, *inputs)


def _compacted(x: Any, ndim: int, is_empty: bool) -> Any:
    """Undo any broadcasting. Return a scalar if that leaves one value, and else `ndim` axes."""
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
    """Return the unstored elements: the fill, or if their signs differ, an Array of `ndim` axes."""
    if x._zeros is None:
        return x._fill
    shape = (1,) * (ndim - x.ndim) + x._zeros.shape
    return new(empty_storage("", "coo", shape, x.dtype), x._fill, shape, x._zeros)


def _varies(x: Any) -> bool:
    return isinstance(x, Array | np.ndarray)


def _fill_of(x: Any) -> Any:
    return x._fill if isinstance(x, Array) else x


class _Broadcast:
    """One element-wise call. Its operands are scalars, or arrays with the same number of axes.

    Each case finds a *pattern*, outside which the result is one fill value, and evaluates the
    formula on the pattern alone. An Array is *whole* if it has the result's shape.
    """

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
                return self._with_signed_zeros(operands, k, whole, shape)
        if len(whole) == len(varying):  # As in x + y.
            fill = self._fill(operands)
            entries = self._evaluate(self._union([x._stored for x in whole], shape), operands)
            return new(entries if len(whole) == 1 else without_fill(entries, fill), fill)
        if whole:  # As in x * row. Where x stores nothing, the result is this background.
            rest = [x._fill if any(x is own for own in whole) else x for x in operands]
            background = _with_commonest_fill(self.result(rest))
            parts, fill = [background._stored], background._fill
            return self._on_union(whole, parts, operands, fill, shape, bool(background._zeros))
        # As in column * row. It is computed densely if the result is no larger than the operands:
        # 2.5x for a column times a dense 300 by 300 matrix.
        if math.prod(shape) <= sum(x.nnz if isinstance(x, Array) else x.size for x in varying):
            dense = (x.toarray() if isinstance(x, Array) else x for x in operands)
            return from_dense(np.asarray(self.formula(*dense)))
        operands = [from_dense(x) if isinstance(x, np.ndarray) else x for x in operands]
        fill = self._fill(operands)
        return self._on_union([], list(self._outer_patterns(operands, fill)), operands, fill, shape)

    def _on_union(
        self,
        whole: Sequence[Array],
        parts: Sequence[Coordinates],
        operands: Sequence[Any],
        fill: Any,
        shape: Shape,
        has_signs: bool = False,
    ) -> Array:
        """Evaluate where a whole operand has entries, and where `parts` of the result broadcast to.

        An entry of a part that differs from the fill only in the sign of zero is not stored.
        """
        patterns = [without_fill(part, fill, signed=False) for part in parts]
        has_signs |= any(
            len(without_fill(part, fill).data) > len(pattern.data)
            for part, pattern in zip(parts, patterns, strict=True)
        )
        pattern = self._union([*(x._stored for x in whole), *patterns], shape)
        return self._on_pattern(pattern, operands, fill, has_signs)

    def _with_signed_zeros(
        self, operands: Sequence[Any], k: int, whole: Sequence[Array], shape: Shape
    ) -> Array:
        """Operand k has unstored zeros of both signs. Try each sign as its fill, and compare."""
        before, x, after = operands[:k], operands[k], operands[k + 1 :]
        signed = np.array(with_each_sign(x._fill))
        cases = [self.result([*before, new(x._stored, own), *after]) for own in signed]
        fills = np.array([case._fill for case in cases])
        if x._zeros.are_lost and not all(_are_equal(cases[0], case) for case in cases[1:]):
            raise ValueError(
                f"{self.function}: the result depends on the signs of unstored zeros, which were "
                "too many to keep; add 0.0 to the array to make them all positive"
            )
        if differs(fills, fills[0], signed=False).any():  # As in 1 / x: the signs must be stored.
            return self.result([*before, storing_all_but(self.function, x, x._fill), *after])
        pattern = self._union([own._stored for own in (*whole, *cases)], shape)
        if any(case._zeros for case in cases):  # As in x * row, which brings signs of its own.
            return self._on_pattern(pattern, operands, fills[0], has_signs=True)
        if fills.dtype == x.dtype and fills.tobytes() == signed.tobytes():  # As in 2 * x.
            return new(self._evaluate(pattern, operands), x._fill, zeros=x._zeros)
        # -x still has zeros of both signs, and abs(x) does not.
        return self._on_pattern(pattern, operands, fills[0], differs(fills, fills[0]).any())

    def _on_pattern(
        self, pattern: Coordinates, operands: Sequence[Any], fill: Any, has_signs: Any
    ) -> Array:
        """Return the result. Off the pattern it is `fill`, or with `has_signs`, equal to that."""
        entries = self._evaluate(pattern, operands)
        if has_signs:
            return new(entries, fill, zeros=self._deferred_zeros(operands, pattern.shape))
        return new(without_fill(entries, fill), fill)

    def _deferred_zeros(self, operands: Sequence[Any], shape: Shape) -> SignedZeros:
        """Defer the formula off the pattern. Whole operands have no entries there to keep."""

        def keep(x: Any) -> Any:
            if isinstance(x, Array) and x.shape == shape:
                return _without_entries(x, len(shape))
            return x.copy() if _varies(x) else x

        kept = [keep(x) for x in operands]
        own = common_shape(self.function, (1,) * len(shape), *(x.shape for x in kept if _varies(x)))

        def at(coords: Coords) -> Dense:
            return self._evaluate(Coordinates(np.empty(len(coords[0])), coords, own), kept).data

        depth = sum(x._zeros.depth for x in kept if isinstance(x, Array) and x._zeros)
        return SignedZeros(at, own, depth + 1)

    def _fill(self, operands: Sequence[Any]) -> Any:
        # The fills are passed as vectors, since NumPy's scalar loops may round differently.
        fills = [np.array([x]) if isinstance(x, np.generic) else x for x in map(_fill_of, operands)]
        return np.asarray(self.formula(*fills)).reshape(-1)[0]

    def _outer_patterns(self, operands: Sequence[Any], fill: Any) -> Iterator[Coordinates]:
        """For each subset of the Arrays, yield the results where all of those have an entry."""
        sparse = [k for k, x in enumerate(operands) if isinstance(x, Array)]
        for count in range(1, len(sparse) + 1):
            for chosen in combinations(sparse, count):
                met = reduce(self._intersection, [_marks(operands[k]._stored) for k in chosen])
                own = [x if k in chosen else _fill_of(x) for k, x in enumerate(operands)]
                yield without_fill(self._evaluate(scalar_entries(met), own), fill)

    def _intersection(self, a: Coordinates, b: Coordinates) -> Coordinates:
        shape = common_shape(self.function, a.shape, b.shape)
        return scalar_entries(at_overlaps(self.function, np.logical_and, a, b, shape))

    def _union(self, patterns: Sequence[Coordinates], shape: Shape) -> Coordinates:
        result, *others = (
            scalar_entries(broadcast_to(self.function, pattern, shape))
            for pattern in [x for x in patterns if len(x.data)] or patterns[:1]
        )
        for other in others:
            if not union.same_pattern(result, other):  # 7.7x for x + y on 300,000 shared entries.
                result = union.overlay(_marks(result), _marks(other))
        return result

    def _evaluate(self, pattern: Coordinates, operands: Sequence[Any]) -> Coordinates:
        values = [_values_at(x, pattern) if _varies(x) else x for x in operands]
        if isinstance(self.formula, np.ufunc):  # On threads: 1.5x for exp of 300,000 entries.
            return pattern.with_data(evaluate(self.formula, *values))
        results = np.ascontiguousarray(self.formula(*values))
        is_shared = overlaps(results, (x for x in values if isinstance(x, np.ndarray)))
        return pattern.with_data(results.copy() if is_shared else results)


def _marks(entries: Coordinates) -> Coordinates:
    """Return the pattern alone, with True for every value."""
    return entries.with_data(np.ones(len(entries.data), bool))


def _are_equal(a: Array, b: Array) -> bool:
    unequal = apply("", lambda x, y: (x != y) & ((x == x) | (y == y)), a, b)
    return not (unequal._stored.data.any() or (unequal._fill and unequal.nnz < unequal.size))


def _with_commonest_fill(x: Array) -> Array:
    """Choose a better fill if most elements are stored.

    In ``x / x.sum(axis)``, for example, the fills give 0 / 0, but most unstored elements give 0.
    """
    return from_dense(x.toarray()) if 2 * x.nnz > x.size else x


def _values_at(x: Any, pattern: Coordinates) -> Dense:
    """Return the elements of a dense array or an Array, broadcast, at a pattern's positions."""
    count = len(pattern.data)
    if not count:
        return np.empty(0, x.dtype)
    if isinstance(x, np.ndarray):
        return take(*broadcast_dense_rows(x, pattern.coords, count))
    entries = x._stored
    if entries.shape == pattern.shape and union.same_pattern(entries, pattern):
        return entries.data  # No search: 64x for x + y on 300,000 shared entries.
    found = locate(entries, positions_in(entries, pattern), count)
    found += 1  # Now 0 stands for the fill.
    values = take(np.concatenate([np.array([x._fill]), entries.data]), found)
    if x._zeros:
        missing = np.flatnonzero(found == 0)
        values[missing] = x._zeros.at([index[missing] for index in pattern.coords])
    return values
