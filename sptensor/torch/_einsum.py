"""Contracting one sparse array with dense factors.

The operator treats the values as one more factor, whose first label is that of the entries. The
gradient of a factor is then the same contraction, with that factor and the output changing places.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sptensor._backend.cpu.arrays import as_contiguous, overlaps, take
from sptensor._core.kernels.indices import CANONICAL
from sptensor._core.storage import Coordinates, coordinate_dtype, no_kernel
from sptensor._interop.torch import is_differentiated
from sptensor._interop.torch_operators import define, product_rule, untraced
from sptensor._ops.construct import tensors
from sptensor._ops.products.einsum import labels
from sptensor._ops.products.matmul import contract
from sptensor._ops.products.pattern import Pattern
from sptensor._typing import Array, Shape
from sptensor.torch._arguments import check_dense, check_shape, kernel_call, value_arrays
from sptensor.torch._promotion import at_least_float32, promoted
from sptensor.torch._reductions import widenable
from sptensor.torch._sparse import Unpacked, is_sparse, pattern_of, unpack

# The label of the axis of stored entries, and the code point from which labels are made up for
# axes without a letter, such as those of an ellipsis.
_ENTRY, _UNNAMED = "#", 0x4E00
_Sizes = dict[str, int]


def einsum(subscripts: Any, *operands: Any, values: Tensor | None = None) -> Tensor:
    """Evaluate an Einstein summation of one sparse array and dense factors, with gradients.

    Gradients reach the factors and the stored values. Unstored entries take no part.

    Parameters
    ----------
    subscripts : str
        The labels of each operand and of the result, as for `numpy.einsum`, whose sublist form
        is accepted too.
    *operands : sptensor.sparray or Tensor
        One sparse array or tensor of any rank, in any place, and dense tensors, all on the CPU.
        One of sptensor's arrays is validated once, and sorted once for each factor.
    values : Tensor, optional
        Values to use in place of those that the sparse operand stores, in their order and shape.

    Returns
    -------
    Tensor
        If the output keeps every axis of the sparse operand, in any order, the result has one value
        for each stored entry, duplicates included, in their order. Its first axis runs over the
        entries and stands for all the sparse axes, and the output's other axes follow. So
        ``"ijk,ir,jr,kr->ijk"`` gives the shape ``(nnz,)``, and ``"ij,jr->irj"`` gives ``(nnz, r)``.
        Each value includes the entry's own as a factor: pass ones as `values` for the model alone.

        If an axis of the sparse operand is summed, broadcast or part of a diagonal, the result is
        dense, and has the output's axes.

    Raises
    ------
    TypeError
        If not exactly one operand is sparse.
    ValueError
        If the subscripts or the shapes do not match.
    NotImplementedError
        If the operands are on a GPU.

    See Also
    --------
    sampled_matmul : The same as ``"ij,ir,rj->ij"`` without the stored values, on a GPU too.
    sptensor.einsum : Any number of sparse operands, and sparse results, without gradients.

    Examples
    --------
    The inner product of a tensor with a model of rank 1:

    >>> import sptensor
    >>> x = sptensor.coo_array(([2.0, 3.0], ([0, 1], [0, 1], [1, 1])), shape=(2, 2, 2), dtype="f4")
    >>> u = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> fit = einsum("ijk,i,j,k->", x, u, u, u)
    >>> fit.item()
    28.0
    >>> fit.backward()
    >>> u.grad
    tensor([ 8., 38.])

    That model at the two stored entries, times their values:

    >>> einsum("ijk,i,j,k->ijk", x, u, u, u).tolist()
    [4.0, 24.0]
    """
    function = "einsum"
    subscripts, operands = labels.split_arguments(function, subscripts, *operands)
    places = [k for k, x in enumerate(operands) if is_sparse(x)]
    if len(places) != 1:
        raise TypeError(
            f"{function}: exactly one operand must be a sparse tensor or one of sptensor's arrays, "
            f"but {len(places)} are"
        )
    place = places[0]
    what = f"argument #{place + 2}"
    parts = unpack(function, what, operands[place], values is None)
    named = {f"operands[{k}]": parts.data if k == place else x for k, x in enumerate(operands)}
    check_dense(function, 2, **named, values=parts.data if values is None else values)
    if values is not None:
        check_shape(function, "values", 0, values, parts.data.shape)

    shapes = [parts.shape if k == place else tuple(x.shape) for k, x in enumerate(operands)]
    ranks = [(0,) * len(shape) for shape in shapes]  # Sizes may be symbolic while compiling.
    *terms, output = _terms(subscripts, *(ranks if torch.compiler.is_compiling() else shapes))
    found = labels.sizes_of(function, [tuple(map(_number, term)) for term in terms], shapes)
    sizes = {label: found[_number(label)] for term in terms for label in term}

    own, rank = terms[place], len(parts.indices)
    terms = [term for k, term in enumerate(terms) if k != place]
    # A sparse axis of length 1 that broadcasts gets a label of its own, and so is summed out.
    axes = "".join(
        own[k] if parts.shape[k] == sizes[own[k]] else chr(_UNNAMED + k) for k in range(rank)
    )
    factors = [x for k, x in enumerate(operands) if k != place]
    kept = axes + own[rank:]
    if rank and len(set(kept)) == len(kept) and all(label in output for label in kept):
        if values is None and isinstance(operands[place], Tensor):
            parts = _as_stored(what, operands[place], parts)
        values = parts.data if values is None else values
        return _at_entries(parts, kept, output, terms, promoted(values, factors), sizes)
    values = parts.data if values is None else values
    if any(x.dtype != values.dtype for x in factors):
        values = widenable(parts, values)
    sizes[_ENTRY] = values.shape[0]
    terms = [_ENTRY + own[rank:], *terms]
    return _evaluate(parts, axes, output, terms, promoted(values, factors), sizes)


def _evaluate(
    parts: Unpacked, axes: str, output: str, terms: list[str], given: list[Tensor], sizes: _Sizes
) -> Tensor:
    pairs = [_plain(*pair, sizes) for pair in zip(terms, given, strict=True)]
    spec = ",".join([axes, output, *(term for term, _ in pairs)])
    sparse = parts.format, parts.indices, list(parts.shape[: len(axes)])
    return _contract(spec, *sparse, [sizes[label] for label in output], [x for _, x in pairs])


def _at_entries(
    parts: Unpacked, own: str, output: str, terms: list[str], given: list[Tensor], sizes: _Sizes
) -> Tensor:
    """Return the result at each stored entry: its value times the factors' contraction there."""
    values, rank, dtype = given[0], len(parts.indices), given[0].dtype
    if not values.is_cpu:
        raise no_kernel("einsum")
    if values.is_floating_point() or values.is_complex():
        given = [at_least_float32(x) for x in given]
    sizes = {**sizes, _ENTRY: values.shape[0]}
    output = _ENTRY + "".join(label for label in output if label not in own[:rank])
    term, values = _plain(_ENTRY + own[rank:], given[0], sizes)
    values = values.permute([term.index(label) for label in output if label in term])
    values = values.reshape([sizes[label] if label in term else 1 for label in output])
    if not terms:
        return values.to(dtype, copy=True, memory_format=torch.contiguous_format)
    return (_evaluate(parts, own[:rank], output, terms, given[1:], sizes) * values).to(dtype)


@untraced
def _as_stored(what: str, a: Tensor, parts: Unpacked) -> Unpacked:
    """Return a tensor's entries as it stores them, where `unpack` merged or dropped some."""
    if a.layout in (torch.sparse_bsr, torch.sparse_bsc) and not is_differentiated(a):
        return unpack("einsum", what, a, needs_data=False)
    if a.layout != torch.sparse_coo or a.is_coalesced() or not is_differentiated(a):
        return parts
    stored = unpack("einsum", what, a, needs_data=False)
    if len(stored.data) != len(parts.data):
        raise ValueError(
            f"einsum: {what} has duplicates, which PyTorch cannot give a gradient each; call "
            "coalesce(), or pass the values to differentiate as values="
        )
    order = np.lexsort([index.numpy() for index in stored.indices[::-1]])
    return stored._replace(data=parts.data[torch.from_numpy(order.argsort())])


def _number(label: str) -> int:
    return ord(label) if ord(label) < 128 else ord(label) - _UNNAMED


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _terms(subscripts: str, *shapes: Shape) -> tuple[str, ...]:
    """Return the labels of each operand and of the output, with an ellipsis written out."""
    inputs, output = labels.from_subscripts("einsum", subscripts, shapes)
    return tuple("".join(chr(k if k > 0 else _UNNAMED + k) for k in x) for x in (*inputs, output))


def _plain(term: str, x: Tensor, sizes: _Sizes) -> tuple[str, Tensor]:
    """Broadcast a factor to full size, and take the diagonal of each repeated label."""
    x = x.expand([sizes[label] for label in term])
    for label in term:
        while term.count(label) > 1:
            first, last = term.index(label), term.rindex(label)
            x = x.diagonal(0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + label
    return term, x


def _sparse_operand(
    pattern: Pattern, axes: str, output: str, factors: dict[int, tuple[str, Array]]
) -> tuple[str, Coordinates]:
    """Return the sparse operand with its labels, and remove its values from `factors`."""
    shape, count = pattern.storage.shape, pattern.count
    if output.startswith(_ENTRY):
        dtype, ones = coordinate_dtype([count, *shape]), np.ones(count, factors[0][1].dtype)
        coords = [np.arange(count), *map(pattern.index, range(len(axes)))]
        coords = [index.astype(dtype, copy=False) for index in coords]
        return _ENTRY + axes, Coordinates(ones, coords, (count, *shape), CANONICAL)
    term, data = factors.pop(next(k for k, (x, _) in factors.items() if x.startswith(_ENTRY)))
    # In the order of the output, so that the contraction finds nothing to sort.
    by = tuple(axes.index(label) for label in output if label in axes)
    if (order := pattern.order(by)) is not None:
        data = take(data, order)
    dtype = coordinate_dtype(shape)
    coords = [pattern.index(axis, by).astype(dtype, copy=False) for axis in range(len(axes))]
    return axes + term[1:], Coordinates(data, coords, (*shape, *data.shape[1:]))


def _contract_kernel(
    spec: str,
    format: str,
    indices: list[Tensor],
    sparse_shape: list[int],
    shape: list[int],
    factors: list[Tensor],
) -> Tensor:
    """`spec` has the labels of the sparse axes, of the output and of each factor."""
    function = "einsum"
    axes, output, *terms = spec.split(",")
    if not factors[0].is_cpu:
        raise no_kernel(function)
    with kernel_call(function, *factors, *indices) as call:
        named = {f"factors[{k}]": (x, x.shape) for k, x in enumerate(factors)}
        arrays = value_arrays(call, **named)
        if not math.prod(shape) or not all(x.size for x in arrays):
            return factors[0].new_zeros(shape)
        dense = dict(enumerate(zip(terms, arrays, strict=True)))
        operands: list[tuple[str, Any]] = []
        if indices:
            pattern, _ = pattern_of(call, format, indices, tuple(sparse_shape))
            for term, x in zip(terms, factors, strict=True):
                if term.startswith(_ENTRY):
                    check_shape(function, "values", 0, x, (pattern.count, *x.shape[1:]))
            operands.append(_sparse_operand(pattern, axes, output, dense))
        operands += dense.values()
        # Along a label that no operand has, the result repeats.
        kept = [label for label in output if any(label in term for term, _ in operands)]
        inputs = [tuple(map(ord, term)) for term, _ in operands]
        contraction = labels.Contraction(inputs, tuple(map(ord, kept)))
        result: Any = contract(function, [x for _, x in operands], contraction, False)
        result = result[(*(slice(None) if label in kept else None for label in output), ...)]
        if result.shape != tuple(shape) or overlaps(result, arrays):
            result = np.array(np.broadcast_to(result, shape), order="C")
        return tensors.from_array(as_contiguous(result))


def _contract_shape(
    spec: str,
    format: str,
    indices: list[Tensor],
    sparse_shape: list[int],
    shape: list[int],
    factors: list[Tensor],
) -> Tensor:
    return factors[0].new_empty(shape)


def _contract_save(ctx: Any, output: Tensor, *args: Any) -> tuple[Tensor, ...]:
    ctx.spec, ctx.format, indices, ctx.sparse_shape, ctx.shape, *factors = args
    ctx.rank = len(indices)
    return *indices, *factors


def _again(ctx: Any, saved: Sequence[Tensor], spec: str, shape: Any, *factors: Tensor) -> Tensor:
    indices = list(saved[: ctx.rank])
    return _contract(spec, ctx.format, indices, ctx.sparse_shape, list(shape), list(factors))


def _contract_backward(
    ctx: Any, saved: Sequence[Tensor], grad: Tensor
) -> tuple[Tensor | None, ...]:
    axes, output, *terms = ctx.spec.split(",")
    factors = saved[ctx.rank :]

    def gradient(k: int) -> Tensor:
        spec = ",".join([axes, terms[k], *terms[:k], output, *terms[k + 1 :]])
        others = [grad if j == k else x.conj() for j, x in enumerate(factors)]
        return _again(ctx, saved, spec, factors[k].shape, *others)

    needs = enumerate(ctx.needs_input_grad[5:-1])
    return *[None] * 5, *(gradient(k) if needed else None for k, needed in needs)


def _contract_tangent(ctx: Any, saved: Sequence[Tensor], *tangents: Tensor | None) -> Tensor:
    return product_rule(
        lambda *factors: _again(ctx, saved, ctx.spec, ctx.shape, *factors),
        saved[ctx.rank :],
        tangents[5:],
    )


def _contract_batched(dims: Any, spec: str, *args: Any) -> tuple[Tensor, int]:
    """Give the batch a label of its own, as the last axis."""
    *sparse, shape, factors = args
    axes, output, *terms = spec.split(",")
    label, moved = chr(max(_UNNAMED, *map(ord, spec)) + 1), list(factors)
    for k, dim in enumerate(dims[-1]):
        if dim is not None:
            terms[k], moved[k] = terms[k] + label, factors[k].movedim(dim, -1)
            size = moved[k].shape[-1]
    spec = ",".join([axes, output + label, *terms])
    return _contract(spec, *sparse, [*shape, size], moved), len(shape)


_contract = define(
    "einsum",
    _contract_kernel,
    shape=_contract_shape,
    save=_contract_save,
    backward=_contract_backward,
    tangent=_contract_tangent,
    batched=_contract_batched,
)
