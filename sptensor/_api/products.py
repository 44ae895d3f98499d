"""Products of sparse and dense arrays."""

from typing import Any

from sptensor._arrays.base import sparray
from sptensor._arrays.gate import call_on_device, cpu_operands, matrix_product, operand, wrap_result
from sptensor._arrays.holder import unwrap
from sptensor._backend import devices
from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates, Storage
from sptensor._ops.products import algebra, sddmm
from sptensor._ops.products import matmul as products
from sptensor._ops.products.einsum import labels
from sptensor._typing import AnyStorage, Array


def matmul(
    a: Any,
    b: Any,
    *,
    out: Array | None = None,
    mask: Any = None,
    complement: bool = False,
    semiring: str = "plus_times",
    topk: int | None = None,
    threshold: float | None = None,
) -> Any:
    """Return the matrix product ``a @ b``, with NumPy's rules for vectors, batches and dtypes.

    Unstored entries take no part, so NaN in a dense operand reaches only the elements of the result
    for which it is multiplied by a stored entry.

    The keywords after `out` combine, and take vectors and matrices on the CPU. `mask`, `threshold`
    and `topk` apply in that order to each row as it is computed, and make the result sparse.

    Parameters
    ----------
    a, b : sparse array or array_like
        The operands. Axes before the last two are batch axes, and are broadcast together.
    out : ndarray, optional
        An array with the shape and dtype of the result, to overwrite and return. It may overlap an
        operand. The product of two sparse matrices is accumulated in it directly.
    mask : sparse array or array_like, optional
        An array of the result's shape. Of a bool or a dense array, only the positions that are
        true or nonzero are kept. Of another sparse array, those that it stores, even as zeros.
    complement : bool, default: False
        Whether to keep the other positions instead.
    semiring : {"plus_times", "min_plus", "max_plus", "max_times", "max_min", "or_and"}, optional
        How terms are added, and then how they are formed; by default "plus_times". With the
        others, a sparse result stores every position that had a term, even if its value is zero.
        A dense one holds the addition's identity elsewhere, such as infinity for "min_plus".
        For integers that is the dtype's limit, which stays infinite. "or_and" gives bool.
    topk : int, optional
        Keep this many of the largest entries of each row, or of a vector, as `sptensor.topk` does.
    threshold : float, optional
        Keep the entries that exceed this.

    Returns
    -------
    sparray, ndarray or scalar
        A scalar for two vectors. Otherwise it is sparse if both operands are, and dense if not.
        Two sparse matrices give CSC if `a` is CSC, and otherwise CSR; but they give COO if there
        would be over ``2**24`` pointers for few entries. Other sparse operands give COO.

    Raises
    ------
    ValueError
        If the shapes do not match, or the operands are on different devices.
    TypeError
        If `out` has another dtype, or complex numbers would have to be ordered.
    OverflowError
        If the least or the greatest of some integer terms does not fit the dtype.

    See Also
    --------
    sampled_matmul : Compute chosen elements of a dense product.
    tensordot, einsum : Contract other axes.

    Notes
    -----
    CSR is the fastest format for a sparse matrix times a dense operand, which costs one
    multiplication for each stored entry and dense column. The product of two sparse matrices has
    no duplicates and no explicit zeros, but its indices are not sorted.

    The result has the same bits on any number of threads. The order of addition depends on the
    formats, so CSR and CSC may round differently.

    Two sparse matrices give COO only if the result would need over ``2**24`` pointers and over 16
    for each entry, and no operand has those pointers already. Their product is counted before it is
    filled, so its indices widen as needed and too large a result is a MemoryError. Single precision
    is added in double if a row of `a` has over ``2**18`` entries. A large broadcast operand is not
    written out, so its sums may round differently from those of a full copy.

    With `mask`, `threshold` or `topk`, the whole product is never held, even of two dense factors.
    Scratch is a copy of the result and perhaps of the operands, and for each thread up to 50 bytes
    for each column. A sparse vector on the left of CSR, or on the right of CSC, costs only the rows
    or columns that it touches.

    In every semiring, all elements of a dense operand take part, and NaN wins a minimum or a
    maximum. Integers wrap only in "plus_times". Elsewhere a term that overflows towards the
    identity is infinite, and one that overflows the other way is an error. Unsigned integers have
    no minus infinity, so their 0 is always a number.

    Examples
    --------
    >>> a = csr_array([[0, 2], [3, 0]])
    >>> matmul(a, [1, 10])
    array([20,  3])
    >>> matmul(a, a)
    <csr_array: shape=(2, 2), dtype=int64, nnz=2, device=cpu>
    >>> matmul(a, [1.0, 10.0], semiring="min_plus")
    array([12.,  4.])
    >>> matmul(a, a, mask=[[True, True], [False, False]]).toarray()
    array([[6, 0],
           [0, 0]])
    """
    is_plain = mask is None and topk is None and threshold is None and not complement
    if is_plain and isinstance(semiring, str) and semiring == "plus_times":
        return matrix_product("matmul", a, b, out)
    masks = [] if mask is None else [Arg(mask, "mask", 0)]
    x, y, *pattern = cpu_operands("matmul", Arg(a, "a", 1), Arg(b, "b", 2), *masks)
    options = pattern[0] if pattern else None, complement, semiring, topk, threshold
    if out is None:
        return wrap_result(algebra.matmul_with("matmul", x, y, None, *options))
    target = Arg(out, "out", 3)
    devices.all_on_cpu("matmul", target)
    algebra.matmul_with(
        "matmul", x, y, devices.open_call("matmul", target).writable(target), *options
    )
    return out


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Return the sum of products over pairs of axes, as `numpy.tensordot` does.

    Parameters
    ----------
    a, b : sparse array or array_like
        The operands, on the CPU. Unstored entries take no part.
    axes : int or pair of sequences of int, default: 2
        An int ``n`` pairs the last ``n`` axes of `a` with the first ``n`` of `b`, and 0 gives the
        outer product. Two sequences list the paired axes of `a` and of `b`.

    Returns
    -------
    coo_array, ndarray or scalar
        The unpaired axes of `a` and then those of `b`, in the operands' common dtype. It is a
        scalar if no axis is left, a `coo_array` if both operands are sparse, and otherwise dense.

    Raises
    ------
    ValueError
        If paired axes differ in length.

    See Also
    --------
    einsum : Any number of operands, and a sparse result from a sparse and a dense one.

    Examples
    --------
    >>> tensordot(coo_array(np.ones((2, 3, 4))), np.ones((4, 3)), ([1, 2], [1, 0]))
    array([12., 12.])
    """
    first, second = cpu_operands("tensordot", Arg(a, "a", 1), Arg(b, "b", 2))
    return wrap_result(products.tensordot("tensordot", first, second, axes))


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """Evaluate an Einstein summation on any mix of sparse and dense operands.

    Parameters
    ----------
    subscripts : str
        The labels of each operand's axes and of the output, as for `numpy.einsum`. Repeated
        labels, an ellipsis and an implicit output are all accepted. So is NumPy's sublist form,
        ``einsum(a, [0, 1], b, [1, 2], [0, 2])``, in which its labels follow each operand.
    *operands : sparse array or array_like
        The operands, on the CPU. Unstored entries take no part.
    optimize : bool, str or list, default: False
        Any value that `numpy.einsum` takes. It is checked, but changes nothing: NumPy's paths
        follow from the shapes, and the order here is always chosen from the stored entries.

    Returns
    -------
    coo_array, ndarray or scalar
        A `coo_array` if all the operands are sparse, or if two or more of one operand's sparse
        axes are in the output; dense axes that follow those stay a dense tail. Otherwise it is
        dense. The dtype is the operands' common one.

    Raises
    ------
    ValueError
        If the subscripts are malformed, or do not fit the operands' shapes.

    See Also
    --------
    matmul, tensordot : Products of two operands.

    Notes
    -----
    These patterns run as one kernel, at any rank and with no large intermediate: a tensor times
    vectors (``ijk,j,k->i``), a tensor times a matrix (``ijk,kr->ijr``), the matricised tensor times
    Khatri-Rao product or MTTKRP (``ijk,jr,kr->ir``), and a sampled product (``ij,ir,jr->ij``).
    Other contractions go in steps, cheapest first.

    No step calls BLAS. Dense factors that overlap only in part, as in ``ijk,jrs,kst->irt``, go
    through `numpy.einsum` a few entries at a time, on one thread.

    Examples
    --------
    >>> t = coo_array(([2.0], ([0], [1], [2])), shape=(2, 2, 3))
    >>> einsum("ijk,jr,kr->ir", t, np.ones((2, 2)), np.full((3, 2), 5.0))
    array([[10., 10.],
           [ 0.,  0.]])
    >>> einsum("ijk,kr->ijr", t, np.ones((3, 4)))
    <coo_array: shape=(2, 2, 4), dense_ndim=1, dtype=float64, nnz=1, device=cpu>
    """
    subscripts, operands = labels.split_arguments("einsum", subscripts, *operands)
    devices.all_on_cpu(
        "einsum", *(Arg(unwrap(x), "operands", k) for k, x in enumerate(operands, 2))
    )
    arrays = [operand("einsum", f"argument #{k}", x) for k, x in enumerate(operands, 2)]
    contraction = labels.from_subscripts("einsum", subscripts, [x.shape for x in arrays])
    labels.check_optimize("einsum", optimize, len(arrays))
    sparse = labels.stays_sparse(arrays, contraction)
    return wrap_result(products.contract("einsum", arrays, contraction, sparse))


def sampled_matmul(pattern: Any, a: Any, b: Any) -> sparray:
    """Return the product of two dense matrices at the stored positions of a sparse one.

    This is sampled dense-dense matrix multiplication (SDDMM). It takes one dot product of length
    ``k`` for each position, and never forms the whole of ``a @ b``.

    Parameters
    ----------
    pattern : sparse array of shape (m, n)
        The positions to compute. An explicit zero counts, but a stored False does not. A repeated
        position counts once.
    a : array_like of shape (m, k)
        The left factor. It is fastest if C-contiguous.
    b : array_like of shape (k, n)
        The right factor. It is fastest if ``b.T`` is C-contiguous.

    Returns
    -------
    sparray
        A canonical array with the shape and format of `pattern` and the common dtype of `a` and
        `b`. It stores every position of `pattern`, even where the product is zero.

    Raises
    ------
    TypeError
        If `pattern` is dense, or `a` or `b` is sparse.
    ValueError
        If the shapes do not match.

    See Also
    --------
    matmul : The whole product.

    Examples
    --------
    >>> sampled_matmul(csr_array(np.eye(2)), [[1], [2]], [[3, 4]]).toarray()
    array([[3, 0],
           [0, 8]])
    """
    args = Arg(unwrap(pattern), "pattern", 1), Arg(unwrap(a), "a", 2), Arg(unwrap(b), "b", 3)
    return call_on_device("sampled_matmul", _sampled_product, *args)


def _sampled_product(function: str, pattern: Any, a: Any, b: Any) -> Coordinates | Compressed:
    if not isinstance(pattern, AnyStorage):
        raise TypeError(f"{function}: argument #1 'pattern' must be a sparse array")
    if isinstance(a, Storage) or isinstance(b, Storage):
        raise TypeError(f"{function}: argument #2 'a' and argument #3 'b' must be dense arrays")
    return sddmm.sampled_product(function, pattern, a, b)
