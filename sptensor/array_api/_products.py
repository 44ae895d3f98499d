"""Contractions. With a finite fill c, an array is S + c for a zero-fill S, and products expand."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from sptensor._backend.cpu.ufuncs import evaluate
from sptensor._core.dtypes import kind
from sptensor._core.storage import Coordinates, coordinate_dtype
from sptensor._ops.products.einsum import labels as labelling
from sptensor._ops.products.einsum.contract import contract
from sptensor._ops.products.einsum.labels import Contraction, Labels
from sptensor._ops.reduce.sums import TOTAL_DTYPES
from sptensor._structure.filters import filter_entries
from sptensor._typing import DType
from sptensor.array_api import _reductions
from sptensor.array_api._array import Array, constant, convert, from_dense, is_sparse, new, to_dense
from sptensor.array_api._docstrings import handles, standard
from sptensor.array_api._elementwise import astype
from sptensor.array_api._manipulation import broadcast_to, expand_dims, moveaxis, ravel


def _operands(function: str, *values: Any) -> list[Any]:
    return [convert(function, x) if is_sparse(x) else to_dense(function, x) for x in values]


def _is_finite(x: Any) -> bool:
    if kind(x.dtype) not in "fc" or not x.size:
        return True
    if isinstance(x, Array):
        return _is_finite(x._stored.data) and bool(np.isfinite(x._fill))
    return bool(evaluate(np.isfinite, x.reshape(-1)).all())


@np.errstate(all="ignore")
def _contract(function: str, operands: Sequence[Any], contraction: Contraction) -> Array:
    sizes = labelling.sizes_of(function, contraction.inputs, [x.shape for x in operands])
    dtype = np.result_type(*(x.dtype for x in operands))
    shape = tuple(sizes[label] for label in contraction.output)
    if 0 in sizes.values():
        return constant(dtype.type(0), shape)
    if not all(map(_is_finite, operands)):
        return _multiply_and_add(function, operands, contraction, sizes, dtype)
    # Terms of the expansion cancel, so they need more precision than their sum.
    has_fill = any(isinstance(x, Array) and x._fill != 0 for x in operands)
    wide = TOTAL_DTYPES[kind(dtype)] if has_fill else dtype
    choices = [list(_summands(function, x, wide)) for x in operands]
    terms = [_term(function, chosen, contraction, sizes, wide) for chosen in product(*choices)]
    total = reduce(operator.add, terms) if terms else constant(dtype.type(0))
    return broadcast_to(astype(total, dtype, copy=False), shape)


def _summands(function: str, x: Any, dtype: DType) -> Iterator[Any]:
    """Yield the nonzero ones of S and c, or else the dense array."""
    if not isinstance(x, Array):
        yield x.astype(dtype, copy=False)
        return
    entries, fill = x._compact, dtype.type(x._fill)
    if len(entries.data):
        data = entries.data.astype(dtype, copy=False)
        yield entries.with_data(data - fill if fill != 0 else data)
    if fill != 0:
        yield fill


def _term(
    function: str,
    chosen: Sequence[Any],
    contraction: Contraction,
    sizes: dict[int, int],
    dtype: DType,
) -> Array:
    """Contract one summand of each operand. The result has size 1 where it does not vary."""
    pairs = [(x, own) for x, own in zip(chosen, contraction.inputs, strict=True) if x.shape]
    varying = {k for x, own in pairs for k, n in zip(own, x.shape, strict=True) if n > 1}
    copies = math.prod(n for k, n in sizes.items() if k not in {*varying, *contraction.output})
    if kind(dtype) == "b":
        count: Any = np.True_
    else:
        count = np.array(float(copies) if kind(dtype) in "fc" else copies % 2**64).astype(dtype)[()]
    scale = reduce(operator.mul, [x[()] for x in chosen if not x.shape], count)
    if not pairs:
        return constant(scale)
    present = {k for _, own in pairs for k in own}
    output = tuple(k for k in contraction.output if k in present)
    arrays = [x for x, _ in pairs]
    is_dense = all(isinstance(x, np.ndarray) for x in arrays)
    own = Contraction([labels for _, labels in pairs], output)
    found = contract(function, arrays, own, sparse=not is_dense)
    zero = dtype.type(0)
    term = from_dense(found, zero) if isinstance(found, np.ndarray) else new(found, zero)
    term = expand_dims(term, [n for n, k in enumerate(contraction.output) if k not in present])
    return term if scale == 1 else term * scale


def _multiply_and_add(
    function: str,
    operands: Sequence[Any],
    contraction: Contraction,
    sizes: dict[int, int],
    dtype: DType,
) -> Array:
    """Zero times infinity is NaN, so with such values every element may take part."""
    output = contraction.output
    order = (*output, *(label for label in sizes if label not in output))
    factors = [
        _in_order(function, convert(function, x, dtype=dtype), own, order)
        for x, own in zip(operands, contraction.inputs, strict=True)
    ]
    return _reductions.sum(reduce(operator.mul, factors), range(len(output), len(order)), dtype)


def _in_order(function: str, x: Array, labels: Labels, order: Labels) -> Array:
    """Give the array one axis for each label of `order`. A repeated label takes a diagonal."""
    entries = x._entries(function)
    for axis, label in enumerate(labels):
        if (first := labels.index(label)) < axis:
            entries = filter_entries(entries, entries.coords[axis] == entries.coords[first])
    shape = tuple(x.shape[labels.index(k)] if k in labels else 1 for k in order)
    zeros = np.zeros(len(entries.data), coordinate_dtype(shape))
    coords = [entries.coords[labels.index(k)] if k in labels else zeros for k in order]
    return new(Coordinates(entries.data, coords, shape), x._fill)


@standard()
def matmul(x1: Any, x2: Any, /) -> Array:
    """Return the matrix product, with any leading axes as batches.

    >>> xp.matmul(x + 1, xp.matrix_transpose(x)).toarray()
    array([[ 6,  4],
           [ 2, 14]])
    """
    a, b = _operands("matmul", x1, x2)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not match")
    return _contract("matmul", [a, b], labelling.for_matmul(a.ndim, b.ndim))


@standard(np.tensordot)
def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Array:
    """Sum the products of the elements over pairs of axes.

    >>> xp.tensordot(x, x, axes=([0], [0])).toarray()
    array([[9, 0, 3],
           [0, 4, 0],
           [3, 0, 1]])
    """
    a, b = _operands("tensordot", x1, x2)
    return _contract("tensordot", [a, b], labelling.from_axes("tensordot", axes, a.shape, b.shape))


@standard()
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """Return the dot products along an axis, with `x1` conjugated.

    >>> xp.vecdot(x, x).toarray()
    array([ 4, 10])
    """
    a, b = (moveaxis(x, axis, -1) for x in (x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the axis has the sizes {a.shape[-1]} and {b.shape[-1]}")
    return einsum("...i,...i->...", np.conj(a) if kind(a.dtype) == "c" else a, b)


@handles(np.einsum)
def einsum(subscripts: str, *operands: Any, optimize: Any = False, dtype: Any = None) -> Array:
    labelling.check_optimize("einsum", optimize, len(operands))
    arrays = [x if dtype is None else x.astype(dtype) for x in _operands("einsum", *operands)]
    shapes = [x.shape for x in arrays]
    return _contract("einsum", arrays, labelling.from_subscripts("einsum", subscripts, shapes))


@handles(np.dot)
def dot(a: Any, b: Any) -> Array:
    a, b = _operands("dot", a, b)
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@handles(np.outer)
def outer(a: Any, b: Any) -> Array:
    return ravel(a)[:, None] * ravel(b)
