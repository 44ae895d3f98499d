"""The sparse arrays of SciPy, PyTorch and pydata/sparse, taken apart for a constructor.

Those libraries are never imported here: if one of their arrays exists, they already have been.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from sptensor._backend.devices import is_device_array
from sptensor._ops.construct import tensors
from sptensor._tuning.structure import affords_pointers
from sptensor._typing import Shape


class Parts(NamedTuple):
    """An array's unvalidated parts. `indices` is (coords,) or (indices, indptr).

    Those of a compressed tensor may have batch axes in front, and "bsr" and "bsc" have blocks.
    """

    format: str
    data: Any
    indices: tuple[Any, ...]
    shape: Shape


def is_scipy(value: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def _is_torch(value: Any) -> bool:
    return tensors.is_tensor(value) and str(value.layout).startswith("torch.sparse")


def is_torch_bsr(value: Any) -> bool:
    """Whether `value` is a BSR tensor that `bsr_array` can hold: one matrix, on the CPU."""
    is_bsr = _is_torch(value) and str(value.layout) == "torch.sparse_bsr"
    return is_bsr and value.ndim == 2 and value.is_cpu


def has_blocks(value: Any) -> bool:
    """Whether a sparse array is made of dense blocks, whose zeros are only padding."""
    if is_scipy(value):
        return bool(value.format == "bsr")
    return _is_torch(value) and str(value.layout) in ("torch.sparse_bsr", "torch.sparse_bsc")


def _is_pydata(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("sparse"), "SparseArray", ()))


def is_array_api(value: object) -> bool:
    """Whether `value` is an Array of sptensor.array_api, which is built on top of these layers."""
    return isinstance(value, getattr(sys.modules.get("sptensor.array_api"), "Array", ()))


def is_sparse(value: object) -> bool:
    """Whether `value` is another library's sparse array."""
    if type(value) is np.ndarray or not hasattr(value, "ndim"):
        return False
    return is_scipy(value) or _is_torch(value) or _is_pydata(value) or is_array_api(value)


def parts(function: str, what: object, array: Any) -> Parts:
    if is_scipy(array):
        return _scipy_parts(array)
    if not tensors.is_tensor(array):
        return _zero_filled_parts(function, what, array)
    tensors.check_detached(function, what, array)
    format = str(array.layout).removeprefix("torch.sparse_")
    if format == "coo":
        given = [array._values(), array._indices()]  # The public methods refuse duplicates.
    elif format in ("csr", "bsr"):
        given = [array.values(), array.col_indices(), array.crow_indices()]
    else:
        given = [array.values(), array.row_indices(), array.ccol_indices()]
    data, *indices = (tensors.to_array(function, what, part) for part in given)
    return Parts(format, data, tuple(indices), tuple(array.shape))


def block_parts(function: str, what: object, array: Any) -> tuple[Any, ...] | None:
    """Return (data, indices, indptr) for a BSR matrix of SciPy or PyTorch, and otherwise None."""
    if is_scipy(array) and array.format == "bsr":
        used = slice(array.indptr[-1])
        return array.data[used], array.indices[used], array.indptr
    if not is_torch_bsr(array):
        return None
    found = parts(function, what, array)
    return found.data, *found.indices


def _scipy_parts(array: Any) -> Parts:
    if array.format == "dia" and not affords_pointers(array.shape[0], array.data.size):
        # SciPy converts it by way of CSR, with a pointer for each row.
        lines, columns = array.data[:, : array.shape[1]].nonzero()
        rows = columns - array.offsets[lines]
        inside = (rows >= 0) & (rows < array.shape[0])
        data = array.data[lines, columns][inside]
        return Parts("coo", data, ((rows[inside], columns[inside]),), array.shape)
    if array.format not in ("csr", "csc"):
        array = array.tocoo(copy=False)
        return Parts("coo", array.data, (array.coords,), array.shape)
    used = slice(array.nnz)
    return Parts(array.format, array.data[used], (array.indices[used], array.indptr), array.shape)


def _zero_filled_parts(function: str, what: object, array: Any) -> Parts:
    if not array.ndim:  # A 0-D array may keep its one element as the fill value.
        return Parts("coo", array.todense().reshape(1), ((),), ())
    if array.fill_value != 0:
        raise ValueError(
            f"{function}: {what} has the fill value {array.fill_value}, but must have zero; "
            "the arrays of sptensor.array_api have any fill value"
        )
    return stored_parts(array)


def stored_parts(array: Any) -> Parts:
    """Return the entries of an array with a fill value, whatever that is."""
    if array.ndim == 2 and hasattr(array, "indptr"):
        format = "csc" if array.compressed_axes[0] else "csr"
        return Parts(format, array.data, (array.indices, array.indptr), array.shape)
    array = array if is_array_api(array) else array.asformat("coo")
    return Parts("coo", array.data, (array.coords,), array.shape)


def is_lazy(value: object) -> bool:
    """Whether `value` is a Dask array, which converting would compute."""
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def overrides_ufuncs(value: object) -> bool:
    """Whether `value` wraps arrays, as xarray's and Dask's do, or has opted out of ufuncs."""
    # pandas and other dataframe libraries would handle the ufunc only by densifying our array.
    if hasattr(type(value), "__pandas_priority__") or hasattr(type(value), "__arrow_c_stream__"):
        return False
    override = getattr(type(value), "__array_ufunc__", np.ndarray.__array_ufunc__)
    return (
        override is not np.ndarray.__array_ufunc__
        and (not hasattr(value, "nnz") or is_array_api(value))
        and not is_device_array(value)
    )
