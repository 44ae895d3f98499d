"""Any contraction of sparse and dense operands: join the sparse ones, then absorb the dense."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sptensor._core.dtypes import accumulator
from sptensor._ops.absorb import absorb
from sptensor._ops.canonical import coalesce
from sptensor._ops.dense import to_dense
from sptensor._ops.devices import cpu_only
from sptensor._ops.formats import to_coordinates, transpose
from sptensor._ops.labels import Contraction, Labels, sizes_of
from sptensor._ops.operands import Operand, promoted, rounded, with_dtype
from sptensor._ops.terms import Factor, Sizes, Term, as_factor, as_term, dense_einsum, join
from sptensor._ops.values import plain


def stays_sparse(operands: Sequence[Operand], contraction: Contraction) -> bool:
    """Whether einsum's result is sparse: all operands are, or one keeps two sparse axes."""
    kept = [
        len(set(labels[: len(x.sparse_shape)]) & set(contraction.output))
        for x, labels in zip(operands, contraction.inputs, strict=True)
        if not isinstance(x, np.ndarray)
    ]
    return len(kept) == len(operands) or max(kept, default=0) >= 2


def contract(
    function: str, operands: Sequence[Operand], contraction: Contraction, sparse: bool
) -> Operand:
    inputs, output = contraction
    sizes = sizes_of(function, inputs, [x.shape for x in operands])
    dtype = promoted(*operands)
    wide = accumulator(dtype)
    terms, factors = [], []
    for x, labels in zip(operands, inputs, strict=True):
        if isinstance(x, np.ndarray):
            factors.append(as_factor(x.astype(wide, copy=False), labels, sizes))
        else:
            cpu_only(function, x)
            terms.append(as_term(to_coordinates(with_dtype(x, wide)), labels, sizes))
    with np.errstate(all="ignore"):
        if not terms:
            clean = [Factor(plain(array), labels) for array, labels in factors]
            return rounded(dense_einsum(clean, output).array, dtype)
        while len(terms) > 1:
            terms, factors = _next_step(function, terms, factors, output, sizes)
        term = absorb(function, terms[0], factors, output, sizes, densify=not sparse)

    storage, axes = term.storage(sizes), tuple(map(term.labels.index, output))
    if not sparse:
        is_dense = not term.coords and len(term.data) == 1
        dense = term.data[0, ...] if is_dense else to_dense(storage, function=function)
        return rounded(dense, dtype).transpose(axes)
    result = coalesce(transpose(storage, axes))
    data = rounded(result.data, dtype)
    given = (x if isinstance(x, np.ndarray) else x.data for x in operands)
    return result.with_data(
        data.copy() if any(np.may_share_memory(data, x) for x in given) else data
    )


def _next_step(
    function: str, terms: list[Term], factors: list[Factor], output: Labels, sizes: Sizes
) -> tuple[list[Term], list[Factor]]:
    """Join the two terms with most labels in common, or first absorb factors that link them."""
    pairs = combinations(range(len(terms)), 2)
    i, j = max(pairs, key=lambda pair: len({*terms[pair[0]].labels} & {*terms[pair[1]].labels}))
    a, b = terms[i], terms[j]
    others = [term for k, term in enumerate(terms) if k not in (i, j)]
    touching = [factor for factor in factors if {*factor.labels} & {*a.labels}]
    if touching and not {*a.labels} & {*b.labels}:
        apart = [factor for factor in factors if not {*factor.labels} & {*a.labels}]
        needed = _labels_of([b, *others, *apart], output)
        return [absorb(function, a, touching, needed, sizes), b, *others], apart
    needed = _labels_of([*others, *factors], output)
    return [
        join(function, a, b, needed, sizes, keep_zeros=bool(others or factors)),
        *others,
    ], factors


def _labels_of(operands: Sequence[Term | Factor], output: Labels) -> Labels:
    return tuple(dict.fromkeys([*output, *(label for x in operands for label in x.labels)]))
