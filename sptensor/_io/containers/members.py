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
from sptensor._ops.construct import validate
from sptensor._typing import Array, DType, Shape

# How much is read at once, where it is not the result itself.
_STEP_BYTES = 1 << 25
# Smaller claims need no backing, since they can do no harm.
_FREE_BYTES = 1 << 24


class ArrayInfo(NamedTuple):
    shape: Shape
    dtype: DType
    format: str
    nnz: int


class Member(NamedTuple):
    """`load(progress)` reads the array.

    If there is a `load_part(starts, stops, progress)`, it reads only those ascending, disjoint
    ranges of the major axis, which is the columns for CSC and otherwise the rows.
    """

    info: ArrayInfo
    load: Callable[[bool], sparray]
    load_part: Callable[[Array, Array, bool], sparray] | None = None


def loaded_member(array: Any) -> Member:
    """Return the member for a sparse or dense array that is in memory already."""
    if isinstance(array, np.ndarray):
        info = ArrayInfo(array.shape, array.dtype, "dense", array.size)
        return Member(info, lambda progress: sparsified(array))
    return Member(ArrayInfo(array.shape, array.dtype, array.format, array.nnz), lambda _: array)


def sparsified(dense: Array) -> sparray:
    array = wrap(from_dense(dense.astype(supported_dtype("read", "it", dense.dtype), copy=False)))
    return array.tocsr() if dense.ndim == 2 else array


class Dataset:
    """A dense array in a file. Its rows are stored in chunks of `chunk`, each read whole."""

    def __init__(self, name: str, shape: Shape, dtype: DType, chunk: int | None, is_text: bool = False) -> None:
        if dtype.kind not in "biufc" and not is_text:
            raise ValueError(f"{name!r} holds {dtype}, not numbers")
        self.name, self.shape, self.dtype = name, shape, dtype
        self.row_bytes = math.prod(shape[1:]) * dtype.itemsize
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.chunk = chunk or max(4096 // max(self.row_bytes, 1), 1)
        self.step = max(_STEP_BYTES // max(self.row_bytes * self.chunk, 1), 1) * self.chunk

    def check(self) -> None:
        """Raise ValueError unless the file can hold this much. It precedes every allocation."""

    def lacks_chunks(self) -> bool:
        """Whether some chunks are left out, and so read as zeros."""
        return False

    def read_into(self, out: Array, start: int) -> None:
        raise NotImplementedError

    def check_backing(self, claimed: int, most: int) -> None:
        if claimed > max(most, _FREE_BYTES):
            raise ValueError(f"{self.name!r} claims {claimed} bytes that the file cannot hold")

    def length(self, expected: int | None = None) -> int:
        if len(self.shape) != 1 or expected not in (None, self.shape[0]):
            needed = "be a vector" if expected is None else f"have {expected} elements"
            raise ValueError(f"{self.name!r} has shape {self.shape}, but must {needed}")
        return self.shape[0]

    def read(self, advance: Advance = lambda _: None) -> Array:
        return self.read_ranges(np.array([0]), np.array(self.shape[:1]), advance)

    def read_ranges(self, starts: Array, stops: Array, advance: Advance) -> Array:
        """Return the rows in ascending, disjoint ranges. Those that share a chunk are one read."""
        self.check()
        starts, stops = starts[starts < stops], stops[starts < stops]
        offsets = np.append(0, np.cumsum(stops - starts))
        out = pages.empty((int(offsets[-1]), *self.shape[1:]), self.dtype)
        if not out.size:
            return out
        is_apart = starts[1:] // self.chunk > (stops[:-1] - 1) // self.chunk
        firsts = np.flatnonzero(np.append(True, is_apart | (np.diff(starts // self.step) > 0)))
        for first, last in zip(firsts, [*firsts[1:], len(starts)], strict=True):
            start, stop = int(starts[first]), int(stops[last - 1])
            part = out[offsets[first] : offsets[last]]
            span = (
                part
                if len(part) == stop - start
                else np.empty((stop - start, *out.shape[1:]), out.dtype)
            )
            for at in range(0, len(span), self.step):
                self.read_into(span[at : at + self.step], start + at)
                advance(part[at : at + self.step].nbytes)
            if span is not part:
                part[...] = span[positions_in(starts[first:last], stops[first:last]) - start]
        return out


def positions_in(starts: Array, stops: Array) -> Array:
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def as_strings(name: str, stored: Array, field: str | int | None) -> Array:
    """Return a vector of str or of UTF-8 bytes, or such a field of a table, as StringDType."""
    if field is not None:
        fields = stored.dtype.names or ()
        if field not in (*fields, *range(len(fields))):
            raise ValueError(f"{name!r} has no field {field!r}")
        stored = stored[field if isinstance(field, str) else fields[field]]
    items = stored.tolist()
    if stored.ndim != 1 or not {*map(type, items)} <= {str, bytes}:
        raise ValueError(f"{name!r} holds {stored.dtype} of shape {stored.shape}, not a vector of text")
    try:
        return np.array([x.decode() if type(x) is bytes else x for x in items], "T")
    except UnicodeError as error:
        raise ValueError(f"{name!r} holds text that is not UTF-8 ({error})") from None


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

    def build(starts: Array, stops: Array, pointers: Array, progress: bool) -> sparray:
        # Zarr leaves out chunks of zeros. These could hardly be such, so they have been lost.
        for part in (data, indices)[: 1 + (count > shape[major])]:
            part.check()
            if part.lacks_chunks():
                raise ValueError(f"a chunk of {part.name!r} is missing")
        total = int((stops - starts).sum()) * (data.row_bytes + indices.row_bytes)
        with progress_bar("read", progress, total, "B") as advance:
            values, minor = (x.read_ranges(starts, stops, advance) for x in (data, indices))
        parts = Arg(convert(values), data.name, 0), Arg(pages.seal(minor), indices.name, 0)
        sizes = (len(pointers) - 1, shape[1 - major])[:: 1 - 2 * major]
        pointed = Arg(pages.seal(pointers), indptr.name, 0)
        return wrap(
            validate.compressed("read", format, *parts, pointed, sizes, copy=False, floats=True)
        )

    def load(progress: bool) -> sparray:
        return build(np.array([0]), np.array([count]), indptr.read(), progress)

    def load_part(starts: Array, stops: Array, progress: bool) -> sparray:
        # A range of n slices has n + 1 pointers, and the ranges do not touch.
        pointers = indptr.read_ranges(starts, stops + 1, lambda _: None).astype(np.int64)
        ends = np.cumsum(stops - starts + 1)
        is_valid = not (np.diff(pointers, prepend=0, append=count) < 0).any()
        if len(starts) and is_valid:
            is_valid = (starts[0] or not pointers[0]) and (
                stops[-1] < shape[major] or pointers[-1] == count
            )
        if not is_valid:
            raise ValueError(f"{indptr.name!r} must rise from 0 to {count}, but does not")
        lengths = np.delete(np.diff(pointers), ends[:-1] - 1)
        firsts, lasts = pointers[ends - (stops - starts) - 1], pointers[ends - 1]
        return build(firsts, lasts, np.append(0, np.cumsum(lengths)), progress)

    return Member(ArrayInfo(shape, dtype, format, count), load, load_part)


def dense_member(dataset: Dataset, convert: Callable[[Array], Array] = lambda x: x) -> Member:
    """Return the member for a dense array, which is made sparse a few rows at a time."""

    def load_part(starts: Array, stops: Array, progress: bool) -> sparray:
        dataset.check()
        total, parts = int((stops - starts).sum()) * dataset.row_bytes, []
        with progress_bar("read", progress, total, "B") as advance:
            for at in range(min(starts, default=0), max(stops, default=0) + 1, dataset.step):
                low, high = (x.clip(at, at + dataset.step) for x in (starts, stops))
                parts.append(sparsified(convert(dataset.read_ranges(low, high, advance))))
        return concatenate(parts) if len(parts) > 1 else parts[0]

    dtype = supported_dtype("read", repr(dataset.name), convert(np.empty(0, dataset.dtype)).dtype)
    info = ArrayInfo(dataset.shape, dtype, "dense", math.prod(dataset.shape))
    return Member(info, partial(load_part, np.array([0]), np.array(dataset.shape[:1])), load_part)
