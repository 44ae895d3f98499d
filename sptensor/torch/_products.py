"""Sparse times dense (SpMM) and the sampled product (SDDMM), each the other's gradient."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sptensor._arrays.gate import matrix_product
from sptensor._core.checks import Arg, check_dim_range
from sptensor._interop.torch_operators import Operator, define, product_rule, untraced
from sptensor._ops.construct import tensors
from sptensor._ops.products import messages
from sptensor._ops.products.duplicates import is_finite
from sptensor._ops.products.matmul import result_shape
from sptensor.torch._arguments import (
    check_dense,
    check_reduction,
    check_shape,
    kernel_call,
    value_arrays,
)
from sptensor.torch._promotion import at_least_float32, promoted
from sptensor.torch._reductions import extremes, merged, row_sizes, widenable
from sptensor.torch._sparse import Unpacked, pattern_of, transposed, unpack_matrix
from sptensor.torch._sparse_gradient import (
    as_gradient,
    assist_accumulation,
    check_table,
    used_part,
    used_transpose,
)


def spmm(
    a: Any,
    b: Tensor,
    *,
    values: Tensor | None = None,
    reduce: str = "sum",
    sparse_grad: bool = False,
) -> Tensor:
    """Multiply a sparse matrix by a dense tensor (SpMM), with gradients.

    Each stored entry ``(i, j)`` sends its value times ``b[j]`` to row ``i``, and each row reduces
    what it gets. Gradients reach `b` and the stored values. Unstored entries get none.

    Parameters
    ----------
    a : sptensor.sparray or sparse Tensor
        A matrix of shape ``(m, n)``, with no dense tail. One of sptensor's arrays is validated,
        sorted and transposed only once, however often it is used.
    b : Tensor
        A dense tensor of shape ``(n,)``, ``(n, features)`` or ``(n, heads, features)``, on the
        same device.
    values : Tensor, optional
        Values to use in place of those that `a` stores, in their order: of shape ``(nnz,)``, or
        ``(nnz, heads)`` for a value for each head. This is the fast way to train the values, as no
        sparse tensor enters the autograd graph. For sptensor's BSR, DIA, DOK and LIL, the order is
        that of ``a.tocoo()``.
    reduce : {"sum", "mean", "min", "max"}, default: "sum"
        The reduction over each row's stored entries. Duplicates count as one entry with their sum,
        and an empty row gives zero. The gradient of a minimum or maximum goes to the first entry
        that has it.
    sparse_grad : bool, default: False
        Give `b` a sparse gradient, which holds each row that `a` uses once. Time and memory then
        follow the entries of `a`, however many rows `b` has. This suits a table of embeddings
        that is trained with ``SparseAdam``, ``SGD`` or ``Adagrad``. `b` must be a leaf, such as a
        ``Parameter``.

    Returns
    -------
    Tensor
        A tensor shaped as `b`, but with ``m`` rows. Its dtype follows PyTorch's promotion rules,
        except that the mean of integers or bools is float64.

    Raises
    ------
    TypeError
        If `a` is not sparse, or `b` or `values` is not a dense tensor.
    ValueError
        If the shapes or devices do not match, or `a` has an index out of range. With
        `sparse_grad`, if `b` is no leaf or is inside a ``torch.func`` transform.

    See Also
    --------
    sampled_matmul : A score for each stored entry.
    sptensor.matmul : Products of any rank, without gradients.

    Notes
    -----
    Derivatives of any order work in reverse and forward mode, and with ``torch.func``.
    ``torch.compile`` needs no graph break if `a` is one of sptensor's arrays. PyTorch cannot trace
    a sparse tensor, give it a tangent, or transform a function of a CSR or CSC tensor.

    A call with `sparse_grad` is a graph break. Its gradients accumulate over backward passes, but
    on the CPU PyTorch cannot add two of float16 within one pass: stack the bags into one call.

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
    >>> spmm(sptensor.csr_array([[1, 1, 0]]), torch.tensor([-5.0, -2.0, 9.0]), reduce="max")
    tensor([-2.])

    Two bags of embeddings, which use three rows of a table:

    >>> table = torch.nn.Parameter(torch.zeros(1000, 4))
    >>> bags = sptensor.csr_array(([1, 1, 1, 1], [700, 5, 5, 42], [0, 2, 4]), shape=(2, 1000))
    >>> spmm(bags, table, sparse_grad=True).sum().backward()
    >>> table.grad.indices().tolist(), table.grad.values()[:, 0].tolist()
    ([[5, 42, 700]], [2.0, 1.0, 1.0])
    """
    if sparse_grad:
        return _spmm_with_sparse_grad(a, b, values, reduce)
    return _spmm(a, b, values, reduce, sparse_grad=False)


def _spmm(a: Any, b: Tensor, values: Tensor | None, reduce: str, sparse_grad: bool) -> Tensor:
    function = "spmm"
    check_reduction(function, "argument #4 'reduce'", reduce)
    parts = unpack_matrix(function, "a", a, values is None, reduce != "sum")
    values = parts.data if values is None else values
    check_dense(function, a=parts.data, b=b, values=values)
    if not 1 <= b.ndim <= 3:
        check_dim_range(function, Arg(b, "b", 2), 1, 4)
    heads = b.shape[1:2] if b.ndim == 3 and values.ndim == 2 else ()
    check_shape(function, "values", 3, values, (parts.data.shape[0], *heads))
    if b.shape[0] != parts.shape[1]:
        result_shape(function, parts.shape, tuple(b.shape[:2]))
    shape = (parts.shape[0], *b.shape[1:])
    is_pooled = sparse_grad and _reads_in_place(values, b, reduce)
    if sparse_grad:
        check_table(b)
        parts, b = (parts, b) if is_pooled else used_part(parts, b)
    if reduce in ("min", "max"):
        values = merged(parts, values)
    elif reduce == "mean" or values.dtype != b.dtype:
        values = widenable(parts, values)
    values, b = promoted(values, [b])
    if not heads and b.ndim != 2:
        b = b.reshape(b.shape[0], math.prod(b.shape[1:]))
    if is_pooled:
        sums = _pool(*parts.matrix, values, b, shape[0], reduce == "mean")
        return sums if reduce == "sum" else sums / row_sizes(parts).clamp(min=1)[:, None]
    if reduce == "sum":
        result = _product(*parts.matrix, values, b, shape[0])
    else:
        values, b = (values, b) if heads else (values[:, None], b[:, None])
        result = _mean(parts, values, b) if reduce == "mean" else extremes(parts, values, b, reduce)
    return result if result.shape == shape else result.reshape(shape)


@untraced  # PyTorch cannot compile a sparse gradient.
def _spmm_with_sparse_grad(a: Any, table: Tensor, values: Tensor | None, reduce: str) -> Tensor:
    result = _spmm(a, table, values, reduce, sparse_grad=True)
    if table.requires_grad and result.requires_grad:
        assist_accumulation(table)
    return result


def _reads_in_place(values: Tensor, table: Tensor, reduce: str) -> bool:
    """Whether the kernel takes the table as it is, so that its used rows need no copy."""
    return (
        (reduce == "sum" or (reduce == "mean" and table.dtype in (torch.float32, torch.float64)))
        and torch.promote_types(values.dtype, table.dtype) == table.dtype
        and table.ndim == 2
        and table.is_contiguous()
        and len(values) > 0
    )


def _mean(parts: Unpacked, values: Tensor, b: Tensor) -> Tensor:
    """Real floats are summed accurately by the kernel. Other dtypes are widened to doubles."""
    dtype = b.dtype if b.is_floating_point() or b.is_complex() else torch.float64
    if b.is_floating_point():
        values, b = at_least_float32(values), at_least_float32(b)
    else:
        wide = torch.promote_types(dtype, torch.float64)
        values, b = values.to(wide), b.to(wide)
    sums = _product(*parts.matrix, values, b, parts.shape[0])
    return (sums / row_sizes(parts).clamp(min=1)[:, None, None]).to(dtype)


def sampled_matmul(pattern: Any, a: Tensor, b: Tensor) -> Tensor:
    """Return the elements of ``a @ b`` at a sparse matrix's entries (SDDMM), with gradients.

    Parameters
    ----------
    pattern : sptensor.sparray or sparse Tensor
        A matrix of shape ``(m, n)``, with no dense tail. Its values are ignored, except that
        where it holds False the result is zero.
    a : Tensor
        A dense tensor of shape ``(m, features)``, or ``(m, heads, features)``.
    b : Tensor
        A dense tensor of shape ``(features, n)``. With heads it has a row for each column of
        `pattern`, as in `spmm`: its shape is ``(n, heads, features)``.

    Returns
    -------
    Tensor
        One value for each entry that `pattern` stores, duplicates included, in their order. The
        shape is ``(nnz,)`` or ``(nnz, heads)``, so the result can be the `values` of `spmm`.

    Raises
    ------
    TypeError
        If `pattern` is not sparse, or `a` or `b` is not a dense tensor.
    ValueError
        If the shapes or devices do not match, or `pattern` has an index out of range.

    See Also
    --------
    spmm : Sum the neighbours' rows with these weights.
    sptensor.sampled_matmul : The same as a sparse array, without gradients.

    Examples
    --------
    Score the links of a graph by the embeddings of their ends:

    >>> import sptensor
    >>> links = sptensor.coo_array(([1, 1], ([2, 0], [0, 1])), shape=(3, 3))
    >>> z = torch.tensor([[1.0, 2.0], [0.0, 1.0], [3.0, 3.0]])
    >>> sampled_matmul(links, z, z.T)
    tensor([9., 2.])
    >>> sampled_matmul(links, z[:, :, None], z[:, :, None])  # Two heads of one feature.
    tensor([[3., 6.],
            [0., 2.]])
    """
    function = "sampled_matmul"
    parts = unpack_matrix(function, "pattern", pattern, needs_data=False)
    check_dense(function, pattern=parts.data, a=a, b=b)
    right = b.T if b.ndim == 2 else b
    fits = 2 <= a.ndim == b.ndim <= 3 and a.shape[1:] == right.shape[1:]
    if not fits or (a.shape[0], right.shape[0]) != parts.shape:
        raise ValueError(
            f"{function}: argument #1 'pattern' has shape {parts.shape}, but 'a' and 'b' have "
            f"shapes {tuple(a.shape)} and {tuple(b.shape)}; they must be (m, n), (m, k) and "
            "(k, n), or with heads (m, n), (m, heads, k) and (n, heads, k)"
        )
    scores = _sampled(*parts.matrix, *promoted(None, [a, right]))
    if parts.data.dtype != torch.bool:
        return scores
    is_marked = merged(parts, parts.data)
    return scores.where(is_marked[:, None] if a.ndim == 3 else is_marked, scores.new_zeros(()))


def _product_kernel(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> Tensor:
    with kernel_call("spmm", b, values, first, second) as call:
        pattern, is_lasting = pattern_of(call, format, (first, second), (rows, len(b)))
        heads = b.shape[1:2] if b.ndim > 2 else ()
        data, dense = value_arrays(
            call, values=(values, (pattern.count, *heads)), b=(b, (len(b), *heads, b.shape[-1]))
        )
        storage = pattern.storage
        # A pattern that is used once is not sorted: 1.2x for a CSC tensor of 500,000 entries.
        if not (is_lasting or heads):
            return tensors.from_array(matrix_product("spmm", storage.with_data(data), dense))
        out = messages.times_dense("spmm", pattern, data, dense)
        # The general product handles duplicates that meet an infinity (see `as_if_merged`). A
        # pattern that lasts looks for duplicates once, and so saves reading each product. A very
        # wide one is likely a batch of bags, which is used only once.
        is_suspect = not is_lasting or len(b) > pattern.count or pattern.has_duplicates()
        if is_suspect and not is_finite(out) and pattern.has_duplicates():
            for head in np.ndindex(*heads):
                at = (slice(None), *head)
                matrix = storage.with_data(storage.backend.as_contiguous(data[at]))
                out[at] = matrix_product("spmm", matrix, dense[at])
        return tensors.from_array(out)


def _product_shape(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> Tensor:
    return b.new_empty((rows, *b.shape[1:]))


def _save_operands(ctx: Any, output: Tensor, format: str, *args: Any) -> tuple[Tensor, ...]:
    ctx.format, ctx.rows = format, output.shape[0]
    return args[:4]


def _product_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    first, second, values, b = saved
    matrix = ctx.format, first, second
    grad_values = grad_b = None
    if ctx.needs_input_grad[3]:
        grad_values = _sampled(*matrix, grad, b.conj())
    if ctx.needs_input_grad[4]:
        grad_b = _product(*transposed(*matrix), values.conj(), grad, b.shape[0])
    return None, None, None, grad_values, grad_b, None


def _product_tangent(ctx: Any, saved: Sequence[Tensor], *tangents: Tensor | None) -> Tensor:
    return product_rule(
        lambda *x: _product(ctx.format, *saved[:2], *x, ctx.rows), saved[2:], tangents[3:5]
    )


def _product_batched(
    dims: Any, format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int
) -> tuple[Tensor, int] | None:
    if any(dim is not None for dim in dims[:4]):
        return None
    b = b.movedim(dims[4], -2)
    result = _product(format, first, second, values, b.flatten(-2), rows)
    return result.view(rows, *b.shape[1:]), b.ndim - 2


_product = define(
    "spmm",
    _product_kernel,
    shape=_product_shape,
    save=_save_operands,
    backward=_product_backward,
    tangent=_product_tangent,
    batched=_product_batched,
)


def _pool_kernel(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int, precise: bool
) -> Tensor:
    """The product without heads, for a `b` that gets a sparse gradient."""
    if precise:  # The kernel for heads sums accurately, as in `_mean`.
        values, b = values[:, None], b[:, None]
    return _product_kernel(format, first, second, values, b, rows).flatten(1).detach()


def _pool_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    values, b = saved[2:]
    indices = [torch.func.debug_unwrap(x) for x in saved[:2]]  # Constants, under any transform.
    parts = Unpacked(ctx.format, indices, values, (ctx.rows, len(b)), is_merged=False)
    grad_values = grad_b = None
    if ctx.needs_input_grad[3]:
        # If this is differentiated in turn, `b` must get a sparse gradient from it too.
        part, rows = used_part(parts, b) if torch.is_grad_enabled() else (parts, b)
        grad_values = _sampled(*part.matrix, grad, rows.conj())
    if ctx.needs_input_grad[4]:
        used, order, transpose = used_transpose(parts)
        rows = _product(*transpose, values.conj().index_select(0, order), grad, len(used))
        grad_b = as_gradient(used, rows, b.shape)
    return None, None, None, grad_values, grad_b, None, None


def _pool_tangent(ctx: Any, saved: Sequence[Tensor], *tangents: Tensor | None) -> Tensor:
    return product_rule(
        lambda *x: _pool(ctx.format, *saved[:2], *x, ctx.rows, False), saved[2:], tangents[3:5]
    )


_pool: Operator = define(
    "spmm_with_sparse_grad",
    _pool_kernel,
    shape=lambda *args: _product_shape(*args[:-1]),
    save=_save_operands,
    backward=_pool_backward,
    tangent=_pool_tangent,
)


def _sampled_kernel(
    format: str, first: Tensor, second: Tensor, left: Tensor, right: Tensor
) -> Tensor:
    with kernel_call("sampled_matmul", left, right, first, second) as call:
        pattern, _ = pattern_of(call, format, (first, second), (len(left), len(right)))
        row = (*(left.shape[1:2] if left.ndim > 2 else ()), left.shape[-1])
        arrays = value_arrays(call, a=(left, (len(left), *row)), b=(right, (len(right), *row)))
        return tensors.from_array(messages.sample("sampled_matmul", pattern, *arrays))


def _sampled_shape(
    format: str, first: Tensor, second: Tensor, left: Tensor, right: Tensor
) -> Tensor:
    return left.new_empty((first.shape[0], *left.shape[1:-1]))


def _sampled_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    first, second, left, right = saved
    matrix = ctx.format, first, second
    grad_left = grad_right = None
    if ctx.needs_input_grad[3]:
        grad_left = _product(*matrix, grad, right.conj(), left.shape[0])
    if ctx.needs_input_grad[4]:
        grad_right = _product(*transposed(*matrix), grad, left.conj(), right.shape[0])
    return None, None, None, grad_left, grad_right


def _sampled_tangent(ctx: Any, saved: Sequence[Tensor], *tangents: Tensor | None) -> Tensor:
    return product_rule(lambda *x: _sampled(ctx.format, *saved[:2], *x), saved[2:], tangents[3:5])


_sampled = define(
    "sampled_matmul",
    _sampled_kernel,
    shape=_sampled_shape,
    save=_save_operands,
    backward=_sampled_backward,
    tangent=_sampled_tangent,
)
