"""The index of a scatter, on a GPU."""

from typing import Any

import numpy as np

from sptensor._arguments.shapes import MAX_AXIS_SIZE
from sptensor._backend.cpu.scatter_index import ScatterIndex, check_vector
from sptensor._backend.cuda import arrays, indices, sort
from sptensor._backend.cuda.arrays import GpuArray
from sptensor._core.storage import coordinate_dtype
from sptensor._tuning.backend import MAX_GPU_SCANNED_ENTRIES


class GpuScatterIndex(ScatterIndex):
    """A `ScatterIndex` whose `index` is on the GPU. `given` may be on the host."""

    __slots__ = ("_extremes",)

    groups: Any
    _extremes: tuple[int, int]

    def extremes(self) -> tuple[int, int]:
        """Return the minimum and maximum, which are cached because finding them synchronizes."""
        if not hasattr(self, "_extremes"):
            narrows = self.index.itemsize > 4 and len(self.index) > MAX_GPU_SCANNED_ENTRIES
            narrowed = arrays.uninitialised(len(self.index), np.int32) if narrows else None
            low, high = self._extremes = indices.extremes(self.index, narrowed)
            if narrowed is not None and low >= 0 and high < 2**31:
                self.index = narrowed
        return self._extremes

    def inferred_size(self) -> int:
        return min(max(self.extremes()[1] + 1, 0), MAX_AXIS_SIZE)

    def error(self, size: int) -> IndexError:
        self.given = arrays.to_host(self.given)
        return super().error(size)

    def check(self, size: int) -> None:
        if self.groups is None and (self.extremes()[0] < 0 or self.extremes()[1] >= size):
            raise self.error(size)

    def planned(self, size: int, fixed: bool) -> ScatterIndex:
        self.check(size)
        owned = arrays.cast_dense(self.index, coordinate_dtype([size]))
        owned = arrays.copy_array(owned) if owned is self.index else owned
        groups: Any = sort.group(owned, size)
        return GpuScatterIndex(self.function, "", owned, owned, groups, size, fixed)

    def broadcast(self, shape: tuple[int, ...]) -> GpuArray:
        if self.given.shape == shape:
            return self.index
        return indices.as_kernel_index(
            arrays.broadcast_to(self.index.reshape(self.given.shape), shape)
        )


def as_scatter_index(
    function: str, what: str, index: Any, any_rank: bool = False
) -> GpuScatterIndex:
    """Wrap a host array or a CuPy array on the current GPU, or reuse the index of a plan."""
    if isinstance(index, GpuScatterIndex):
        plan = index.groups, index.size, index.fixed
        return GpuScatterIndex(function, what, index.index, index.index, *plan)
    given = indices.as_integers(function, what, index)
    if not any_rank:
        check_vector(function, what, given)
    return GpuScatterIndex(function, what, given, indices.as_kernel_index(given))
