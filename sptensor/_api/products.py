"""Products of sparse and dense arrays."""

from typing import Any

from sptensor._arrays.base import sparray
from sptensor._arrays.gate import cpu_operands, matrix_product, on_one_device, operand, wrap_result
from sptensor._arrays.holder import unwrap
from sptensor._backend import devices
from sptensor._core.checks import Arg
from sptensor._core.storage import Compressed, Coordinates, Storage
from sptensor._ops.products import matmul as products
from sptensor._ops.products import sddmm
from sptensor._ops.products.einsum import contract, labels
from sptensor._typing import Array


def matmul(a: Any, b: Any, *, out: Array | None = None) -> Any:
    """Return ``a @ b``, with NumPy's rules for vectors, batches and dtypes.

    The result is sparse if both operands are, and otherwise dense. Unstored entries take no part,
    so NaN in a dense operand reaches only the results that a stored entry takes it to.

    Parameters
    ----------
    a, b : sparse array or array_like
    out : ndarray, optional
        An array with the shape and dtype of a dense result, to overwrite and return. It may
        overlap an operand.

    Examples
    --------
    >>> matmul(csr_array([[0, 2], [3, 0]]), [1, 10])
    array([20,  3])
    """
    return matrix_product("matmul", a, b, out)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """Return the sum of products over the paired `axes`, which mean what they do in NumPy.

    The result is a `coo_array` if both operands are sparse and an axis is left, or else dense.

    Examples
    --------
    >>> tensordot(coo_array(np.ones((2, 3, 4))), np.ones((4, 3)), ([1, 2], [1, 0]))
    array([12., 12.])
    """
    first, second = cpu_operands("tensordot", Arg(a, "a", 1), Arg(b, "b", 2))
    return wrap_result(products.tensordot("tensordot", first, second, axes))


def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    """Evaluate NumPy's Einstein summation on any mix of sparse and dense operands.

    The result is a `coo_array` if all operands are sparse, or if two or more of one operand's
    sparse axes are in the output; dense axes that follow them stay a dense tail. Otherwise it is
    dense.

    Parameters
    ----------
    subscripts : str
    *operands : sparse array or array_like
    optimize : bool, str or list, optional
        Any value that `numpy.einsum` takes. It is checked, but changes nothing: NumPy's paths
        follow from the shapes, and the order here is always chosen from the stored entries.

    Examples
    --------
    >>> t = coo_array(([2.0], ([0], [1], [2])), shape=(2, 2, 3))
    >>> einsum("ijk,jr,kr->ir", t, np.ones((2, 2)), np.full((3, 2), 5.0))
    array([[10., 10.],
           [ 0.,  0.]])
    >>> einsum("ijk,kr->ijr", t, np.ones((3, 4)))
    <coo_array: shape=(2, 2, 4), dense_ndim=1, dtype=float64, nnz=1, device=cpu>
    """
    devices.all_on_cpu(
        "einsum", *(Arg(unwrap(x), "operands", k) for k, x in enumerate(operands, 2))
    )
    given = [operand("einsum", f"argument #{k}", x) for k, x in enumerate(operands, 2)]
    contraction = labels.from_subscripts("einsum", subscripts, [x.shape for x in given])
    labels.check_optimize("einsum", optimize, len(given))
    sparse = contract.stays_sparse(given, contraction)
    return wrap_result(contract.contract("einsum", given, contraction, sparse))


def sampled_matmul(pattern: Any, a: Any, b: Any) -> sparray:
    """Return ``a @ b`` at the stored positions of `pattern` only, in its format.

    Parameters
    ----------
    pattern : sparse array of shape (m, n)
        Its values are ignored, and a repeated position counts once.
    a, b : array_like of shapes (m, k) and (k, n)
        It is quickest if `a` and ``b.T`` are C-contiguous.

    Examples
    --------
    >>> sampled_matmul(csr_array(np.eye(2)), [[1], [2]], [[3, 4]]).toarray()
    array([[3, 0],
           [0, 8]])
    """
    args = Arg(unwrap(pattern), "pattern", 1), Arg(unwrap(a), "a", 2), Arg(unwrap(b), "b", 3)
    return on_one_device("sampled_matmul", _sampled_product, *args)


def _sampled_product(function: str, pattern: Any, a: Any, b: Any) -> Coordinates | Compressed:
    if not isinstance(pattern, Coordinates | Compressed):
        raise TypeError(f"{function}: argument #1 'pattern' must be a sparse array")
    if isinstance(a, Storage) or isinstance(b, Storage):
        raise TypeError(f"{function}: argument #2 'a' and argument #3 'b' must be dense arrays")
    return sddmm.sampled_product(function, pattern, a, b)
