"""Unstored zeros of either sign.

Zero times a negative number is -0.0, so in ``x * w`` whole columns are not quite the fill value.
Storing them would make the array dense, and ignoring the sign would change ``1 / (x * w)``. So such
an array keeps a function that gives its unstored elements, and calls it only where a sign can show.

A function cannot be saved, nor nested without end. There the signs are listed instead, or if they
far outnumber the entries, marked as lost. An element-wise call that would show a lost sign raises.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.dense import unflatten
from sptensor._core.dtypes import kind
from sptensor._core.storage import coordinate_dtype
from sptensor._ops.reduce.ordering import blocks
from sptensor._tuning.operations import MAX_LISTED_SIGNS, MAX_LISTED_SIGNS_PER_ENTRY
from sptensor._typing import Array as Dense
from sptensor._typing import Shape
from sptensor.array_api._fills import parts_of

Coords = Sequence[Dense]


class Zeros(NamedTuple):
    """The elements that an array does not store. Each equals the fill, but for signs of zero.

    Where the array has an entry, the function may give any value.
    """

    function: Callable[[Coords], Any]
    # It broadcasts to the array's shape, and has size 1 along the axes that make no difference.
    shape: Shape
    # How many deferred operations one call goes through. It is infinite if the signs are lost, and
    # so also for all that depends on them.
    steps: float = 0

    @property
    def are_lost(self) -> bool:
        return self.steps == math.inf

    def can_list(self, nnz: int) -> bool:
        """Whether the signs are known, and few enough beside so many entries."""
        limit = MAX_LISTED_SIGNS + MAX_LISTED_SIGNS_PER_ENTRY * nnz
        return not self.are_lost and math.prod(self.shape) <= limit

    def at(self, coords: Coords) -> Dense:
        """Return the elements at positions of the array. With no axes there is one position."""
        count, dtype = len(coords[0]) if len(coords) else 1, coordinate_dtype(self.shape)
        own = [
            np.ascontiguousarray(coords[axis], dtype) if size > 1 else np.zeros(count, dtype)
            for axis, size in enumerate(self.shape, len(coords) - len(self.shape))
        ]
        with np.errstate(all="ignore"):
            return np.broadcast_to(self.function(own), count)

    def toarray(self) -> Dense:
        """Return the elements, in this object's own shape."""
        first = self.at([np.zeros(1, np.int32)] * len(self.shape))
        out = allocate.empty("the signs of the zeros", (math.prod(self.shape),), first.dtype)
        for part in blocks(len(out)):
            out[part] = self.at(unflatten(np.arange(part.start, part.stop), self.shape))
        return out.reshape(self.shape)

    def moved(self, shape: Shape, source: Callable[[Coords], Coords]) -> "Zeros":
        """Return those of a rearranged array, whose positions come from ``source(coords)``."""
        return Zeros(lambda coords: self.at(source(coords)), shape, self.steps + 1)


def listed(elements: Any) -> Zeros:
    """Return the zeros that a dense array, or one scalar, broadcasts to."""
    return Zeros(lambda coords: elements[tuple(coords)], elements.shape)


def lost(fill: Any, shape: Shape) -> Zeros:
    """Return zeros of unknown signs, which read as the fill."""
    return Zeros(lambda _: fill, shape, math.inf)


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
    """Return the scalars that equal a float or complex one."""
    parts = [own[0] for own in parts_of(np.array([fill]))][: 1 + (kind(fill.dtype) == "c")]
    choices = product(*([part, -part] if part == 0 else [part] for part in parts))
    return [np.array(choice).view(fill.dtype)[0] for choice in choices]
