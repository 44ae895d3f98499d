"""Contracting one sparse term with dense factors."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sptensor._backend.cpu import allocate
from sptensor._backend.cpu.arrays import as_contiguous, as_rows, take
from sptensor._backend.cpu.dense import flat_index
from sptensor._backend.cpu.groups import pointers_by_row, run_of_each, runs_of
from sptensor._backend.cpu.products import dot_rows, sum_rows
from sptensor._backend.cpu.scatter_rows import scatter_rows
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
from sptensor._ops.products.spmm import is_worth_merging
from sptensor._typing import Array

_CHUNK_ELEMENTS = 1 << 17
_ELEMENTS_FOR_A_CALL = 1 << 14  # Fewer do not repay a call of a kernel.


class _Lookup(NamedTuple):
    """A factor as rows, of which entry k uses rows[picks[k]]. `rest` labels a row's axes."""

    rows: Array
    picks: Array
    rest: Labels


def absorb(
    function: str,
    term: Term,
    factors: list[Factor],
    needed: Labels,
    sizes: Sizes,
    densify: bool = False,
) -> Term:
    """Multiply and sum over the labels that are not `needed`. Dense labels end up in the tail.

    With `densify`, so may all the others, as one entry.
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
        nothing = {label: index[:0] for label, index in kept.items()}
        return Term(nothing, np.empty((0, *shape), weights.dtype), tail)
    if term.tail:
        factors = [*factors, Factor(term.data, (ENTRY, *term.tail))]
        weights = np.ones(count, term.data.dtype)
        coords, sizes = {**coords, ENTRY: np.arange(count)}, {**sizes, ENTRY: count}

    factors = contract_among_themselves(factors, {*coords, *tail}, set(coords), count, sizes)
    lookups = [_as_lookup(factor, coords, tail, count) for factor in factors]
    weights, lookups = _fold_scalars(function, weights, lookups, tail)
    if not lookups and kept:
        return Term(kept, weights, ())
    if not lookups:
        return Term({}, weights.sum(dtype=weights.dtype, keepdims=True), ())

    distinct: list[Array] = []
    runs, order = np.array([0, count]), None
    positions, lengths = list(kept.values()), [sizes[label] for label in kept]
    densify = densify and math.prod(lengths) <= 4 * count
    if kept and densify:
        runs, order = pointers_by_row(flat_index(positions, lengths, count), math.prod(lengths))
    elif kept:
        distinct, runs, order = runs_of(positions, lengths)
    out = allocate.empty(function, (len(runs) - 1, *shape), weights.dtype)
    if _suits_kernel(lookups, tail, count):
        if order is not None:
            weights = take(weights, order)
            lookups = [x._replace(picks=take(x.picks, order)) for x in lookups]
        _sum_by_kernel(out, runs, weights, lookups, tail)
    else:
        _sum_in_chunks(out, run_of_each(runs, order), weights, lookups, tail)
    if densify:
        return Term({}, out.reshape(1, *lengths, *shape), (*kept, *tail))
    return Term(dict(zip(kept, distinct, strict=True)), out, tail)


def contract_among_themselves(
    factors: list[Factor], outside: set[int], sparse: set[int], count: int, sizes: Sizes
) -> list[Factor]:
    """Do the sums that need no sparse entry, where once for all is cheaper than once for each."""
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
        if remaining != labels and (len(group) == 1 or 2 * repeats <= count):
            clean = [Factor(as_contiguous(array), axes) for array, axes in chosen]
            merged = [*others, dense_einsum(clean, remaining)]
            return contract_among_themselves(merged, outside, sparse, count, sizes)
    return factors


def _as_lookup(factor: Factor, coords: dict[int, Array], tail: Labels, count: int) -> _Lookup:
    indexed = [label for label in factor.labels if label in coords]
    rest = (
        *(label for label in tail if label in factor.labels),
        *sorted(label for label in factor.labels if label not in coords and label not in tail),
    )
    array = factor.array.transpose([factor.labels.index(label) for label in (*indexed, *rest)])
    leading, indices = array.shape[: len(indexed)], [coords[label] for label in indexed]
    if 4 * count < math.prod(leading):
        return _Lookup(as_contiguous(array[tuple(indices)]), np.arange(count), rest)
    rows = as_contiguous(array).reshape(-1, *array.shape[len(indexed) :])
    return _Lookup(rows, flat_index(indices, leading, count), rest)


def _fold_scalars(
    function: str, weights: Array, lookups: list[_Lookup], tail: Labels
) -> tuple[Array, list[_Lookup]]:
    """Multiply in whatever gives one number for each entry: a vector, or two rows' dot product."""
    remaining = []
    for rest in dict.fromkeys(lookup.rest for lookup in lookups):
        alike = [lookup for lookup in lookups if lookup.rest == rest]
        elsewhere = set(tail).union(*(x.rest for x in lookups if x.rest != rest))
        if not rest:
            for rows, index, _ in alike:
                weights = weights * take(rows, index)
        elif len(alike) == 2 and elsewhere.isdisjoint(rest):
            (left, i, _), (right, j, _) = alike
            weights = weights * dot_rows(function, as_rows(left), i, as_rows(right), j, left.dtype)
        else:
            remaining += alike
    return weights, remaining


def _widest(lookups: Sequence[_Lookup]) -> _Lookup:
    return max(reversed(lookups), key=lambda lookup: lookup.rows[0].size)


def _suits_kernel(lookups: Sequence[_Lookup], tail: Labels, count: int) -> bool:
    """Whether the result's rows are products of like rows, or outer products with those."""
    if all(lookup.rest == tail for lookup in lookups):
        return True
    rows, _, inner = _widest(lookups)
    return (
        {label for lookup in lookups for label in lookup.rest} == {*tail}
        and all(x.rest == inner or not {*x.rest} & {*inner} for x in lookups)
        and count * rows[0].size >= _ELEMENTS_FOR_A_CALL
    )


def _sum_by_kernel(
    out: Array, runs: Array, weights: Array, lookups: Sequence[_Lookup], tail: Labels
) -> None:
    """The widest rows go to the kernel, once for each element of the others' outer product."""
    inner = _widest(lookups).rest
    indices = [x.picks for x in lookups if x.rest == inner]
    matrices = [as_rows(x.rows) for x in lookups if x.rest == inner]
    if inner == tail:
        sum_rows(as_rows(out), weights, indices, runs, matrices)
        return
    outer = [label for label in tail if label not in inner]
    slices = np.moveaxis(out, [1 + tail.index(label) for label in outer], range(len(outer)))
    sums = np.empty(slices.shape[len(outer) :], out.dtype)
    for position in np.ndindex(slices.shape[: len(outer)]):
        scaled = weights
        for rows, picks, rest in lookups:
            if rest != inner:
                column = rows[(slice(None), *(position[outer.index(label)] for label in rest))]
                scaled = scaled * take(as_contiguous(column), picks)
        sum_rows(as_rows(sums), scaled, indices, runs, matrices)
        slices[position] = sums


def _sum_in_chunks(
    out: Array, targets: Array, weights: Array, lookups: Sequence[_Lookup], tail: Labels
) -> None:
    """Any other pattern: NumPy contracts the rows of a few entries at a time."""
    allocate.fill(out, 0)
    widest = max(out[0].size, *(lookup.rows[0].size for lookup in lookups))
    step = max(_CHUNK_ELEMENTS // widest, 1)
    for start in range(0, len(weights), step):
        chunk = slice(start, start + step)
        factors = [Factor(take(rows, i[chunk]), (ENTRY, *rest)) for rows, i, rest in lookups]
        rows = min((factor.array for factor in factors), key=np.size)
        rows *= weights[chunk].reshape(-1, *[1] * (rows.ndim - 1))
        products = as_contiguous(dense_einsum(factors, (ENTRY, *tail)).array)
        scatter_rows("sum", as_rows(out), targets[chunk], as_rows(products))
