"""Contracting one sparse term with dense factors. SpMM, SDDMM and MTTKRP are special cases."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, as_rows, take
from sptensor._backend.cpu.dense import flat_index
from sptensor._backend.cpu.groups import argsort_with_indptr, group_coordinates, run_labels
from sptensor._backend.cpu.products import dot_rows, gather_used_rows, sum_rows
from sptensor._backend.cpu.scatter_rows import scatter_rows
from sptensor._core.runtime.tier import mttkrp
from sptensor._ops.products.einsum.labels import Labels
from sptensor._ops.products.einsum.terms import (
    ENTRY,
    Factor,
    Sizes,
    Term,
    dense_einsum,
    labels_of,
    size_of,
)
from sptensor._tuning.products import (
    EINSUM_CHUNK_ELEMENTS,
    MAX_DENSE_ROWS_PER_ENTRY,
    MIN_ELEMENTS_PER_KERNEL_CALL,
    MIN_REUSES_TO_PRECONTRACT,
    ROWS_PER_ENTRY_TO_GATHER,
    is_worth_merging,
)
from sptensor._typing import Array


class _Lookup(NamedTuple):
    """A factor as rows, of which entry k uses rows[row_index[k]]."""

    rows: Array
    row_index: Array
    row_labels: Labels


def contract_factors(
    function: str,
    term: Term,
    factors: list[Factor],
    needed: Labels,
    sizes: Sizes,
    densify: bool = False,
) -> Term:
    """Multiply and sum over the labels that are not `needed`. Dense labels end up in the tail.

    With `densify`, the sparse labels may move to the tail too, leaving a single entry.
    """
    dense_labels = {label for factor in factors for label in factor.labels}
    if any(label in dense_labels and label not in needed for label in term.tail):
        term = term.without_tail(sizes)
    width = size_of(dense_labels.union(term.tail).difference(term.coords), sizes)
    if factors and is_worth_merging(len(term.data), width * term.data.itemsize):
        term = term.merged(sizes)
    count, weights, coords = len(term.data), term.data, term.coords
    kept = {label: coords[label] for label in needed if label in coords}
    tail = tuple(k for k in needed if k not in coords and (k in dense_labels or k in term.tail))
    shape = tuple(sizes[label] for label in tail)
    if not weights.size or not all(factor.array.size for factor in factors):
        no_coords = {label: index[:0] for label, index in kept.items()}
        return Term(no_coords, np.empty((0, *shape), weights.dtype), tail)
    if term.tail:
        factors = [*factors, Factor(term.data, (ENTRY, *term.tail))]
        weights = np.ones(count, term.data.dtype)
        coords, sizes = {**coords, ENTRY: np.arange(count)}, {**sizes, ENTRY: count}

    factors = precontract_factors(factors, {*coords, *tail}, set(coords), count, sizes)
    lookups = [_as_lookup(factor, coords, tail, count) for factor in factors]
    weights, lookups = _multiply_into_weights(function, weights, lookups, tail)
    if not lookups and kept:
        return Term(kept, weights, ())
    if not lookups:
        return Term({}, weights.sum(dtype=weights.dtype, keepdims=True), ())

    distinct: list[Array] = []
    runs, order = np.array([0, count]), None
    positions, lengths = list(kept.values()), [sizes[label] for label in kept]
    densify = densify and math.prod(lengths) <= MAX_DENSE_ROWS_PER_ENTRY * count
    if kept and densify:
        runs, order = argsort_with_indptr(flat_index(positions, lengths, count), math.prod(lengths))
    elif kept:
        distinct, runs, order = group_coordinates(positions, lengths)
    out = allocate.empty(function, (len(runs) - 1, *shape), weights.dtype)
    if _suits_kernel(lookups, tail, count):
        if order is not None:
            weights = take(weights, order)
            lookups = [x._replace(row_index=take(x.row_index, order)) for x in lookups]
        _sum_by_kernel(out, runs, weights, lookups, tail)
    else:
        _sum_in_chunks(out, run_labels(runs, order), weights, lookups, tail)
    if densify:
        return Term({}, out.reshape(1, *lengths, *shape), (*kept, *tail))
    return Term(dict(zip(kept, distinct, strict=True)), out, tail)


def precontract_factors(
    factors: list[Factor], outside: set[int], sparse: set[int], count: int, sizes: Sizes
) -> list[Factor]:
    """Contract dense factors with each other, where that is cheaper than for each entry anew."""
    pairs = sorted(
        combinations(range(len(factors)), 2),
        key=lambda pair: size_of(labels_of(factors[i] for i in pair), sizes),
    )
    for group in (*combinations(range(len(factors)), 1), *pairs):
        chosen = [factors[i] for i in group]
        others = [factor for i, factor in enumerate(factors) if i not in group]
        labels = labels_of(chosen)
        wanted = outside.union(*(factor.labels for factor in others))
        remaining = tuple(label for label in labels if label in wanted)
        repeats = math.prod(sizes[label] for label in labels if label in sparse)
        if remaining != labels and (
            len(group) == 1 or MIN_REUSES_TO_PRECONTRACT * repeats <= count
        ):
            contiguous = [Factor(as_contiguous(array), axes) for array, axes in chosen]
            merged = [*others, dense_einsum(contiguous, remaining)]
            return precontract_factors(merged, outside, sparse, count, sizes)
    return factors


def _as_lookup(factor: Factor, coords: dict[int, Array], tail: Labels, count: int) -> _Lookup:
    indexed = [label for label in factor.labels if label in coords]
    row_labels = (
        *(label for label in tail if label in factor.labels),
        *sorted(label for label in factor.labels if label not in coords and label not in tail),
    )
    array = factor.array.transpose(
        [factor.labels.index(label) for label in (*indexed, *row_labels)]
    )
    leading, indices = array.shape[: len(indexed)], [coords[label] for label in indexed]
    if ROWS_PER_ENTRY_TO_GATHER * count < math.prod(leading):
        rows, row_index = gather_used_rows(array, tuple(indices), np.dtype(np.intp))
        return _Lookup(as_contiguous(rows), row_index, row_labels)
    rows = as_contiguous(array).reshape(-1, *array.shape[len(indexed) :])
    return _Lookup(rows, flat_index(indices, leading, count), row_labels)


def _multiply_into_weights(
    function: str, weights: Array, lookups: list[_Lookup], tail: Labels
) -> tuple[Array, list[_Lookup]]:
    """Multiply in whatever gives one number for each entry: a vector, or the rows' dot product."""
    remaining = []
    for row_labels in dict.fromkeys(lookup.row_labels for lookup in lookups):
        alike = [lookup for lookup in lookups if lookup.row_labels == row_labels]
        elsewhere = set(tail).union(*(x.row_labels for x in lookups if x.row_labels != row_labels))
        if not row_labels:
            for rows, index, _ in alike:
                weights = weights * take(rows, index)
        elif len(alike) == 2 and elsewhere.isdisjoint(row_labels):
            (left, i, _), (right, j, _) = alike
            weights = weights * dot_rows(function, as_rows(left), i, as_rows(right), j, left.dtype)
        elif len(alike) > 2 and elsewhere.isdisjoint(row_labels) and weights.dtype.char in "fd":
            dots = allocate.empty(function, weights.shape, weights.dtype)
            mttkrp.sample(dots, [x.row_index for x in alike], [as_rows(x.rows) for x in alike])
            weights = np.multiply(weights, dots, out=dots)
        else:
            remaining += alike
    return weights, remaining


def _widest(lookups: Sequence[_Lookup]) -> _Lookup:
    return max(reversed(lookups), key=lambda lookup: lookup.rows[0].size)


def _suits_kernel(lookups: Sequence[_Lookup], tail: Labels, count: int) -> bool:
    """Whether the result's rows are element-wise products of rows, or outer products of those."""
    if all(lookup.row_labels == tail for lookup in lookups):
        return True
    rows, _, inner = _widest(lookups)
    return (
        {label for lookup in lookups for label in lookup.row_labels} == {*tail}
        and all(x.row_labels == inner or not {*x.row_labels} & {*inner} for x in lookups)
        and count * rows[0].size >= MIN_ELEMENTS_PER_KERNEL_CALL
    )


def _sum_by_kernel(
    out: Array, runs: Array, weights: Array, lookups: Sequence[_Lookup], tail: Labels
) -> None:
    """Run MTTKRP on the widest rows, once for each element of the other rows' outer product."""
    inner = _widest(lookups).row_labels
    indices = [x.row_index for x in lookups if x.row_labels == inner]
    matrices = [as_rows(x.rows) for x in lookups if x.row_labels == inner]
    if inner == tail:
        sum_rows(as_rows(out), weights, indices, runs, matrices)
        return
    outer = [label for label in tail if label not in inner]
    slices = np.moveaxis(out, [1 + tail.index(label) for label in outer], range(len(outer)))
    sums = np.empty(slices.shape[len(outer) :], out.dtype)
    for position in np.ndindex(slices.shape[: len(outer)]):
        scaled = weights
        for rows, row_index, row_labels in lookups:
            if row_labels != inner:
                column = rows[
                    (slice(None), *(position[outer.index(label)] for label in row_labels))
                ]
                scaled = scaled * take(as_contiguous(column), row_index)
        sum_rows(as_rows(sums), scaled, indices, runs, matrices)
        slices[position] = sums


def _sum_in_chunks(
    out: Array, targets: Array, weights: Array, lookups: Sequence[_Lookup], tail: Labels
) -> None:
    """Handle any other pattern with np.einsum, on the rows of a few entries at a time."""
    allocate.fill(out, 0)
    widest = max(out[0].size, *(lookup.rows[0].size for lookup in lookups))
    step = max(EINSUM_CHUNK_ELEMENTS // widest, 1)
    for start in range(0, len(weights), step):
        chunk = slice(start, start + step)
        factors = [
            Factor(take(rows, i[chunk]), (ENTRY, *row_labels)) for rows, i, row_labels in lookups
        ]
        rows = min((factor.array for factor in factors), key=np.size)
        rows *= weights[chunk].reshape(-1, *[1] * (rows.ndim - 1))
        products = as_contiguous(dense_einsum(factors, (ENTRY, *tail)).array)
        scatter_rows("sum", as_rows(out), targets[chunk], as_rows(products))
