"""Reading what a subscript selects."""

import math

import numpy as np

from sptensor._arguments.formats import affordable_format
from sptensor._arguments.indices import checked_copy
from sptensor._backend.cpu.arrays import copy_array, take
from sptensor._backend.cpu.dense import flat_index, from_dense, to_dense, unflatten
from sptensor._backend.cpu.entries import compress, true_positions, try_transpose
from sptensor._backend.cpu.groups import run_labels
from sptensor._core.kernels.indices import CANONICAL, UNSORTED
from sptensor._core.runtime import pages
from sptensor._core.runtime.tier import ranges
from sptensor._core.storage import Compressed, Coordinates, coordinate_dtype, index_dtype
from sptensor._ops.indexing.parse import FancyIndices, Subscript
from sptensor._structure import convert, empty
from sptensor._structure.coalesce import coalesce
from sptensor._structure.convert import sparsify_tail
from sptensor._structure.lookup import TooManyEntries, locate, match, take_major, values_at
from sptensor._tuning.operations import MAX_SELECTION_GROWTH, SMALL_SELECTION_ENTRIES
from sptensor._tuning.structure import affords_table
from sptensor._typing import AnyStorage, Array, DType, Operand, Shape

_DATA = -1
_ALL = slice(None)


class _Entries:
    """The entries that remain while a subscript is applied, as one column for each axis.

    The values are in column `_DATA`. A set of fancy indices replaces the column of its first axis
    by the number of the point that selected each entry.
    """

    def __init__(self, function: str, columns: dict[int, Array], indptr: Array | None) -> None:
        self.function, self.columns, self.indptr = function, columns, indptr

    def keep(self, mask: Array) -> None:
        arrays, self.indptr = compress(list(self.columns.values()), mask, self.indptr)
        self.columns = dict(zip(self.columns, arrays, strict=True))

    def apply_spans(self, spans: dict[int, range], dtype: DType) -> None:
        """Keep the entries that lie in the spans, and number them from the spans' starts."""
        mask = pages.empty(len(self.columns[_DATA]), np.dtype(bool))
        for number, (axis, span) in enumerate(spans.items()):
            ranges.mark_in_range(mask, self.columns[axis], span, number > 0)
        self.keep(mask)
        for axis, span in spans.items():
            self.renumber(axis, span, dtype)

    def renumber(self, axis: int, span: range, dtype: DType) -> None:
        if span.start or span.step != 1:
            positions = pages.empty(len(self.columns[axis]), dtype)
            ranges.positions_in_range(positions, self.columns[axis], span)
            self.columns[axis] = positions

    def apply_fancy(self, fancy: FancyIndices, shape: Shape, max_entries: float) -> None:
        """Keep each entry once for each point of the fancy indices that selects it."""
        own = [self.columns.pop(axis) for axis in fancy.axes]
        count, wanted = len(own[0]), len(fancy.indices[0])
        sizes, numbers = tuple(shape[axis] for axis in fancy.axes), fancy.axes[0]
        if not count:
            self.columns[numbers] = own[0]
            return
        if affords_table(math.prod(sizes), count + wanted):
            # Filtering by a table before the join gains 3x for a tenth of the columns of CSR with
            # 1 M entries. Without repeated indices a second table replaces the join: 1.5x more.
            flat = flat_index(fancy.indices, sizes, wanted)
            selected = np.zeros(math.prod(sizes), bool)
            selected[flat] = True
            self.columns[numbers] = flat_index(own, sizes, count)
            self.keep(take(selected, self.columns[numbers]))
            if np.count_nonzero(selected) == wanted:
                table = np.empty(len(selected), index_dtype(wanted))
                table[flat] = np.arange(wanted, dtype=table.dtype)
                self.columns[numbers] = take(table, self.columns[numbers])
                return
            runs, partners = match(
                self.function, [self.columns.pop(numbers)], [flat], selected.shape, max_entries
            )
        else:
            runs, partners = match(self.function, own, fancy.indices, sizes, max_entries)
        sources = run_labels(runs)
        self.columns = {axis: take(column, sources) for axis, column in self.columns.items()}
        self.columns[numbers] = partners
        self.indptr = None if self.indptr is None else take(runs, self.indptr)

    def to_result(self, subscript: Subscript, sparse_ndim: int, order: int | None) -> Coordinates:
        shape, data = subscript.shape, self.columns[_DATA]
        found = {k: self.columns.get(axis) for axis, k in subscript.result_axes.items()}
        for fancy in subscript.fancy_indices:
            coords = unflatten(self.columns[fancy.axes[0]], [shape[k] for k in fancy.result_axes])
            found.update(zip(fancy.result_axes, coords, strict=True))
        dtype = coordinate_dtype(shape[:sparse_ndim])
        coords = [
            np.zeros(len(data), dtype) if index is None else index.astype(dtype, copy=False)
            for index in map(found.get, range(sparse_ndim))
        ]
        return Coordinates(data.reshape(len(data), *shape[sparse_ndim:]), coords, shape, order)


def _is_whole(key: object) -> bool:
    return type(key) is slice and key.start is key.stop is key.step is None


def _try_positions(key: object, size: int) -> Array | range | None:
    """Return what a slice of step 1, a mask, or a vector of valid, nonnegative indices selects."""
    if type(key) is slice:
        span = range(size)[key]
        return span if span.step == 1 else None
    if type(key) is not np.ndarray or key.ndim != 1:
        return None
    if key.dtype.kind == "b" and len(key) == size:
        return key.nonzero()[0]
    return checked_copy(key, size) if key.dtype.kind == "i" else None


def try_take(function: str, storage: AnyStorage, key: object) -> Compressed | None:
    """The fast path of `select` for whole rows or whole columns of a CSR or CSC matrix.

    It gains 3x to 4x on 100 x 100 with 500 entries.
    """
    rows, columns = key if type(key) is tuple and len(key) == 2 else (key, _ALL)
    axis = 0 if _is_whole(columns) else 1
    if storage.major_axis is None or not len(storage.data) or (axis and not _is_whole(rows)):
        return None
    is_major, order = axis == storage.major_axis, storage.known_order
    if not is_major and storage.small_values is None:
        return None
    picks = _try_positions(columns if axis else rows, storage.shape[axis])
    if picks is None or not len(picks) or (order != CANONICAL and type(picks) is not range):
        return None
    assert isinstance(storage, Compressed)
    # The minor axis of a small matrix is quickest to pick from in the other format.
    if (source := storage if is_major else try_transpose(storage)) is None:
        return None
    data, indices, indptr = take_lines(function, source, source.data, picks)
    if type(picks) is range:
        data, indices = copy_array(data), copy_array(indices)
        indptr = indptr.astype(index_dtype(len(data)), copy=False)
    shape = (storage.shape[0], len(picks)) if axis else (len(picks), storage.shape[1])
    order = CANONICAL if order == CANONICAL else None
    taken = Compressed(source.format, data, indices, indptr, shape, order)
    return taken if is_major else convert.to_compressed(function, taken, storage.format)


def select(function: str, storage: AnyStorage, subscript: Subscript) -> Operand:
    """Return the selection with values of its own, in the format that SciPy gives it."""
    try:
        return _select(function, storage, subscript)
    except TooManyEntries:
        return _select(function, coalesce(storage), subscript)


def _max_entries(storage: AnyStorage) -> float:
    """Return how many entries repeated indices may select before duplicates are worth merging."""
    if storage.known_order == CANONICAL:
        return math.inf
    return MAX_SELECTION_GROWTH * storage.data.size + SMALL_SELECTION_ENTRIES


def _format_for(storage: AnyStorage, subscript: Subscript) -> str:
    """Keep the format, unless a very long minor axis becomes the major one, as in a[0, :, None]."""
    shape = subscript.shape
    if len(shape) != len(storage.shape):
        return "coo"
    major = storage.major_axis
    if major is None or subscript.result_axes.get(1 - major) != major:
        return storage.format
    return affordable_format(storage.format, shape, 0)


def _select(function: str, storage: AnyStorage, subscript: Subscript) -> Operand:
    shape, format = subscript.shape, _format_for(storage, subscript)
    if 0 in shape:
        return empty.empty_storage(function, format, shape, storage.data.dtype)
    if isinstance(storage, Coordinates):
        result: AnyStorage = from_coordinates(function, storage, subscript)
    elif len(storage.shape) == 2 and (points := subscript.points()) is not None:
        values = values_at(storage, points, math.prod(shape)).reshape(shape)
        return values if len(shape) == 1 else convert.convert(function, from_dense(values), format)
    else:
        result = from_compressed(function, storage, subscript, storage.data)
        # As in SciPy, a vector that only fancy indices select from a matrix is dense.
        is_pointwise = subscript.array_count != 1 and not subscript.result_axes
        if is_pointwise and len(storage.shape) == 2 and len(shape) == 1:
            return to_dense(result, function=function)
    if not shape:
        return to_dense(result)
    if np.may_share_memory(result.data, storage.data):
        result = result.with_data(copy_array(result.data))
    return convert.convert(function, result, format)


def as_slice(span: range) -> slice:
    return slice(span.start, span.stop if span.stop >= 0 else None, span.step)


def from_coordinates(function: str, storage: Coordinates, subscript: Subscript) -> Coordinates:
    """Return a non-empty selection from COO storage, perhaps sharing its values."""
    points = subscript.points()
    if (
        points
        and storage.data.ndim == 1
        and len(points[0]) < len(storage.data)
        and storage.order == CANONICAL
    ):
        # Search for each point instead of visiting each entry: 200x for 1,000 among 1 M entries.
        located = locate(storage, points, len(points[0]))
        hits = true_positions(located >= 0)
        entries = _Entries(function, {_DATA: take(storage.data, located[hits]), 0: hits}, None)
        return entries.to_result(subscript, len(subscript.shape), CANONICAL)
    deepest = max([fancy.axes[-1] + 1 for fancy in subscript.fancy_indices], default=0)
    storage, shape = sparsify_tail(storage, deepest), storage.shape
    sparse = len(storage.coords)
    spans = {
        axis: span
        for axis, span in sorted(subscript.spans.items())
        if axis < sparse and span != range(shape[axis])
    }
    tail = [subscript.spans[axis] for axis in range(sparse, len(shape))]
    tail_axes = [k for axis, k in subscript.result_axes.items() if axis >= sparse]
    sparse_ndim = min(tail_axes, default=len(subscript.shape))
    dtype = coordinate_dtype(subscript.shape[:sparse_ndim])
    ascends = not subscript.fancy_indices and all(span.step > 0 for span in spans.values())

    # In sorted entries, spans of the leading axes are found by binary search: 9x for 100 rows of
    # a matrix with 1 M entries.
    start, stop, found = 0, len(storage.data), {}
    for axis, index in enumerate(storage.coords):
        if axis not in spans or storage.order == UNSORTED:
            break
        span = spans[axis]
        low, high = np.array(sorted([span[0], span[-1]]), index.dtype)
        part = index[start:stop]
        stop = start + int(part.searchsorted(high, "right"))
        start += int(part.searchsorted(low))
        if len(span) == 1 or abs(span.step) == 1:
            found[axis] = spans.pop(axis)
        if len(span) > 1:
            break
    columns = {axis: index[start:stop] for axis, index in enumerate(storage.coords)}
    entries = _Entries(function, {_DATA: storage.data[start:stop], **columns}, None)
    if spans:
        entries.apply_spans(spans, dtype)
    for axis, span in found.items():
        entries.renumber(axis, span, dtype)
    if tail:
        cuts = map(as_slice, tail)
        entries.columns[_DATA] = np.ascontiguousarray(entries.columns[_DATA][:, *cuts])
    for fancy in subscript.fancy_indices:
        entries.apply_fancy(fancy, shape, _max_entries(storage))
    for axis, column in columns.items():
        # A view would keep all of the array's indices alive.
        if entries.columns.get(axis) is column and len(column) < len(storage.data):
            entries.columns[axis] = copy_array(column)
    order = CANONICAL if ascends and storage.known_order == CANONICAL else None
    return entries.to_result(subscript, sparse_ndim, order)


def from_compressed(
    function: str, storage: Compressed, subscript: Subscript, data: Array | None
) -> AnyStorage:
    """Return a non-empty selection from CSR or CSC storage, perhaps sharing `data`.

    No set of fancy indices may address both axes. If `data` is None, the result's values are the
    numbers of the selected entries.
    """
    shape, spans = storage.shape, subscript.spans
    major, minor = storage.major_first((len(shape) - 2, len(shape) - 1))  # A vector's major is -1.
    selected = {fancy.axes[0]: fancy for fancy in subscript.fancy_indices}
    major_index = selected[major].indices[0] if major in selected else spans.get(major, range(1))
    values, indices, indptr = take_lines(function, storage, data, major_index)
    entries = _Entries(function, {_DATA: values, minor: indices}, indptr)
    length = len(selected[minor].indices[0] if minor in selected else spans[minor])
    dtype = coordinate_dtype([length])
    if minor in selected:
        entries.apply_fancy(selected[minor], shape, _max_entries(storage))
    elif length != shape[minor] or spans[minor].step < 0:
        entries.apply_spans({minor: spans[minor]}, dtype)
    if entries.columns[minor] is indices and indices.base is not None:
        entries.columns[minor] = (
            storage.indices if indptr is storage.indptr else copy_array(indices)
        )
    assert entries.indptr is not None

    ascends = minor not in selected and spans[minor].step > 0
    order = CANONICAL if ascends and storage.known_order == CANONICAL else None
    result_axes = [
        selected[k].result_axes if k in selected else (subscript.result_axes.get(k),)
        for k in range(len(shape))
    ]
    if len(subscript.shape) == len(shape) and result_axes == [(0,), (1,)][: len(shape)]:
        parts = entries.columns[_DATA], entries.columns[minor].astype(dtype, copy=False)
        indptr = entries.indptr.astype(index_dtype(len(parts[0])), copy=False)
        return Compressed(storage.format, *parts, indptr, subscript.shape, order)
    if major in selected or major in subscript.result_axes:
        entries.columns[major] = run_labels(entries.indptr)
    return entries.to_result(
        subscript, len(subscript.shape), order if len(major_index) == 1 else None
    )


def take_lines(
    function: str, storage: Compressed, data: Array | None, major_index: Array | range
) -> tuple[Array, Array, Array]:
    """Return the values, indices and pointers of CSR rows or CSC columns: views if consecutive."""
    indptr = storage.indptr
    if isinstance(major_index, range):
        if major_index.step == 1 or len(major_index) == 1:
            if len(major_index) < len(indptr) - 1:
                indptr = indptr[major_index[0] : major_index[-1] + 2]
            start, stop = indptr.item(0), indptr.item(-1)
            values = np.arange(start, stop) if data is None else data[start:stop]
            pointers = indptr if indptr is storage.indptr else indptr - indptr[0]
            return values, storage.indices[start:stop], pointers
        major_index = np.arange(major_index.start, major_index.stop, major_index.step)
    arrays = [storage.indices] if data is None else [storage.indices, data]
    taken, pointers = take_major(function, arrays, indptr, major_index, _max_entries(storage))
    if data is None:
        taken.append(
            np.repeat(indptr[major_index] - pointers[:-1], np.diff(pointers))
            + np.arange(len(taken[0]))
        )
    return taken[1], taken[0], pointers
