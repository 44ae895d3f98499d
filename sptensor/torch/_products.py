"""Sparse times dense, and the sampled product that is its gradient, as PyTorch operators.

The operators take a sparse matrix as dense tensors: its values and two index vectors, `first` and
`second`. Those are the rows and columns for COO, and otherwise the indices and indptr.
"""

from typing import Any

import torch
from torch import Tensor

import sptensor
from sptensor._core.checks import Arg, check_dim, check_dim_range, check_size
from sptensor._core.order import CANONICAL
from sptensor._core.storage import Coordinates
from sptensor._ops import foreign, formats, forms, tensors
from sptensor._ops.matmul import result_shape
from sptensor._wrapping import matrix_product
from sptensor.torch._arguments import borrowed, check_dense

Pattern = tuple[str, Tensor, Tensor]


def spmm(a: Any, b: Tensor, *, values: Tensor | None = None) -> Tensor:
    """Return the dense product of the sparse matrix `a` and `b`.

    Gradients reach `b` and the stored values. Unstored entries get none.

    Parameters
    ----------
    a : sparse Tensor in COO, CSR or CSC layout, or one of sptensor's arrays
        It has two sparse dimensions and no others. CSR is the quickest.
    b : Tensor of 1 or 2 dimensions
    values : 1-D Tensor, optional
        One for each entry that `a` stores, to use in place of its own. This is the quick way to
        train the values, as no sparse tensor enters the graph.

    Examples
    --------
    >>> weights = torch.tensor([2.0, 3.0], requires_grad=True)
    >>> a = sptensor.csr_array([[0, 1], [1, 0]])
    >>> spmm(a, torch.tensor([1.0, 10.0]), values=weights).sum().backward()
    >>> weights.grad
    tensor([10.,  1.])
    """
    pattern, values = _operands("spmm", a, b, values)
    dtype = torch.promote_types(values.dtype, b.dtype)
    if b.ndim == 1:
        return _product(*pattern, values.to(dtype), b.to(dtype)[:, None], a.shape[0])[:, 0]
    return _product(*pattern, values.to(dtype), b.to(dtype), a.shape[0])


@torch.compiler.disable  # type: ignore[untyped-decorator]  # It cannot trace a sparse array.
def _operands(function: str, a: Any, b: Tensor, values: Tensor | None) -> tuple[Pattern, Tensor]:
    pattern, own = _taken_apart(function, a, differentiable=values is None)
    values = own if values is None else values
    check_dense(function, a=own, b=b, values=values)
    check_size(function, Arg(values, "values", 3), own.shape)
    check_dim_range(function, Arg(b, "b", 2), 1, 3)
    result_shape(function, tuple(a.shape), tuple(b.shape))
    return pattern, values


def _taken_apart(function: str, a: Any, differentiable: bool) -> tuple[Pattern, Tensor]:
    what = "argument #1 'a'"
    is_ours = sptensor.issparse(a)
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
        return (a.format, first, second), data
    format = foreign.torch_format(function, what, a)
    if format != "coo":
        return (format, *foreign.compressed_indices(a, format)), a.values()
    if differentiable and a.requires_grad:
        if not a.is_coalesced():
            # Merging could hide a stray index, but only merged values have a gradient.
            forms.from_array(function, what, a.detach(), copy=False)
            a = a.coalesce()
        (first, second), data = a.indices(), a.values()
    else:
        (first, second), data = a._indices(), a._values()
    return (format, first, second), data


def _transposed(format: str, first: Tensor, second: Tensor) -> Pattern:
    if format == "coo":
        return format, second, first
    return "csc" if format == "csr" else "csr", first, second


def _validated(
    format: str, first: Any, second: Any, data: Any, shape: tuple[int, int]
) -> formats.AnyStorage:
    formats.check_format_name("spmm", "'format'", format)
    parts = (data, (first, second)) if format == "coo" else (data, first, second)
    return forms.build("spmm", format, parts, shape, None, False)


@torch.library.custom_op("sptensor::spmm", mutates_args=())
def _product(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> Tensor:
    with borrowed("spmm", first=first, second=second, values=values, b=b) as arrays:
        a = _validated(format, arrays[0], arrays[1], arrays[2], (rows, len(b)))
        return tensors.from_array(matrix_product("spmm", a, arrays[3]))


@_product.register_fake
def _product_shape(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> Tensor:
    return b.new_empty((rows, b.shape[1]))


def _save_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.format = inputs[0]
    ctx.save_for_backward(*inputs[1:5])


def _product_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    first, second, values, b = ctx.saved_tensors
    pattern = ctx.format, first, second
    for_values = for_b = None
    if ctx.needs_input_grad[3]:
        for_values = _sampled(*pattern, grad, b.conj())
    if ctx.needs_input_grad[4]:
        for_b = _product(*_transposed(*pattern), values.conj(), grad, b.shape[0])
    return None, None, None, for_values, for_b, None


_product.register_autograd(_product_backward, setup_context=_save_operands)


@torch.library.custom_op("sptensor::sampled_matmul", mutates_args=())
def _sampled(format: str, first: Tensor, second: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Return left[i] @ right[j] for each stored entry (i, j), in their order."""
    with borrowed("spmm", first=first, second=second, left=left, right=right) as arrays:
        shape = len(left), len(right)
        entries = formats.to_coordinates(_validated(format, arrays[0], arrays[1], arrays[0], shape))
        # Called canonical so that it is neither sorted nor merged: each entry has a gradient.
        pattern = Coordinates(entries.data, entries.coords, shape, CANONICAL)
        return tensors.from_array(sptensor.sampled_matmul(pattern, arrays[2], arrays[3].T).data)


@_sampled.register_fake
def _sampled_shape(
    format: str, first: Tensor, second: Tensor, left: Tensor, right: Tensor
) -> Tensor:
    return left.new_empty(first.shape)


def _sampled_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    first, second, left, right = ctx.saved_tensors
    pattern = ctx.format, first, second
    for_left = _product(*pattern, grad, right.conj(), left.shape[0])
    for_right = _product(*_transposed(*pattern), grad, left.conj(), right.shape[0])
    return None, None, None, for_left, for_right


_sampled.register_autograd(_sampled_backward, setup_context=_save_operands)
