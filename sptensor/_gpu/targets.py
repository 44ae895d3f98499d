"""The index of a scatter, on a GPU."""

from typing import Any

from sptensor._core.storage import coordinate_dtype
from sptensor._gpu import arrays, indices, sort
from sptensor._gpu.arrays import GpuArray
from sptensor._gpu.calls import Call
from sptensor._ops.shapes import LONGEST_AXIS
from sptensor._ops.targets import Targets, check_vector


class GpuTargets(Targets):
    """`index` is on the GPU, wherever it was `given`."""

    __slots__ = ("_extremes",)

    groups: Any
    _extremes: tuple[int, int]

    def extremes(self) -> tuple[int, int]:
        """Return the least and greatest index. Finding them waits for the GPU, so it is once."""
        if not hasattr(self, "_extremes"):
            self._extremes = indices.extremes(self.index)
        return self._extremes

    def inferred_size(self) -> int:
        return min(max(self.extremes()[1] + 1, 0), LONGEST_AXIS)

    def error(self, size: int) -> IndexError:
        self.given = arrays.download(self.given)
        return super().error(size)

    def check(self, size: int) -> None:
        if self.groups is None and (self.extremes()[0] < 0 or self.extremes()[1] >= size):
            raise self.error(size)

    def runs(self, size: int) -> sort.Runs:
        """Return the groups of a checked index: a plan's, or new ones."""
        return self.groups or sort.group(self.index, size)

    def planned(self, size: int, fixed: bool) -> Targets:
        self.check(size)
        owned = arrays.cast(self.index, coordinate_dtype([size]))
        owned = arrays.copy(owned) if owned is self.index else owned
        groups: Any = sort.group(owned, size)
        return GpuTargets(self.function, "", owned, owned, groups, size, fixed)

    def spread(self, shape: tuple[int, ...]) -> GpuArray:
        """Return the index broadcast to `shape`, as a vector."""
        if self.given.shape == shape:
            return self.index
        return indices.for_kernels(arrays.broadcast_to(self.index.reshape(self.given.shape), shape))


def as_targets(call: Call, what: str, index: Any, any_rank: bool = False) -> GpuTargets:
    """Take an index array, or the `GpuTargets` of a plan."""
    if isinstance(index, GpuTargets):
        plan = index.groups, index.size, index.fixed
        return GpuTargets(call.function, what, index.index, index.index, *plan)
    return from_array(call.function, what, call.borrow(what, index), any_rank)


def from_array(function: str, what: str, index: Any, any_rank: bool = False) -> GpuTargets:
    """Take an index that is CuPy's on the current GPU, or on the host."""
    given = indices.as_integers(function, what, index)
    if not any_rank:
        check_vector(function, what, given)
    return GpuTargets(function, what, given, indices.for_kernels(given))
