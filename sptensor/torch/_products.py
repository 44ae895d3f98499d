"""Sparse times dense (SpMM), and its gradient the sampled product (SDDMM), as PyTorch operators.

The operators take a sparse matrix as dense tensors: its values and two index vectors, `first` and
`second`. Those are the rows and columns for COO, and otherwise the indices and indptr.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from sptensor._api.conversion import issparse
from sptensor._api.products import sampled_matmul
from sptensor._arguments import formats
from sptensor._arrays.gate import matrix_product
from sptensor._backend.cpu.arrays import copy_array
from sptensor._core import storage
from sptensor._core.checks import Arg, check_dim, check_dim_range, check_size
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, index_dtype
from sptensor._interop.torch import (
    is_differentiated,
    is_stored_values,
    is_transformed,
    outside_transforms,
)
from sptensor._interop.torch_operators import Operator, define
from sptensor._ops.construct import foreign, parse, tensors
from sptensor._ops.products.matmul import result_shape
from sptensor._tuning.operations import MIN_OWN_COPY_BYTES
from sptensor._typing import AnyStorage
from sptensor.torch._arguments import as_array_views, check_dense

Pattern = tuple[str, Tensor, Tensor]


def spmm(a: Any, b: Tensor, *, values: Tensor | None = None) -> Tensor:
    """Multiply a sparse matrix by a dense tensor (SpMM), with gradients.

    Gradients reach `b` and the stored values. Unstored entries get none.

    Parameters
    ----------
    a : sparse Tensor or sptensor.sparray
        A matrix of shape ``(m, k)`` in COO, CSR or CSC layout, with two sparse dimensions and no
        others. CSR is the fastest.
    b : Tensor
        A dense tensor of shape ``(k,)`` or ``(k, n)``, on the same device.
    values : 1-D Tensor, optional
        One value for each entry that `a` stores, in its order, to use in place of its own. This is
        the fast way to train the values, as no sparse tensor enters the autograd graph.

    Returns
    -------
    Tensor
        The dense product, of shape ``(m,)`` or ``(m, n)``. Its dtype follows PyTorch's promotion
        rules.

    Raises
    ------
    TypeError
        If `a` is not sparse, or `b` or `values` is not a dense tensor.
    ValueError
        If the shapes or devices do not match, or `a` has an index out of range.

    See Also
    --------
    sptensor.matmul : Products of any rank, without gradients.

    Notes
    -----
    Derivatives of any order work in reverse and forward mode, and with ``torch.func``. PyTorch
    cannot give a sparse tensor a tangent, nor transform a function of a CSR or CSC tensor;
    differentiate `values` instead. ``torch.compile`` breaks its graph where `a` is unpacked.

    Examples
    --------
    >>> import sptensor
    >>> weights = torch.tensor([2.0, 3.0], requires_grad=True)
    >>> a = sptensor.csr_array([[0, 1], [1, 0]])
    >>> product = spmm(a, torch.tensor([1.0, 10.0]), values=weights)
    >>> product.tolist()
    [20.0, 3.0]
    >>> product.sum().backward()
    >>> weights.grad
    tensor([10.,  1.])
    """
    pattern, values, b = _prepare_operands("spmm", a, b, values)
    if b.ndim == 1:
        return _product(*pattern, values, b[:, None], a.shape[0])[:, 0]
    return _product(*pattern, values, b, a.shape[0])


@torch.compiler.disable  # type: ignore[untyped-decorator]  # Sparse arrays cannot be traced.
def _prepare_operands(
    function: str, a: Any, b: Tensor, values: Tensor | None
) -> tuple[Pattern, Tensor, Tensor]:
    # torch.func fails to wrap a CSR tensor that the function only captured, so bypass it.
    is_argument = isinstance(a, Tensor) and is_transformed(a)
    with nullcontext() if is_argument else outside_transforms():
        pattern, stored_values = _unpack_sparse(function, a, differentiable=values is None)
    values = stored_values if values is None else values
    check_dense(function, a=stored_values, b=b, values=values)
    check_size(function, Arg(values, "values", 3), stored_values.shape)
    check_dim_range(function, Arg(b, "b", 2), 1, 3)
    result_shape(function, tuple(a.shape), tuple(b.shape))
    dtype = torch.promote_types(values.dtype, b.dtype)
    # Each operand's gradient needs the other's current values, and PyTorch does not notice a write
    # through one of our arrays, so copy them. That is done here, as a compiled graph would drop the
    # copies. A copy can also be conjugated, which the values of a complex CSR tensor cannot.
    recording = torch.is_grad_enabled()
    copy_values = recording and is_differentiated(b)
    copy_b = recording and is_stored_values(b) and is_differentiated(values)
    return pattern, _cast(values, dtype, copy_values), _cast(b, dtype, copy_b)


def _cast(tensor: Tensor, dtype: torch.dtype, copy: bool) -> Tensor:
    if tensor.dtype != dtype:
        return tensor.to(dtype)
    if not copy:
        return tensor
    large = tensor.is_cpu and tensor.nbytes >= MIN_OWN_COPY_BYTES
    if not large or is_transformed(tensor) or is_differentiated(tensor):
        return tensor.clone()
    with outside_transforms():  # PyTorch's threads would go on spinning during the product.
        return tensors.from_array(copy_array(tensors.memory_of("spmm", "an operand", tensor)))


def _unpack_sparse(function: str, a: Any, differentiable: bool) -> tuple[Pattern, Tensor]:
    what = "argument #1 'a'"
    is_ours = issparse(a)
    if not is_ours and not (isinstance(a, Tensor) and foreign.is_sparse(a)):
        given = "a dense tensor" if isinstance(a, Tensor) else type(a).__name__
        raise TypeError(
            f"{function}: {what} must be a sparse tensor or one of sptensor's arrays, not {given}"
        )
    check_dim(function, Arg(a, "a", 1), 2)
    if a.dense_ndim if is_ours else a.dense_dim():
        raise ValueError(f"{function}: {what} must have 2 sparse dimensions, but has dense ones")
    if is_ours:
        storage = a._storage
        first, second, data = map(tensors.from_array, (*storage.index_arrays, storage.data))
        return (storage.format, first, second), data
    format = foreign.torch_format(function, what, a)
    if format != "coo":
        (first, second), data = foreign.compressed_indices(a, format), a.values()
    elif differentiable and is_differentiated(a):
        if not a.is_coalesced():
            # Only merged values have a gradient. Validate first: merging could hide a bad index.
            with outside_transforms():
                parse.from_array(function, what, torch.func.debug_unwrap(a).detach())
            a = a.coalesce()
        (first, second), data = a.indices(), a.values()
    else:
        (first, second), data = a._indices(), a._values()
    # Kernels read each index twice, so they need a private copy. Narrowing them makes one anyway.
    will_be_narrowed = first.itemsize > index_dtype(max(*a.shape, data.shape[0])).itemsize
    if first.is_cpu and not will_be_narrowed:
        first, second = (_cast(index, index.dtype, copy=True) for index in (first, second))
    return (format, first, second), data


def _transposed(format: str, first: Tensor, second: Tensor) -> Pattern:
    if format == "coo":
        return format, second, first
    return "csc" if format == "csr" else "csr", first, second


def _validated_storage(
    format: str, first: Any, second: Any, data: Any, shape: tuple[int, int]
) -> AnyStorage:
    formats.check_format_name("spmm", "'format'", format, formats.STORAGE_FORMATS)
    parts = (data, (first, second)) if format == "coo" else (data, first, second)
    return parse.build("spmm", format, parts, shape, None, False)


def _product_kernel(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> Tensor:
    with as_array_views("spmm", first=first, second=second, values=values, b=b) as arrays:
        a = _validated_storage(format, arrays[0], arrays[1], arrays[2], (rows, len(b)))
        return tensors.from_array(matrix_product("spmm", a, arrays[3]))


def _product_shape(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> Tensor:
    return b.new_empty((rows, b.shape[1]))


def _save_operands(ctx: Any, output: Tensor, format: str, *args: Any) -> tuple[Tensor, ...]:
    ctx.format, ctx.rows = format, output.shape[0]
    return args[:4]


def _bilinear_tangent(
    operator: Operator, format: str, saved: Sequence[Tensor], tangents: Sequence[Any], *rest: int
) -> Tensor:
    """Apply the product rule: d f(x, y) = f(dx, y) + f(x, dy)."""
    first, second, x, y = saved
    pairs = (tangents[3], y), (x, tangents[4])
    term, *others = (
        operator(format, first, second, u, v, *rest)
        for u, v in pairs
        if u is not None and v is not None
    )
    return sum(others, term)


def _product_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    first, second, values, b = saved
    pattern = ctx.format, first, second
    grad_values = grad_b = None
    if ctx.needs_input_grad[3]:
        grad_values = _sampled(*pattern, grad, b.conj())
    if ctx.needs_input_grad[4]:
        grad_b = _product(*_transposed(*pattern), values.conj(), grad, b.shape[0])
    return None, None, None, grad_values, grad_b, None


def _product_tangent(ctx: Any, saved: Sequence[Tensor], *tangents: Tensor | None) -> Tensor:
    return _bilinear_tangent(_product, ctx.format, saved, tangents, ctx.rows)


def _product_batched(
    dims: Any, format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> tuple[Tensor, int] | None:
    if any(dim is not None for dim in dims[:4]):
        return None
    b = b.movedim(dims[4], 1)
    return _product(format, first, second, values, b.flatten(1), rows).view(rows, *b.shape[1:]), 1


_product = define(
    "spmm",
    _product_kernel,
    shape=_product_shape,
    save=_save_operands,
    backward=_product_backward,
    tangent=_product_tangent,
    batched=_product_batched,
)


def _sampled_kernel(
    format: str, first: Tensor, second: Tensor, left: Tensor, right: Tensor
) -> Tensor:
    """Return left[i] @ right[j] for each stored entry (i, j), in their order."""
    with as_array_views("spmm", first=first, second=second, left=left, right=right) as arrays:
        shape = len(left), len(right)
        entries = storage.to_coordinates(
            _validated_storage(format, arrays[0], arrays[1], arrays[0], shape)
        )
        # Marked canonical so that it is neither sorted nor merged: each entry has its own gradient.
        pattern = Coordinates(entries.data, entries.coords, shape, CANONICAL)
        return tensors.from_array(sampled_matmul(pattern, arrays[2], arrays[3].T).data)


def _sampled_shape(
    format: str, first: Tensor, second: Tensor, left: Tensor, right: Tensor
) -> Tensor:
    return left.new_empty(first.shape)


def _sampled_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    first, second, left, right = saved
    pattern = ctx.format, first, second
    grad_left = _product(*pattern, grad, right.conj(), left.shape[0])
    grad_right = _product(*_transposed(*pattern), grad, left.conj(), right.shape[0])
    return None, None, None, grad_left, grad_right


def _sampled_tangent(ctx: Any, saved: Sequence[Tensor], *tangents: Tensor | None) -> Tensor:
    return _bilinear_tangent(_sampled, ctx.format, saved, tangents)


_sampled = define(
    "sampled_matmul",
    _sampled_kernel,
    shape=_sampled_shape,
    save=_save_operands,
    backward=_sampled_backward,
    tangent=_sampled_tangent,
)
