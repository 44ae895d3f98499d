"""A sparse gradient for the dense operand of `spmm`, such as a table of embeddings.

Without its empty columns, the matrix multiplies only the rows of the table that it uses. The dense
gradient of those rows is the values of the table's sparse gradient.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype
from sptensor._interop.torch import is_legacy_batched, is_transformed, outside_transforms
from sptensor._interop.torch_operators import Operator, define
from sptensor._ops.construct import tensors
from sptensor._ops.products.pattern import Pattern
from sptensor._typing import AnyStorage, Array
from sptensor.torch._arguments import kernel_call
from sptensor.torch._sparse import Matrix, Unpacked, as_tensors, pattern_of


def check_table(table: Tensor) -> None:
    """Check that a sparse gradient can reach `table`."""
    if is_transformed(table):
        raise ValueError(
            "spmm: argument #2 'b' is inside a torch.func transform, which cannot carry a sparse "
            "gradient; call backward(), or leave out sparse_grad"
        )
    if table.grad_fn is not None and torch.is_grad_enabled():
        raise ValueError(
            "spmm: with sparse_grad=True, argument #2 'b' must be a leaf such as a Parameter, but "
            f"it comes from {table.grad_fn.name()}; pass the table itself and work on the result, "
            "or leave out sparse_grad"
        )


def assist_accumulation(table: Tensor) -> None:
    """Hook the node that adds to `table.grad`. It lasts only while some graph leads to it."""
    with outside_transforms():
        node: Any = torch.autograd.graph.get_gradient_edge(table).node
    if "sptensor" not in node.metadata:
        node.metadata["sptensor"] = True
        node.register_hook(partial(_keep_coalesced, table))
        if table.dtype == torch.float16 and table.is_cpu:
            node.register_prehook(partial(_add_earlier_halves, table))


def _keep_coalesced(table: Tensor, _: object, grads: Sequence[Tensor | None]) -> None:
    """Restore the flag that PyTorch drops as it stores a gradient, or optimisers sort it again."""
    new, stored = grads[0], table.grad
    if new is None or stored is None or not (new.is_sparse and stored.is_sparse):
        return
    if new.is_coalesced() and stored._indices().is_set_to(new._indices()):
        stored._coalesced_(True)


def _add_earlier_halves(table: Tensor, grads: Sequence[Tensor | None]) -> tuple[Tensor] | None:
    """Accumulate in float32, since PyTorch cannot add sparse float16 tensors on the CPU."""
    new, stored = grads[0], table.grad
    if new is None or stored is None or not (new.is_sparse and stored.is_sparse):
        return None
    total = (stored.float() + new.float()).coalesce().half()
    table.grad = None
    return (total,)


class _Used(NamedTuple):
    """The columns in use, the entries' order by column, and the transpose of just those columns."""

    columns: Array
    order: Array
    transpose: Compressed


def _used(pattern: Pattern) -> _Used:
    def find() -> _Used:
        backend, (height, width) = pattern.backend, pattern.storage.shape
        (used,), _, runs, order = backend.argsort_entries(
            [pattern.index(1)], [width], distinct=True
        )
        if runs is None:
            runs = backend.to_device_of(np.arange(len(used) + 1, dtype=order.dtype), order)
        rows = backend.take(pattern.index(0), order)
        return _Used(used, order, Compressed("csr", rows, rows, runs, (len(used), height)))

    return pattern.cached("used", (1, 0), find)


def used_transpose(parts: Unpacked) -> tuple[Tensor, Tensor, Matrix]:
    """Return the parts of `_Used` as tensors, for a matrix with entries."""
    with outside_transforms(), kernel_call("spmm", *parts.indices) as call:
        used = _used(pattern_of(call, parts.format, parts.indices, parts.shape)[0])
        format, (first, second), *_ = as_tensors(used.transpose, is_lasting=False)
        columns, order = map(tensors.from_array, used[:2])
    return columns, order, (format, first, second)


def used_part(parts: Unpacked, table: Tensor) -> tuple[Unpacked, Tensor]:
    """Return the matrix without its empty columns, and the table without those rows."""
    rows = parts.indices[0]
    shape: tuple[int, ...]
    format, indices, shape = "coo", [rows, rows], (parts.shape[0], 0)
    if len(rows):
        with outside_transforms(), kernel_call("spmm", *parts.indices) as call:
            pattern, _ = pattern_of(call, parts.format, parts.indices, parts.shape)
            storage = pattern.cached("renumbered", (1, 0), partial(_renumbered, pattern))
            format, indices, _, shape = as_tensors(storage, is_lasting=True)
            rows = tensors.from_array(_used(pattern).columns)
    return parts._replace(format=format, indices=indices, shape=shape), _rows(rows, table)


def _renumbered(pattern: Pattern) -> AnyStorage:
    """Return the pattern with each column replaced by its place among those in use."""
    backend, (_, order, transpose) = pattern.backend, _used(pattern)
    shape = transpose.shape[::-1]
    by_column = backend.cast_dense(transpose.indices_along(0), coordinate_dtype(shape))
    entries = backend.as_scatter_index("spmm", "the order", order)
    places = backend.scatter_sum(entries, by_column, len(order), True)  # Each gets just one.
    # Copies, since the cache must not keep the array's own indices alive.
    if pattern.storage.format == "csr":
        return Compressed("csr", places, places, backend.copy_array(pattern.indptr(0)), shape)
    rows = backend.copy_array(backend.cast_dense(pattern.index(0), places.dtype))
    return Coordinates(places, (rows, places), shape)


def as_gradient(rows: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    """Return the sparse tensor with these values in these ascending rows."""
    if is_transformed(values) or is_legacy_batched(values):
        raise ValueError("spmm: a sparse gradient cannot be batched; leave out sparse_grad")
    indices = rows.to(torch.int64, copy=True)[None]
    return tensors.coo_tensor(indices, values.contiguous(), shape, is_coalesced=True)


def _rows_kernel(rows: Tensor, table: Tensor) -> Tensor:
    return table.index_select(0, rows).contiguous()


def _rows_save(ctx: Any, output: Tensor, rows: Tensor, table: Tensor) -> tuple[Tensor, ...]:
    ctx.shape = table.shape
    return (rows,)


_rows: Operator = define(
    "used_rows",
    _rows_kernel,
    shape=lambda rows, table: table.new_empty((len(rows), *table.shape[1:])),
    save=_rows_save,
    backward=lambda ctx, saved, grad: (None, as_gradient(saved[0], grad, ctx.shape)),
    tangent=lambda ctx, saved, _, tangent: _rows(saved[0], tangent),
)
