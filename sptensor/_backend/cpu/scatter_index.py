"""The index of a scatter: which row each value goes to."""

from typing import Any

import numpy as np

from sptensor._arguments import indices
from sptensor._backend.cpu.groups import Groups, group, run_labels
from sptensor._backend.cpu.ufuncs import reduce_all
from sptensor._core.runtime.pages import seal
from sptensor._tuning.backend import MIN_PARALLEL_REDUCE_SIZE
from sptensor._typing import Array


class ScatterIndex:
    """A scatter's index, both as the user gave it (`given`) and as kernels take it (`index`).

    That of a plan also has `groups` and a `size`, which is `fixed` if the user chose it. `function`
    and `what` name the call and the argument in errors.
    """

    __slots__ = (
        "bound",
        "checked",
        "fixed",
        "function",
        "given",
        "groups",
        "index",
        "size",
        "what",
    )

    def __init__(
        self,
        function: str,
        what: str,
        given: Array,
        index: Array,
        groups: Groups | None = None,
        size: int = 0,
        fixed: bool = False,
    ) -> None:
        self.function, self.what, self.given, self.index = function, what, given, index
        self.groups, self.size, self.fixed = groups, size, fixed
        self.bound, self.checked = "there are {} rows", groups is not None

    def rows(self, size: int | None, bound: str) -> int:
        """Return the number of output rows: `size` if given, and otherwise the inferred number.

        `bound` is a template for errors that says where `size` comes from, as "'size' is {}".
        """
        if size is None:
            return self.size if self.groups else self.inferred_size()
        self.bound = bound
        if self.fixed and size != self.size:
            raise ValueError(
                f"{self.function}: {self.what} is a plan for {self.size} rows, "
                f"but {bound.format(size)}"
            )
        if size < self.size:
            raise self.error(size)
        return size

    def inferred_size(self) -> int:
        if len(self.index) < MIN_PARALLEL_REDUCE_SIZE:
            return indices.inferred_size(self.index)
        # Threads gain 1.1x for the whole of a sum of 2 M values.
        return indices.inferred_size(reduce_all(np.maximum, self.index))

    def error(self, size: int) -> IndexError:
        bound = self.bound.format(size)
        return IndexError(indices.out_of_range(self.function, self.what, self.given, size, bound))

    def check(self, size: int) -> None:
        """Replace the index with a copy that is known to be in range."""
        if not self.checked:
            if (copy := indices.checked_copy(self.index, size)) is None:
                raise self.error(size)
            self.index, self.checked = copy, True

    def planned(self, size: int, fixed: bool) -> "ScatterIndex":
        """Return a checked copy of the index, with its groups."""
        self.check(size)
        copy = seal(self.index)
        return ScatterIndex(self.function, "", copy, copy, group(copy, size), size, fixed)

    def broadcast(self, shape: tuple[int, ...]) -> Array:
        """Return the index broadcast to `shape`, as a vector."""
        if self.given.shape == shape:
            return self.index
        return indices.as_kernel_index(np.broadcast_to(self.index.reshape(self.given.shape), shape))

    def renumbered(self, size: int) -> tuple["ScatterIndex", int]:
        """Return a checked index with its unused rows left out, and how many rows remain."""
        groups = self.groups or group(self.index, size)
        index = run_labels(groups.runs, groups.order)
        return ScatterIndex(self.function, self.what, index, index), len(groups.targets)


def check_vector(function: str, what: str, index: Array) -> None:
    if index.ndim != 1:
        raise ValueError(f"{function}: {what} must have 1 dimension, but has shape {index.shape}")


def as_scatter_index(function: str, what: str, index: Any, any_rank: bool = False) -> ScatterIndex:
    """Wrap an index array, or reuse the `ScatterIndex` of a plan."""
    if type(index) is ScatterIndex:
        return ScatterIndex(
            function, what, index.index, index.index, index.groups, index.size, index.fixed
        )
    given = indices.as_integers(function, what, index)
    if not any_rank:
        check_vector(function, what, given)
    return ScatterIndex(function, what, given, indices.as_kernel_index(given))
