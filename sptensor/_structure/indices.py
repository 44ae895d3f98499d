"""One view of the indices of COO, CSR and CSC, for algorithms that are the same for all three.

Storage *lists* an index for each entry along each sparse axis, except along a major axis, which
has `indptr` instead. COO has no `indptr`, and 1-D CSR has that of one row.
"""

from collections.abc import Sequence
from typing import Any

from sptensor._core.storage import Compressed
from sptensor._typing import AnyStorage, Array, S


def index_parts(storage: AnyStorage) -> tuple[tuple[Array, ...], Array | None]:
    """Return the listed indices, and `indptr` if there is one."""
    if isinstance(storage, Compressed):
        return (storage.indices,), storage.indptr
    return storage.coords, None


def with_parts(
    storage: S, data: Array, listed: Sequence[Array], indptr: Array | None, order: int | None
) -> S:
    """The inverse of `index_parts`: return other entries in the format and shape of `storage`."""
    arrays = listed if indptr is None else (*listed, indptr)
    return storage.with_arrays(data, arrays, storage.shape, order)  # type: ignore[return-value]


def split_major(storage: AnyStorage, per_axis: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """Return the item for the major axis, or 0 if there is none, and those for the listed axes."""
    axis = storage.major_axis
    return (0, per_axis) if axis is None else (per_axis[axis], (per_axis[1 - axis],))
