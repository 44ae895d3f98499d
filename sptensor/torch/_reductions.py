"""Merging duplicates differentiably, and the mean, minimum and maximum of `spmm`.

For these reductions, the values have shape (nnz, heads) and `b` has shape (n, heads, features).
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sptensor._interop.torch_operators import define, product_rule
from sptensor._ops.construct import tensors
from sptensor._ops.products import messages
from sptensor._ops.products.messages import PARTS
from sptensor.torch._arguments import array_views, kernel_call, value_arrays
from sptensor.torch._promotion import at_least_float32
from sptensor.torch._scatter import gather, reduce
from sptensor.torch._sparse import Unpacked, may_wrap, pattern_of


def merged(parts: Unpacked, values: Tensor) -> Tensor:
    """Give each entry the sum of all those at its position."""
    if parts.is_merged:
        return values
    firsts = _first_entries(parts)
    return gather(firsts, reduce(firsts, values, "sum", values.shape[0], 0).to(values.dtype), 0)


def widenable(parts: Unpacked, values: Tensor) -> Tensor:
    """Return values whose duplicates have the same sum in a wider dtype as in their own."""
    if parts.is_merged or not may_wrap(values.dtype) or not parts.indices:
        return values
    firsts = _first_entries(parts)
    exact = gather(firsts, reduce(firsts, values, "sum", values.shape[0], 0), 0)
    totals = exact.to(values.dtype)
    is_first = firsts == torch.arange(firsts.shape[0], device=firsts.device)
    once = totals.where(is_first.reshape(-1, *[1] * (values.ndim - 1)), totals.new_zeros(()))
    return values.where(exact == totals.long(), once)


def _first_entries(parts: Unpacked) -> Tensor:
    """Return for each entry the number of the first entry at the same position."""
    return _firsts(parts.format, parts.indices, list(parts.shape[: len(parts.indices)]))


def _firsts_kernel(format: str, indices: list[Tensor], shape: list[int]) -> Tensor:
    with kernel_call("spmm", *indices) as call:
        pattern, _ = pattern_of(call, format, indices, tuple(shape))
        if not pattern.count:
            return _firsts_shape(format, indices, shape)
        result = tensors.from_array(pattern.first_entries())
    return result.to(torch.int64, copy=True)


def _firsts_shape(format: str, indices: list[Tensor], shape: list[int]) -> Tensor:
    return indices[0].new_empty(indices[0].shape[0], dtype=torch.int64)


_firsts = define("first_entries", _firsts_kernel, shape=_firsts_shape)


def row_sizes(parts: Unpacked) -> Tensor:
    """Return the number of distinct positions in each row."""
    name = "indptr" if parts.is_merged else "merged indptr"
    return _index(*parts.matrix, name, *parts.shape).diff()


def extremes(parts: Unpacked, values: Tensor, b: Tensor, op: str) -> Tensor:
    if b.is_complex():
        raise TypeError(f"spmm: complex numbers have no {op}, and the product's dtype is {b.dtype}")
    dtype, (height, width) = b.dtype, parts.shape
    if b.is_floating_point():
        values, b = at_least_float32(values), at_least_float32(b)
    if b.is_cpu and b.is_floating_point() and values.shape[0] < 2**31:
        positions = _find(*parts.matrix, values.detach(), b.detach(), height, op)
        return _select(*parts.matrix, positions, values, b, "out", width).to(dtype)
    # There is no fused kernel for this case, so materialise each entry's product with its row.
    rows, columns = (_index(*parts.matrix, name, height, width) for name in ("rows", "columns"))
    return reduce(rows, values[:, :, None] * gather(columns, b, 0), op, height, 0).to(dtype)


def _index_kernel(
    format: str, first: Tensor, second: Tensor, name: str, rows: int, columns: int
) -> Tensor:
    with kernel_call("spmm", first, second) as call:
        pattern, _ = pattern_of(call, format, (first, second), (rows, columns))
        if not pattern.count:
            return _index_shape(format, first, second, name, rows, columns).zero_()
        if name.endswith("indptr"):
            index = pattern.indptr(0) if name == "indptr" else pattern.merged_indptr()
        else:
            index = pattern.index(int(name == "columns"))
        result = tensors.from_array(index)
    return result.to(torch.int64, copy=True)


def _index_shape(
    format: str, first: Tensor, second: Tensor, name: str, rows: int, columns: int
) -> Tensor:
    size = rows + 1 if name.endswith("indptr") else first.shape[0]
    return first.new_empty(size, dtype=torch.int64)


_index = define("pattern_index", _index_kernel, shape=_index_shape)


def _find_kernel(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int, op: str
) -> Tensor:
    with kernel_call("spmm", b, values, first, second) as call:
        pattern, _ = pattern_of(call, format, (first, second), (rows, len(b)))
        arrays = value_arrays(call, values=(values, (pattern.count, b.shape[1])), b=(b, b.shape))
        return tensors.from_array(messages.find_extremes("spmm", op, pattern, *arrays))


def _find_shape(
    format: str, first: Tensor, second: Tensor, values: Tensor, b: Tensor, rows: int, op: str
) -> Tensor:
    return b.new_empty((rows, *b.shape[1:]), dtype=torch.int32)


_find = define("find_extremes", _find_kernel, shape=_find_shape)


def _part_shapes(first: Tensor, positions: Tensor, columns: int) -> dict[str, tuple[int, ...]]:
    rows, heads, features = positions.shape
    shapes = (first.shape[0], heads), (columns, heads, features), (rows, heads, features)
    return dict(zip(PARTS, shapes, strict=True))


def _select_kernel(
    format: str,
    first: Tensor,
    second: Tensor,
    positions: Tensor,
    x: Tensor,
    y: Tensor,
    wanted: str,
    columns: int,
) -> Tensor:
    """Return one of PARTS, given the other two.

    Once `positions` fixes which entry wins each output, the product is bilinear. So its result and
    both gradients are the three partial derivatives of one trilinear form.
    """
    shapes = _part_shapes(first, positions, columns)
    shape = shapes.pop(wanted)
    with kernel_call("spmm", x, y, positions, first, second) as call:
        pattern, _ = pattern_of(call, format, (first, second), (len(positions), columns))
        given = zip(shapes, (x, y), strict=True)
        others = value_arrays(call, **{name: (part, shapes[name]) for name, part in given})
        (chosen,) = array_views(call, positions=positions.int().contiguous())
        return tensors.from_array(messages.select("spmm", pattern, chosen, wanted, shape, *others))


def _select_shape(
    format: str,
    first: Tensor,
    second: Tensor,
    positions: Tensor,
    x: Tensor,
    y: Tensor,
    wanted: str,
    columns: int,
) -> Tensor:
    return x.new_empty(_part_shapes(first, positions, columns)[wanted])


def _select_save(ctx: Any, output: Tensor, format: str, *args: Any) -> tuple[Tensor, ...]:
    ctx.format, ctx.wanted, ctx.columns = format, *args[5:]
    return args[:5]


def _select_backward(ctx: Any, saved: Sequence[Tensor], grad: Tensor) -> tuple[Tensor | None, ...]:
    names = [name for name in PARTS if name != ctx.wanted]
    known = {**dict(zip(names, saved[3:], strict=True)), ctx.wanted: grad}

    def gradient(wanted: str) -> Tensor:
        others = (known[name] for name in PARTS if name != wanted)
        return _select(ctx.format, *saved[:3], *others, wanted, ctx.columns)

    needs = zip(names, ctx.needs_input_grad[4:6], strict=True)
    return *[None] * 4, *(gradient(name) if needed else None for name, needed in needs), None, None


def _select_tangent(ctx: Any, saved: Sequence[Tensor], *tangents: Tensor | None) -> Tensor:
    def select(*parts: Tensor) -> Tensor:
        return _select(ctx.format, *saved[:3], *parts, ctx.wanted, ctx.columns)

    return product_rule(select, saved[3:], tangents[4:6])


_select = define(
    "select_messages",
    _select_kernel,
    shape=_select_shape,
    save=_select_save,
    backward=_select_backward,
    tangent=_select_tangent,
)
