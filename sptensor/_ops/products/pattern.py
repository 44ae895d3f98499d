"""The positions of an array's entries, with the sorts that many products with it can share."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from sptensor._core.kernels.indices import UNSORTED
from sptensor._core.storage import coordinate_dtype
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage, Array

Axes = tuple[int, ...]


class Pattern:
    """Validated storage, whose values are ignored, with a cache of its sorts and indices, `memo`.

    The cache's keys use the axes' `names`, not their numbers, so a transpose can share it. It holds
    none of the storage's own arrays, and so does not keep them alive. For CSC with 1 M entries
    times 16 to 64 columns it gains 2.4x to 3.9x, of which keeping the sorted values gives 1.15x.
    """

    def __init__(
        self, storage: AnyStorage, memo: dict[Any, Any], names: Sequence[Hashable]
    ) -> None:
        self.storage, self.backend, self.count = storage, storage.backend, len(storage.data)
        self._memo, self._names = memo, names

    def cached(self, what: str, axes: Axes, make: Callable[[], Any]) -> Any:
        key = what, *[self._names[axis] for axis in axes]
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def index(self, axis: int, by: Axes = ()) -> Array:
        """Return each entry's position along `axis`, after a stable sort by some axes."""
        storage = self.storage
        if (order := self.order(by)) is not None:
            return self.cached(
                "index", (axis, *by), lambda: self.backend.take(self.index(axis), order)
            )
        if axis != storage.major_axis:
            return storage.indices_along(axis)
        return self.cached("index", (axis,), lambda: storage.indices_along(axis))

    def order(self, by: Axes) -> Array | None:
        """Return the entries' numbers after a stable sort by these axes, or None if none moves."""
        if by in ((), (self.storage.major_axis,)):
            return None
        return self.cached("sort", by, lambda: self._sort(by))[0]

    def indptr(self, axis: int) -> Array:
        """Return where each position along `axis` starts, after a sort by it."""
        if axis == self.storage.major_axis:
            return self.storage.index_arrays[1]
        return self.cached("sort", (axis,), lambda: self._sort((axis,)))[1]

    def values(self, given: Array, by: Axes) -> Array:
        """Return `given` in the order of a sort, from the cache if it equals the last call's."""
        if (order := self.order(by)) is None:
            return given
        if not isinstance(given, np.ndarray) or given.itemsize > 8:
            return self.backend.take(given, order)
        key, bits = (
            ("values", *[self._names[axis] for axis in by]),
            given.view(f"u{given.itemsize}"),
        )
        last, moved = self._memo.get(key, (None, None))
        if last is None or last.dtype != bits.dtype or not np.array_equal(last, bits):
            last = bits.copy()
            self._memo[key] = last, (moved := self.backend.take(last, order))
        return moved.view(given.dtype)

    def _coords(self, axes: Axes) -> tuple[list[Array], list[int]]:
        sizes = [self.storage.shape[axis] for axis in axes]
        dtype = coordinate_dtype(sizes)
        return [self.backend.cast_dense(self.index(axis), dtype) for axis in axes], sizes

    def _sort(self, by: Axes) -> tuple[Array | None, Array | None]:
        coords, sizes = self._coords(by)
        if self.backend.order_of(tuple(coords), self.count) != UNSORTED:
            return None, self.backend.compress_rows(coords[0], sizes[0]) if len(by) == 1 else None
        entries = self.backend.argsort_entries(coords, sizes, distinct=False, compress=len(by) == 1)
        return entries.order, entries.indptr

    def has_duplicates(self) -> bool:
        def find() -> bool:
            return len(coalesce(self.storage.with_data(self.index(0))).data) < self.count

        return bool(self.cached("duplicates", (), find))

    def merged_indptr(self) -> Array:
        """Return where each row of a matrix would start if its duplicates were merged."""

        def find() -> Array:
            merged = Pattern(coalesce(self.storage.with_data(self.index(1))), {}, (0, 1))
            return self.backend.copy_array(merged.indptr(0))

        return self.cached("merged indptr", (0, 1), find)

    def first_entries(self) -> Array:
        """Return for each entry the number of the first one at its position."""

        def find() -> Array:
            backend = self.backend
            axes = tuple(range(len(self.storage.sparse_shape)))
            entries = backend.argsort_entries(*self._coords(axes), distinct=True)
            order, runs = entries.order, entries.runs
            firsts = order
            if runs is not None:
                labels = backend.expand_indptr(runs, self.count, runs.dtype)
                firsts = backend.take(order, backend.take(runs, labels))
            inverse = backend.argsort_entries([order], [self.count], distinct=False).order
            return backend.take(firsts, inverse)

        return self.cached("first", (), find)


class EdgeList(Pattern):
    """A graph's edges, for one product. A repeated edge is no duplicate, but counts each time."""

    def has_duplicates(self) -> bool:
        return False
