"""Conversion among COO, CSR and CSC, and permuting axes."""

from sptensor._arguments import formats
from sptensor._arguments.messages import relabel_errors
from sptensor._backend.transfer import to_device
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, to_coordinates
from sptensor._structure import empty
from sptensor._structure.coalesce import coalesce
from sptensor._typing import AnyStorage, S

_TRANSPOSED_FORMAT = {"csr": "csc", "csc": "csr"}


def convert(function: str, storage: AnyStorage, format: str) -> AnyStorage:
    if format == "coo":
        return to_coordinates(storage)
    return to_compressed(function, storage, format)


def compressed_format(storage: AnyStorage) -> str:
    """Return the storage's own format if that is compressed, and otherwise "csr"."""
    return "csc" if storage.format == "csc" else "csr"


def to_compressed(function: str, storage: AnyStorage, format: str) -> Compressed:
    """Return `storage` if it has this format, and otherwise storage with values of its own.

    As in SciPy, coming from COO merges duplicates, and going between CSR and CSC keeps them.
    """
    if isinstance(storage, Compressed):
        if storage.format == format:
            return storage
        if (transposed := storage.backend.try_transpose(storage)) is not None:
            return transposed
    with relabel_errors(function):
        return _compress(function, storage, format)


def _compress(function: str, storage: AnyStorage, format: str) -> Compressed:
    backend, shape = storage.backend, storage.shape
    formats.check_compressible(function, format, shape)
    flat = sparsify_tail(to_coordinates(storage), len(shape))
    if not len(flat.data):
        no_entries = empty.empty_compressed(function, format, shape, flat.data.dtype)
        return to_device(function, no_entries, storage.device)
    if len(shape) == 1:
        coords = [backend.zeros_like(flat.coords[0]), flat.coords[0]]
        flat = Coordinates(flat.data, coords, (1, *shape), flat.known_order)
    elif format == "csc":
        flat = Coordinates(flat.data, flat.coords[::-1], shape[::-1])

    from_coo = isinstance(storage, Coordinates)
    if from_coo and flat.order == CANONICAL:  # Skipping the sort gains 3x for 1 M entries.
        indices = backend.cast_dense(flat.coords[1], coordinate_dtype(flat.shape[1:]))
        indptr = backend.compress_rows(flat.coords[0], flat.shape[0])
        return Compressed(format, backend.copy_array(flat.data), indices, indptr, shape, CANONICAL)
    # A stable sort can skip the last axis if that is in order already: 1.2x for 1 M entries.
    last_is_sorted = (
        not isinstance(storage, Coordinates) or storage.permuted or storage.known_order == CANONICAL
    )
    entries = backend.sort_entries(
        flat.coords,
        flat.shape,
        flat.data,
        duplicates="sum" if from_coo else "keep",
        compress=True,
        last_is_sorted=last_is_sorted,
    )
    assert entries.indptr is not None
    order = CANONICAL if from_coo or storage.known_order == CANONICAL else None
    return Compressed(format, entries.values, entries.coords[0], entries.indptr, shape, order)


def sparsify_tail(storage: S, sparse_ndim: int) -> S:
    """Make the first axes of any dense tail sparse, with an entry for each of their elements."""
    extra = sparse_ndim - len(storage.sparse_shape)
    if extra <= 0:
        return storage
    assert isinstance(storage, Coordinates)
    block = storage.data.shape[: extra + 1]
    dtype = coordinate_dtype(storage.shape[:sparse_ndim])
    coords = storage.backend.tail_coords(storage, block, dtype)
    data = storage.data.reshape(len(coords[0]), *storage.shape[sparse_ndim:])
    order = CANONICAL if storage.known_order == CANONICAL else None
    return storage.with_arrays(data, coords, storage.shape, order)


def scalar_entries(storage: AnyStorage) -> Coordinates:
    """Return canonical COO storage with no dense tail."""
    return coalesce(sparsify_tail(to_coordinates(storage), len(storage.shape)))


def merged_scalars(storage: AnyStorage) -> AnyStorage:
    """Return canonical storage of the same format, with no dense tail."""
    return coalesce(sparsify_tail(storage, len(storage.shape)))


def transpose(storage: AnyStorage, axes: tuple[int, ...]) -> AnyStorage:
    """Permute the axes. Dense axes that would come before a sparse one become sparse."""
    if axes == tuple(range(len(axes))):
        return storage
    shape = tuple([storage.shape[axis] for axis in axes])
    if isinstance(storage, Compressed):
        parts = storage.data, storage.indices, storage.indptr
        return Compressed(_TRANSPOSED_FORMAT[storage.format], *parts, shape, storage.known_order)
    sparse = len(storage.coords)
    while sparse and max(axes[:sparse]) >= sparse:
        sparse += 1
    storage = sparsify_tail(storage, sparse)
    data = storage.backend.as_contiguous(
        storage.data.transpose(0, *(axis - sparse + 1 for axis in axes[sparse:]))
    )
    coords = [storage.coords[axis] for axis in axes[:sparse]]
    return Coordinates(
        data, coords, shape, None, storage.permuted or storage.known_order == CANONICAL
    )
