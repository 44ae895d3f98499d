"""The arrays that a file holds, and reading all or some rows of them from their datasets."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sptensor._api.stacking import concatenate
from sptensor._arguments.shapes import as_shape
from sptensor._arrays.base import sparray
from sptensor._arrays.holder import wrap
from sptensor._backend.cpu.dense import from_dense
from sptensor._core.checks import Arg
from sptensor._core.dtypes import supported_dtype
from sptensor._core.runtime import pages
from sptensor._io.access.progress import Advance, progress_bar
from sptensor._io.containers.datasets import Dataset
from sptensor._ops.construct import validate
from sptensor._structure.coalesce import coalesce
from sptensor._typing import Array, DType, Shape


class ArrayInfo(NamedTuple):
    shape: Shape
    dtype: DType
    format: str
    nnz: int


class Member(NamedTuple):
    """`load(progress)` reads the array.

    If there is a `load_part(starts, stops, progress)`, it reads only those ascending, disjoint
    ranges of the major axis, which is the columns for CSC and otherwise the rows. Then
    `most_entries()` bounds the result's size, or raises ValueError if the file cannot back it.
    """

    info: ArrayInfo
    load: Callable[[bool], sparray]
    load_part: Callable[[Array, Array, bool], sparray] | None = None
    most_entries: Callable[[], int] | None = None


def loaded_member(array: Any) -> Member:
    """Return the member for a sparse or dense array that is in memory already."""
    if isinstance(array, np.ndarray):
        info = ArrayInfo(array.shape, array.dtype, "dense", array.size)
        return Member(info, lambda progress: sparsified(array))
    return Member(ArrayInfo(array.shape, array.dtype, array.format, array.nnz), lambda _: array)


def sparsified(dense: Array) -> sparray:
    array = wrap(from_dense(dense.astype(supported_dtype("read", "it", dense.dtype), copy=False)))
    return array.tocsr() if dense.ndim == 2 else array


def shape_from(name: str, sizes: Any, rank: int | None = 2) -> Shape:
    """Return a shape from an attribute or a dataset."""
    if isinstance(sizes, Dataset):
        sizes.length(rank)
        sizes = sizes.read()
    shape = as_shape("read", name, np.asarray(sizes).tolist())
    if rank not in (None, len(shape)):
        raise ValueError(f"{name} is {shape}, but must have {rank} sizes")
    return shape


def compressed_member(
    format: str,
    shape: Shape,
    data: Dataset,
    indices: Dataset,
    indptr: Dataset,
    convert: Callable[[Array], Array] = lambda values: values,
) -> Member:
    """Return the member for a CSR or CSC matrix, whose values go through `convert`."""
    major, count = int(format == "csc"), data.length()
    indices.length(count)
    indptr.length(shape[major] + 1)
    if indptr.dtype.kind not in "iu":
        raise ValueError(f"{indptr.name!r} must hold integers, but has dtype {indptr.dtype}")
    dtype = supported_dtype("read", repr(data.name), convert(np.empty(0, data.dtype)).dtype)
    data.partners, indices.partners = (indices, indptr), (data, indptr)

    def most_entries() -> int:
        for part in data, indices, indptr:
            part.check()
        return count

    def build(starts: Array, stops: Array, pointers: Array, progress: bool) -> sparray:
        if indices.lacks_chunks() and not indices.omits_fill:
            indices.check()
            raise ValueError(f"{indices.name!r} was not written in full")
        total = int((stops - starts).sum()) * (data.row_bytes + indices.row_bytes)
        with progress_bar("read", progress, total, "B") as advance:
            values, minor = (x.read_ranges(starts, stops, advance) for x in (data, indices))
        parts = Arg(convert(values), data.name, 0), Arg(pages.seal(minor), indices.name, 0)
        sizes = (shape[0], len(pointers) - 1) if major else (len(pointers) - 1, shape[1])
        pointed = Arg(pages.seal(pointers), indptr.name, 0)
        return wrap(
            validate.compressed("read", format, *parts, pointed, sizes, copy=False, floats=True)
        )

    def load(progress: bool) -> sparray:
        return build(np.array([0]), np.array([count]), indptr.read(), progress)

    def load_part(starts: Array, stops: Array, progress: bool) -> sparray:
        # A range of n rows has n + 1 pointers. The ranges do not touch, so they share none.
        pointers = indptr.read_ranges(starts, stops + 1, lambda _: None).astype(np.int64)
        ends = np.cumsum(stops - starts + 1)
        is_valid = not (np.diff(pointers, prepend=0, append=count) < 0).any()
        if len(starts) and is_valid:
            starts_right = starts[0] > 0 or pointers[0] == 0
            is_valid = starts_right and (stops[-1] < shape[major] or pointers[-1] == count)
        if not is_valid:
            raise ValueError(f"{indptr.name!r} must rise from 0 to {count}, but does not")
        lengths = np.delete(np.diff(pointers), ends[:-1] - 1)
        firsts, lasts = pointers[ends - (stops - starts) - 1], pointers[ends - 1]
        return build(firsts, lasts, np.append([0], np.cumsum(lengths)), progress)

    return Member(ArrayInfo(shape, dtype, format, count), load, load_part, most_entries)


def dense_member(dataset: Dataset, convert: Callable[[Array], Array] = lambda x: x) -> Member:
    """Return the member for a dense array, which is made sparse a few rows at a time."""

    def is_sparse() -> bool:
        return dataset.is_mostly_unwritten() and not dataset.fill

    def most_entries() -> int:
        if not is_sparse():
            dataset.check()
            return info.nnz
        dataset.check_backing(4 * dataset.shape[0], dataset.written_bytes)
        return dataset.written_bytes // dataset.dtype.itemsize

    def load_part(starts: Array, stops: Array, progress: bool) -> sparray:
        first, last = int(min(starts, default=0)), int(max(stops, default=0))
        total, parts = int((stops - starts).sum()) * dataset.row_bytes, []
        with progress_bar("read", progress, total, "B") as advance:
            if first < last and is_sparse():
                return _from_written_chunks(dataset, starts, stops, convert, dtype, advance)
            dataset.check(last - first)
            dataset.check_backing(4 * (last - first), dataset.written_bytes)  # For `indptr`.
            for at in range(first, last + 1, dataset.step):
                low, high = (x.clip(at, at + dataset.step) for x in (starts, stops))
                parts.append(sparsified(convert(dataset.read_ranges(low, high, advance))))
        return concatenate(parts) if len(parts) > 1 else parts[0]

    dtype = supported_dtype("read", repr(dataset.name), convert(np.empty(0, dataset.dtype)).dtype)
    info = ArrayInfo(dataset.shape, dtype, "dense", math.prod(dataset.shape))
    load = partial(load_part, np.array([0]), np.array(dataset.shape[:1]))
    return Member(info, load, load_part, most_entries)


def _from_written_chunks(
    dataset: Dataset,
    starts: Array,
    stops: Array,
    convert: Callable[[Array], Array],
    dtype: DType,
    advance: Advance,
) -> sparray:
    """Read ranges of rows of a dataset whose fill value is zero, whatever its dense size."""
    ends = np.cumsum(stops - starts)
    shape = (int(ends[-1]), *dataset.shape[1:])
    dataset.check_backing(4 * shape[0], dataset.written_bytes)  # For `indptr`.
    values, coords = [np.empty(0, dtype)], [np.empty((len(shape), 0), np.int64)]
    for box in dataset.written_boxes(int(starts[0]), int(stops[-1])):
        if starts[np.searchsorted(stops, box[0].start, "right")] >= box[0].stop:
            continue
        block = convert(dataset.read_box(box))
        index = np.argwhere(block).T + np.array([[axis.start] for axis in box])
        ranges = np.searchsorted(stops, index[0], "right")
        is_wanted = index[0] >= starts[ranges]
        index[0] += (ends - stops)[ranges]
        values.append(block[block != 0][is_wanted].astype(dtype))
        coords.append(index[:, is_wanted])
    advance(shape[0] * dataset.row_bytes)
    parts = Arg(np.concatenate(values), dataset.name, 0), Arg(np.hstack(coords), dataset.name, 0)
    array = wrap(coalesce(validate.coordinates("read", *parts, shape)))
    return array.tocsr() if len(shape) == 2 else array
