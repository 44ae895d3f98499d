"""The interface that every backend implements. A storage's own is `storage.backend`.

Code that runs on either device calls only these functions. An operation with no GPU kernel calls
`require_cpu` first, and may then use `_backend.cpu` and the kernels of `_core` directly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates
from sptensor._typing import AnyStorage, Array, DType, Shape

if TYPE_CHECKING:
    from sptensor._backend.cpu.scatter_index import ScatterIndex
    from sptensor._backend.cpu.sort import Duplicates, EntryOrder, SortedEntries

# (function, storage, axis): the dense sum over all other axes, or over all of them for None.
VectorSum = Callable[[str, AnyStorage, int | None], Array]


class Call(Protocol):
    """The context manager of one call, which makes its device current and synchronizes streams."""

    function: str
    backend: Backend

    def __enter__(self) -> Self: ...

    def __exit__(self, kind: object, error: object, traceback: object, /) -> None: ...

    def borrow(self, what: object, value: Any) -> Any:
        """Return another library's GPU array as the backend's own, and other values unchanged."""

    def values(self, what: object, value: Any, dtype: DType | None = None) -> Array:
        """Return an argument as an array on this device, with a supported dtype, in any layout."""

    def writable(self, out: Arg) -> Array:
        """Return the caller's output array, after checking that it is writable."""

    def allocate_like(self, value: Any) -> None:
        """Take GPU memory from the library that owns `value`, for the rest of the call."""


class Backend(Protocol):
    HAS_SOFTMAX: bool  # If false, `sptensor.torch` composes a softmax from scatters.
    MULTIPLIES_ANY_FORMAT: bool  # If false, a matrix is converted for `csr_times_dense`.
    SHARES_WITH_SCIPY: bool  # Whether SciPy can share the values, which SciPy may reorder.
    # None if the backend has all the kernels that `_ops/reduce` calls. Otherwise this is its only
    # reduction, and a sum that leaves more axes is done by merging duplicates.
    sum_to_vector: VectorSum | None

    # Dense arrays

    def as_values(
        self, function: str, what: object, value: Any, dtype: DType | None = None
    ) -> Array:
        """Return an argument that is on this device as an array with a supported dtype."""

    def empty(self, function: str, shape: Shape, dtype: DType, zeroed: bool = False) -> Array:
        """Allocate a result. If it is too large, raise a MemoryError that names `function`."""

    def zeros_like(self, array: Array, /) -> Array: ...

    def broadcast_to(self, array: Array, shape: Shape, /) -> Array: ...

    def copy_array(self, array: Array) -> Array:
        """Return a C-contiguous copy."""

    def copy_strided(self, values: Array, /) -> Array:
        """As `copy_array`, for a strided view of numbers."""

    def as_contiguous(self, array: Array) -> Array:
        """Return the array, or a copy if it is not C-contiguous and aligned."""

    def cast_dense(self, array: Array, dtype: DType) -> Array:
        """Cast the array to `dtype`, without a copy if it already has that dtype."""

    def take(self, array: Array, order: Array) -> Array:
        """Return array[order], for a contiguous array and trusted positions."""

    def overlaps(self, array: Array, others: Iterable[Array]) -> bool:
        """Whether `array` may share memory with any of the others."""

    def is_writable(self, array: Array) -> bool: ...

    def readonly_view(self, index: Array, /) -> Array:
        """Return stored indices in a form through which users cannot change them."""

    def to_host(self, array: Array) -> Array:
        """Return the array in host memory, as a NumPy array."""

    def to_device_of(self, array: Array, neighbour: Array) -> Array:
        """Move a NumPy array to the device of `neighbour`."""

    def evaluate(self, ufunc: np.ufunc, *inputs: Any, out: Array | None = None) -> Any:
        """Return ufunc(*inputs), for scalars and arrays of one shape."""

    def round_decimals(self, array: Array, decimals: int) -> Array: ...

    def any_exceeds(self, values: Array, limit: float) -> bool:
        """Whether any magnitude is above `limit`. NaN is ignored."""

    def nonzero_rows(self, values: Array, /) -> Array:
        """Return, for each row, whether it has a nonzero element."""

    # Indices that users give

    def as_integers(self, function: str, what: object, value: Any, floats: bool = False) -> Array:
        """Return `value` as an integer array. `floats` also accepts whole floats."""

    def inferred_size(self, index: Array) -> int:
        """Return the largest index plus one."""

    def checked_index(self, index: Array, size: int, dtype: DType, share: bool) -> Array | None:
        """Return `index` ready to be stored, or None if it has a value outside [0, size)."""

    def checked_indptr(
        self, function: str, what: Arg, given: Array, count: int, share: bool
    ) -> Array:
        """Return pointers to `count` entries ready to be stored, or raise ValueError."""

    def out_of_range(self, function: str, what: object, index: Array, size: int, bound: str) -> str:
        """Describe the first index outside [0, size)."""

    # Stored entries

    def order_of(
        self, coords: tuple[Array, ...], count: int, indptr: Array | None = None, /
    ) -> int:
        """Return UNSORTED, SORTED or CANONICAL."""

    def argsort_entries(
        self,
        coords: Sequence[Array],
        sizes: Sequence[int],
        *,
        distinct: bool,
        compress: bool = False,
    ) -> EntryOrder:
        """Find the stable order of one or more entries by position."""

    def sort_entries(
        self,
        coords: Sequence[Array],
        sizes: Sequence[int],
        values: Array,
        *,
        duplicates: Duplicates,
        compress: bool = False,
        last_is_sorted: bool = False,
    ) -> SortedEntries:
        """Sort one or more entries by position, stably, into new arrays.

        Duplicates stay apart ("keep"), share a position but keep their values ("group"), or are
        added up ("sum"). Only "group" gives `runs`. `compress` turns the first axis into `indptr`.
        `last_is_sorted` promises that entries which tie on the other axes are already in order.
        """

    def distinct_positions(self, coords: Sequence[Array]) -> tuple[list[Array], Array | None]:
        """Return each position of sorted entries once, and their `EntryOrder.runs`."""

    def sum_runs(self, values: Array, runs: Array | None, order: Array | None) -> Array:
        """Return a new array with the sum of each run of values[order]."""

    def compress_rows(self, rows: Array, row_count: int) -> Array:
        """Return the pointers for sorted row indices."""

    def expand_indptr(self, indptr: Array, count: int, dtype: DType) -> Array:
        """Return the major index of each of the `count` entries."""

    def try_transpose(self, storage: Compressed) -> Compressed | None:
        """Return the matrix in the other compressed format, or None if there is no fast path."""

    def tail_coords(self, storage: Coordinates, block: Shape, dtype: DType) -> list[Array]:
        """Return coordinates for each element of `block`, the leading axes of the values."""

    def compress(
        self, arrays: Sequence[Array], mask: Array, indptr: Array | None = None, /
    ) -> tuple[Sequence[Array], Array | None]:
        """Stream compaction: return each array[mask] and the new `indptr`.

        If every entry is kept, `arrays` itself is returned.
        """

    def from_dense(self, array: Array) -> Coordinates: ...

    def to_dense(
        self, storage: AnyStorage, fortran: bool = False, function: str = "toarray"
    ) -> Array: ...

    def overwrite(self, out: Array, storage: AnyStorage) -> None:
        """Write the dense form of `storage` to `out`, which may have any layout."""

    # Products

    def csr_times_dense(self, out: Array, a: Compressed, b: Array) -> None:
        """out = a @ b, for contiguous arrays of one dtype."""

    def sddmm(self, function: str, pattern: AnyStorage, a: Array, b: Array, dtype: DType) -> Array:
        """Return the element of a @ b at each of the pattern's entries."""

    # Scatter. An `index` is the `ScatterIndex` of the same backend

    def as_scatter_index(
        self, function: str, what: str, index: Any, any_rank: bool = False
    ) -> ScatterIndex:
        """Wrap an index array, or reuse the `ScatterIndex` of a plan."""

    def scatter_add(
        self,
        out: Array,
        axis: int,
        axes: Sequence[Any],
        entries: Shape,
        values: Array,
        deterministic: bool,
    ) -> None:
        """Add `values`, which share no memory with `out`, at the checked index of each axis."""

    def scatter_sum(self, index: Any, values: Array, size: int, deterministic: bool, /) -> Array:
        """Check the index, and return the sum of each group of rows, as np.add.at gives it."""

    def scatter_reduce(
        self, op: str, index: Any, values: Array, size: int, axis: int, fill: object, /
    ) -> Array:
        """Reduce the slices of `values` along `axis`, by a checked index.

        Dtypes are those of NumPy's reductions. Sums and means are added in 64 bits, and round once.
        """
