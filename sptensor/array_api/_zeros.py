"""The signs of unstored zeros.

Zero times a negative number is -0.0. So in ``x * w``, for a row `w`, the unstored elements of some
columns are -0.0 and the others 0.0, which one fill value cannot say. Storing them would make the
result dense, and ignoring the sign would change ``1 / (x * w)``.

Such an array has `SignedZeros`, a function from coordinates to its unstored elements. Each
operation wraps its operands' functions in a new one, and nothing calls them until a sign can show.

A function cannot be saved, nor nested without limit. It is then evaluated to a dense table. If that
would be far larger than the entries, the signs are *lost*: the zeros read as the fill value, and an
element-wise function whose result depends on them raises.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.dense import flat_index, unflatten
from sptensor._backend.cpu.groups import group_coordinates
from sptensor._core.dtypes import kind
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.indexing.parse import Subscript
from sptensor._ops.reduce.ordering import blocks
from sptensor._structure.lookup import locate
from sptensor._tuning.operations import MAX_LISTED_SIGNS, MAX_LISTED_SIGNS_PER_ENTRY
from sptensor._typing import Array as Dense
from sptensor._typing import DType, Shape
from sptensor.array_api._fills import parts_of

Coords = Sequence[Dense]


class SignedZeros(NamedTuple):
    """The elements that an array does not store. Each equals the fill, but for signs of zero."""

    # Where the array has an entry, this may give any value.
    function: Callable[[Coords], Any]
    # It broadcasts to the array's shape, and has size 1 along the axes where no sign varies.
    shape: Shape
    # How many functions one call goes through. Infinity marks lost signs, so that whatever is
    # derived from those is lost too.
    depth: float = 0

    @classmethod
    def from_table(cls, elements: Any) -> "SignedZeros":
        """Return the zeros that a dense array, or one scalar, broadcasts to."""
        return cls(lambda coords: elements[tuple(coords)], elements.shape)

    @classmethod
    def lost(cls, fill: Any, shape: Shape) -> "SignedZeros":
        """Return zeros of unknown signs, which read as the fill."""
        return cls(lambda _: fill, shape, math.inf)

    @property
    def are_lost(self) -> bool:
        return self.depth == math.inf

    def fit_table(self, nnz: int, shape: Shape | None = None) -> bool:
        """Whether the signs are known, and a table of them is small beside `nnz` entries."""
        size = math.prod(self.shape if shape is None else shape)
        return not self.are_lost and size <= MAX_LISTED_SIGNS + MAX_LISTED_SIGNS_PER_ENTRY * nnz

    def at(self, coords: Coords) -> Dense:
        """Return the elements at positions of the array. With no axes there is one position."""
        count, dtype = len(coords[0]) if len(coords) else 1, coordinate_dtype(self.shape)
        own = [
            np.ascontiguousarray(coords[axis], dtype) if size > 1 else np.zeros(count, dtype)
            for axis, size in enumerate(self.shape, len(coords) - len(self.shape))
        ]
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.function(own), count)

    def to_table(self) -> Dense:
        """Return the elements as a dense array of `shape`."""
        first = self.at([np.zeros(1, np.int32)] * len(self.shape))
        out = allocate.empty("the signs of the zeros", (math.prod(self.shape),), first.dtype)
        for part in blocks(len(out)):
            out[part] = self.at(unflatten(np.arange(part.start, part.stop), self.shape))
        return out.reshape(self.shape)

    # Each of the following returns the zeros of one operation's result.

    def rearranged(self, shape: Shape, source: Callable[[Coords], Coords]) -> "SignedZeros":
        """The result's element at `coords` is the operand's at ``source(coords)``."""
        return SignedZeros(lambda coords: self.at(source(coords)), shape, self.depth + 1)

    def cast(self, dtype: DType) -> "SignedZeros":
        return SignedZeros(lambda at: self.at(at).astype(dtype), self.shape, self.depth + 1)

    def triangle(self, shape: Shape, k: int, upper: bool, zero: Any) -> "SignedZeros":
        """`tril` or `triu` of an array of `shape`."""

        def at(coords: Coords) -> Dense:
            offsets = coords[-1] - coords[-2]
            return np.where(offsets >= k if upper else offsets <= k, self.at(coords), zero)

        return SignedZeros(at, (*self.shape[:-2], *shape[-2:]), self.depth + 1)

    def selected(self, subscript: Subscript) -> "SignedZeros":
        """``x[subscript]``."""
        shape, spans, result_axes, fancy_indices, _ = subscript

        def source(coords: Coords) -> Coords:
            count, found = len(coords[0]) if coords else 1, {}
            for axis, span in spans.items():
                steps = coords[result_axes[axis]] if len(span) > 1 else np.zeros(count, int)
                found[axis] = span.start + steps.astype(np.int64) * (span.step if span[1:] else 1)
            for axes, indices, own in fancy_indices:
                points = flat_index([coords[k] for k in own], [shape[k] for k in own], count)
                found |= {axis: index[points] for axis, index in zip(axes, indices, strict=True)}
            return [found[axis] for axis in sorted(found)]

        varying = {k for axis, k in result_axes.items() if self.shape[axis] > 1}
        varying.update(k for fancy in fancy_indices for k in fancy.result_axes)
        return self.rearranged(tuple(n if k in varying else 1 for k, n in enumerate(shape)), source)

    def assigned(self, sizes: Shape, subscript: Subscript, given: "SignedZeros") -> "SignedZeros":
        """``x[subscript] = given``, for an `x` of the shape `sizes`."""
        shape, spans, result_axes, fancy_indices, _ = subscript

        def at(coords: Coords) -> Dense:
            # Find which positions are in the selection, and their places in it.
            count = len(coords[0])
            inside, places = np.ones(count, bool), [np.zeros(count, int)] * len(shape)
            for axis, span in spans.items():
                steps, rest = np.divmod(
                    coords[axis] - np.int64(span.start), span.step if span[1:] else 1
                )
                inside &= (rest == 0) & (steps >= 0) & (steps < len(span))
                if axis in result_axes:
                    places[result_axes[axis]] = steps
            for axes, indices, own in fancy_indices:
                extent = tuple(sizes[axis] for axis in axes)
                points, runs, order = group_coordinates(indices, extent)
                last = runs[1:] - 1 if order is None else order[runs[1:] - 1]  # The last one wins.
                found = locate(
                    Coordinates(last, points, extent, CANONICAL), [coords[k] for k in axes], count
                )
                inside &= found >= 0
                for k, index in zip(
                    own, unflatten(last[found], [shape[k] for k in own]), strict=True
                ):
                    places[k] = index
            out = self.at(coords).copy()
            out[inside] = given.at([index[inside] for index in places])
            return out

        return SignedZeros(at, sizes, 1 + self.depth + given.depth)


def concatenated(
    parts: Sequence[SignedZeros], sizes: Sequence[int], axis: int, dtype: DType
) -> SignedZeros:
    """Return the zeros of arrays joined along an axis, on which they have `sizes`."""
    starts = np.cumsum([0, *sizes])

    def at(coords: Coords) -> Dense:
        numbers = starts.searchsorted(coords[axis], "right") - 1
        out = np.empty(len(numbers), dtype)
        for k in np.unique(numbers):
            within = [index[numbers == k] for index in coords]
            within[axis] = within[axis] - starts[k]
            out[numbers == k] = parts[k].at(within)
        return out

    shape = [max(own) for own in zip(*(x.shape for x in parts if x.shape), strict=True)]
    shape[axis] = int(starts[-1])
    return SignedZeros(at, tuple(shape), 1 + max(x.depth for x in parts))


def to_signs(elements: Dense) -> Dense:
    """Return a byte for each element: 1 for a negative real part, plus 2 for an imaginary one."""
    real, imag = (np.signbit(part).view(np.uint8) for part in parts_of(elements))
    return real | imag << 1


def from_signs(signs: Dense, fill: Any) -> Dense:
    """Return copies of the fill, whose parts that are zero take their signs from `to_signs`."""
    elements = np.full(signs.shape, fill, fill.dtype)
    for bit, part in enumerate(parts_of(elements)):
        if not part.any():
            part[...] = np.where(signs >> bit & 1, -0.0, 0.0)
    return elements


def with_each_sign(fill: Any) -> list[Any]:
    """Return the fill with each choice of sign for its parts that are zero: up to four scalars."""
    parts = [own[0] for own in parts_of(np.array([fill]))][: 1 + (kind(fill.dtype) == "c")]
    choices = product(*([part, -part] if part == 0 else [part] for part in parts))
    return [np.array(choice).view(fill.dtype)[0] for choice in choices]
