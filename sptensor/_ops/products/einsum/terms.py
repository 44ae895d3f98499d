"""Operands with labelled axes (sparse terms and dense factors), and the join of two terms."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sptensor._backend.cpu.arrays import as_contiguous, round_to, take
from sptensor._backend.cpu.dense import flat_index, to_dense, unflatten
from sptensor._backend.cpu.entries import true_positions
from sptensor._backend.cpu.groups import group_coordinates, run_labels
from sptensor._core.storage import Coordinates, coordinate_dtype, index_dtype, to_coordinates
from sptensor._ops.products.einsum.labels import Labels
from sptensor._ops.products.spgemm import times_sparse
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._tuning.products import MAX_KEYS_PER_ENTRY, MAX_SINGLE_PRECISION_TERMS
from sptensor._typing import Array

Sizes = dict[int, int]

# Labels for an axis that runs over a term's entries. No subscript or axis has these numbers.
ENTRY, _MATCH = 1 << 40, 1 << 41


class Factor(NamedTuple):
    """A dense operand, with each label once."""

    array: Array
    labels: Labels


class Term(NamedTuple):
    """A sparse operand, with each label once. `tail` labels the axes of `data` after the first."""

    coords: dict[int, Array]
    data: Array
    tail: Labels

    def storage(self, sizes: Sizes) -> Coordinates:
        dtype = coordinate_dtype([sizes[label] for label in self.coords])
        coords = [index.astype(dtype, copy=False) for index in self.coords.values()]
        return Coordinates(self.data, coords, tuple(sizes[k] for k in self.labels))

    @property
    def labels(self) -> Labels:
        return (*self.coords, *self.tail)

    def without_tail(self, sizes: Sizes) -> "Term":
        if not self.tail:
            return self
        wide = sparsify_tail(self.storage(sizes), len(self.labels))
        return Term(dict(zip(self.labels, wide.coords, strict=True)), wide.data, ())

    def with_tail(self, function: str, labels: Labels, sizes: Sizes) -> "Term":
        """Move these sparse labels to the dense tail, if others stay."""
        kept = [label for label in self.coords if label not in labels]
        if not labels or not kept:
            return self
        distinct, runs, order = group_coordinates(
            [self.coords[k] for k in kept], [sizes[k] for k in kept]
        )
        coords = {ENTRY: run_labels(runs, order), **{k: self.coords[k] for k in labels}}
        blocks = Term(coords, self.data, self.tail).storage({**sizes, ENTRY: len(runs) - 1})
        data = to_dense(blocks, function=function)
        return Term(dict(zip(kept, distinct, strict=True)), data, (*labels, *self.tail))

    def merged(self, sizes: Sizes) -> "Term":
        storage = coalesce(self.storage(sizes))
        return Term(dict(zip(self.coords, storage.coords, strict=True)), storage.data, self.tail)

    def where(self, mask: Array) -> "Term":
        kept = true_positions(mask)
        coords = {label: take(index, kept) for label, index in self.coords.items()}
        return Term(coords, take(self.data, kept), self.tail)


def labels_of(operands: Iterable[Term | Factor], output: Labels = ()) -> Labels:
    return tuple(dict.fromkeys([*output, *(label for x in operands for label in x.labels)]))


def size_of(labels: Iterable[int], sizes: Sizes) -> int:
    return math.prod(sizes[label] for label in labels)


def dense_einsum(factors: Sequence[Factor], output: Labels) -> Factor:
    """Call np.einsum without BLAS, whose sums would depend on its number of threads."""
    numbers: dict[int, int] = {}
    arguments: list[Any] = []
    for array, labels in factors:
        arguments += array, [numbers.setdefault(label, len(numbers)) for label in labels]
    return Factor(np.asarray(np.einsum(*arguments, [numbers[k] for k in output])), output)


def as_factor(array: Array, labels: Labels, sizes: Sizes) -> Factor:
    """Drop the axes that broadcast, and take the diagonal of those that repeat a label."""
    is_full = [size == sizes[label] for label, size in zip(labels, array.shape, strict=True)]
    array = array[(*(slice(None) if flag else 0 for flag in is_full), ...)]
    labels = tuple(label for label, flag in zip(labels, is_full, strict=True) if flag)
    distinct = tuple(dict.fromkeys(labels))
    factor = Factor(array, labels)
    return factor if distinct == labels else dense_einsum([factor], distinct)


def as_term(storage: Coordinates, labels: Labels, sizes: Sizes) -> Term:
    """Drop a sparse operand's broadcast axes, and take the diagonal of repeated labels."""
    tail = labels[len(storage.coords) :]
    if any(labels.count(label) > 1 for label in tail):
        storage, tail = sparsify_tail(storage, len(labels)), ()
    coords: dict[int, Array] = {}
    on_diagonal = []
    for label, size, index in zip(labels, storage.shape, storage.coords, strict=False):
        if label in coords:
            on_diagonal.append(coords[label] == index)
        elif size == sizes[label]:
            coords[label] = index
    data = storage.data
    if on_diagonal:
        coords, data, _ = Term(coords, data, tail).where(np.logical_and.reduce(on_diagonal))
    tail = tuple(k for k, size in zip(tail, data.shape[1:], strict=True) if size == sizes[k])
    return Term(
        coords, as_contiguous(data.reshape(len(data), *(sizes[label] for label in tail))), tail
    )


class Numbering:
    """An order-preserving number below `count` for each position, with few numbers unused."""

    def __init__(self, coords: Sequence[Array], sizes: Sequence[int], length: int) -> None:
        self.sizes, self.count = sizes, math.prod(sizes)
        self.distinct = None
        if self.count <= MAX_KEYS_PER_ENTRY * length or not coords:
            self.numbers = flat_index(coords, sizes, length)
        else:
            self.distinct, runs, order = group_coordinates(coords, sizes)
            self.numbers, self.count = run_labels(runs, order), len(runs) - 1

    def positions(self, numbers: Array) -> list[Array]:
        if self.distinct is None:
            return unflatten(numbers, self.sizes)
        return [take(index, numbers) for index in self.distinct]


def shared_keys(a: Term, b: Term, sizes: Sizes) -> tuple[Array, Array, int]:
    """Return the join keys of `a` and of `b` on their shared sparse labels, and a bound on them."""
    shared = [label for label in a.coords if label in b.coords]
    both = [np.concatenate([a.coords[label], b.coords[label]]) for label in shared]
    split = len(a.data)
    keys = Numbering(both, [sizes[label] for label in shared], split + len(b.data))
    return keys.numbers[:split], keys.numbers[split:], keys.count


def can_look_up(a: Term, b: Term) -> bool:
    """Whether each entry of `a` meets one position of `b` at most, and all of its tail."""
    return b.coords.keys() <= a.coords.keys() and not {*b.tail} & {*a.labels}


def look_up(a: Term, b: Term, sizes: Sizes) -> tuple[Term, Factor, Sizes]:
    """Return `b` as a dense factor, and the entries of `a` that meet one of its rows."""
    b = b.merged(sizes)
    a_keys, b_keys, count = shared_keys(a, b, sizes)
    rows = np.full(count, -1, index_dtype(len(b_keys)))
    rows[b_keys] = np.arange(len(b_keys))
    row_index = take(rows, a_keys)
    matched = Term({**a.coords, _MATCH: row_index}, a.data, a.tail).where(row_index >= 0)
    return matched, Factor(b.data, (_MATCH, *b.tail)), {**sizes, _MATCH: len(b_keys)}


def join(
    function: str, a: Term, b: Term, needed: Collection[int], sizes: Sizes, keep_zeros: bool
) -> Term:
    """Multiply two sparse terms and sum over the labels that are not `needed`.

    The join is an SpGEMM whose inner index combines the shared labels. A shared label that is
    needed also goes into the row index, so that it is not summed over.
    """
    a, b = a.without_tail(sizes), b.without_tail(sizes)
    left = [label for label in a.coords if label in needed]
    right = [label for label in b.coords if label in needed and label not in a.coords]
    if not len(a.data) or not len(b.data):
        return Term({label: np.empty(0, np.int32) for label in left + right}, a.data[:0], ())

    def number(coords: dict[int, Array], labels: list[int], length: int) -> Numbering:
        return Numbering([coords[k] for k in labels], [sizes[k] for k in labels], length)

    a_keys, b_keys, inner = shared_keys(a, b, sizes)
    rows, columns = number(a.coords, left, len(a.data)), number(b.coords, right, len(b.data))
    dtype = wide = a.data.dtype
    for term, kept in (a, {*left, *b.coords}), (b, {*right, *a.coords}):
        # A label of one term alone is summed by merging duplicates, one by one.
        if len(term.data) > MAX_SINGLE_PRECISION_TERMS and not term.coords.keys() <= kept:
            wide = np.promote_types(dtype, "f8") if dtype.char in "fF" else dtype
    x, y = a.data.astype(wide, copy=False), b.data.astype(wide, copy=False)
    first = Coordinates(x, (rows.numbers, a_keys), (rows.count, inner))
    second = Coordinates(y, (b_keys, columns.numbers), (inner, columns.count))
    product = to_coordinates(times_sparse(function, first, second, keep_zeros))
    coords = rows.positions(product.coords[0]) + columns.positions(product.coords[1])
    return Term(dict(zip(left + right, coords, strict=True)), round_to(product.data, dtype), ())
