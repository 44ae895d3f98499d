"""Whether a test holds for every pair of elements of two arrays, with any fill values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sptensor._backend.cpu.arrays import take
from sptensor._backend.cpu.groups import run_labels
from sptensor._core.storage import Coordinates, to_coordinates
from sptensor._ops.reduce.ordering import blocks
from sptensor._ops.shape.reshape import reshape
from sptensor._structure.broadcast import common_shape
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.lookup import match
from sptensor._structure.union import overlay, same_pattern
from sptensor._typing import AnyStorage, Array


def all_pairs(
    function: str,
    test: Callable[[Array, Array], Array],
    storages: Sequence[AnyStorage],
    fills: Sequence[Any],
) -> bool:
    """Whether ``test(x, y)`` holds throughout two arrays that broadcast. No copy is stored.

    An entry that fails against the other array's fill must meet only entries. Counting shows that.
    """
    shape = common_shape(function, *(x.shape for x in storages))
    if 0 in shape:
        return True
    ndim = max(len(x.sparse_shape) if x.shape == shape else len(shape) for x in storages)
    padded = (reshape(function, x, (1,) * (len(shape) - len(x.shape)) + x.shape) for x in storages)
    a, b = (coalesce(sparsify_tail(to_coordinates(x), ndim)) for x in padded)
    size, (p, q) = math.prod(shape), (np.array([fill]) for fill in fills)
    if a.shape == b.shape and not same_pattern(a, b):
        # The longer one has an entry that meets a fill. If none would pass, no merge is needed:
        # 6x for equality of 1 M entries.
        data, fill, step = (a.data, q, 1) if len(a.data) >= len(b.data) else (b.data, p, -1)
        if not any(test(*(data[part], fill)[::step]).any() for part in blocks(len(data))):
            return False
        a, b = _padded(a, p, b), _padded(b, q, a)
    x, y = (a.data, b.data) if a.shape == b.shape else _overlap(function, a, b)
    if not test(x, y).all():
        return False
    covered = -x.size
    for own, met, other, step in (a, x, q, 1), (b, y, p, -1):
        copies = size // math.prod(own.shape)
        covered += own.data.size * copies
        if own.data.size * copies > met.size:
            failures = [int(np.count_nonzero(~test(*(v, other)[::step]))) for v in (own.data, met)]
            if failures[0] * copies > failures[1]:
                return False
    return covered == size or bool(test(p, q).all())


def _padded(own: Coordinates, fill: Array, other: Coordinates) -> Coordinates:
    """Return `own`, with its fill stored wherever only `other` has an entry."""
    return overlay(other.with_data(np.full(other.data.shape, fill, own.data.dtype)), own)


def _overlap(function: str, a: Coordinates, b: Coordinates) -> tuple[Array, Array]:
    """Return the values of each array at the positions where both have an entry."""
    if not len(a.data) or not len(b.data):
        return a.data[:0], b.data[:0]
    shared = [k for k, size in enumerate(a.sparse_shape) if size == b.shape[k]]
    left, right = (
        [x.coords[k] for k in shared] or [np.zeros(len(x.data), np.int32)] for x in (a, b)
    )
    runs, partners = match(function, left, right, tuple(a.shape[k] for k in shared) or (1,))
    return take(a.data, run_labels(runs)), take(b.data, partners)
