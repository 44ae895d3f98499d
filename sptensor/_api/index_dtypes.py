"""Choosing and casting the dtype of indices, for code that hands them to another library."""

from typing import Any

import numpy as np

from sptensor._arguments.values import as_array


def _fits(array: Any, dtype: Any) -> bool:
    limits = np.iinfo(dtype)
    return not array.size or limits.min <= int(array.min()) <= int(array.max()) <= limits.max


def get_index_dtype(
    arrays: Any = (), maxval: float | None = None, check_contents: bool = False
) -> type[np.int32 | np.int64]:
    """Return the narrower of int32 and int64 that holds some indices.

    Parameters
    ----------
    arrays : array or sequence of array_like, optional
        The index arrays.
    maxval : int, optional
        A further value that must fit.
    check_contents : bool, default: False
        Whether to look at the values of an array whose dtype is wider than int32.

    Returns
    -------
    type
        ``np.int32`` or ``np.int64``.

    Examples
    --------
    >>> get_index_dtype(maxval=2**31), get_index_dtype([np.arange(3)], check_contents=True)
    (<class 'numpy.int64'>, <class 'numpy.int32'>)
    """
    if maxval is not None and maxval >= 2**31:
        return np.int64
    for given in [arrays] if isinstance(arrays, np.ndarray) else arrays:
        array = as_array("get_index_dtype", "argument #1 'arrays'", given)
        may_fit = check_contents and (array.dtype.kind in "iu" or not array.size)
        if not np.can_cast(array.dtype, np.int32) and not (may_fit and _fits(array, np.int32)):
            return np.int64
    return np.int32


def safely_cast_index_arrays(A: Any, idx_dtype: Any = np.int32, msg: str = "") -> Any:
    """Return an array's indices in another dtype, if they fit. The array does not change.

    Parameters
    ----------
    A : sparse array
        An array in any format but DOK and LIL.
    idx_dtype : dtype, default: np.int32
        An integer dtype.
    msg : str, optional
        What needs this dtype, such as "SuperLU", for the error message.

    Returns
    -------
    ndarray or tuple of ndarray
        ``(indices, indptr)`` for CSR, CSC and BSR, `coords` for COO, and `offsets` for DIA. An
        array that already has the dtype is not copied, and stays read-only.

    Raises
    ------
    ValueError
        If an index does not fit. For BSR, that includes the indices of the elements.

    Examples
    --------
    >>> safely_cast_index_arrays(csr_array([[0, 5]]), np.int16)
    (array([1], dtype=int16), array([0, 1], dtype=int16))
    """
    function = "safely_cast_index_arrays"

    def cast(name: str, index: Any, scale: int = 1) -> Any:
        largest = int(index.max()) * scale if index.size else 0
        if not _fits(index, idx_dtype) or largest > np.iinfo(idx_dtype).max:
            need = msg or f"dtype {np.dtype(idx_dtype)}"
            raise ValueError(f"{function}: {name} values too large for {need}")
        return index.astype(idx_dtype, copy=False)

    if hasattr(A, "coords"):
        return tuple(cast("coords", index) for index in A.coords)
    if hasattr(A, "offsets"):
        return cast("offsets", A.offsets)
    if not hasattr(A, "indptr"):
        raise TypeError(
            f"{function}: argument #1 'A' is a {type(A).__name__}, with no index arrays"
        )
    height, width = getattr(A, "blocksize", (1, 1))
    return cast("indices", A.indices, width), cast("indptr", A.indptr, height)
