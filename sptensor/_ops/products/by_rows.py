"""Sparse times dense for a backend whose only product kernel takes CSR."""

import numpy as np

from sptensor._core.storage import Compressed, Coordinates
from sptensor._structure.convert import sparsify_tail, to_compressed
from sptensor._typing import AnyStorage, Array, Shape


def times_dense_by_rows(
    function: str, a: AnyStorage, b: Array, shape: Shape, out: Array | None
) -> Array:
    """Return a @ b, in `out` if the kernel can write there."""
    backend, matrix = a.backend, _as_csr(function, a)
    b = backend.as_contiguous(backend.cast_dense(b, a.data.dtype))
    inputs = (b, matrix.data, *matrix.index_arrays)
    if out is None or not out.flags.c_contiguous or backend.overlaps(out, inputs):
        out = backend.empty(function, shape, a.data.dtype)
    if out.size:
        backend.csr_times_dense(out, matrix, b)
    return out


def _as_csr(function: str, a: AnyStorage) -> Compressed:
    """Convert to CSR without merging duplicates, so that half types round only once."""
    if not isinstance(a, Coordinates) or not a.data.size:
        return to_compressed(function, a, "csr")
    backend, a = a.backend, sparsify_tail(a, len(a.shape))
    if len(a.shape) == 1:
        indptr = backend.to_device_of(np.array([0, len(a.data)]), a.data)
        return Compressed("csr", a.data, a.coords[0], indptr, a.shape)
    by_row = backend.argsort_entries(a.coords[:1], a.shape[:1], distinct=False, compress=True)
    data, columns = (backend.take(x, by_row.order) for x in (a.data, a.coords[1]))
    assert by_row.indptr is not None
    return Compressed("csr", data, columns, by_row.indptr, a.shape)
