"""Dense arrays in files: reading rows of them, and refusing decompression bombs.

A file *backs* a size if what it stores could decode to about that much. Sizes in a header are
checked for that before anything is allocated.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from sptensor._core.runtime import pages
from sptensor._io.access.progress import Advance
from sptensor._typing import Array, DType, Shape

# The attribute by which a dataset says that none of its chunks is left out.
ALL_CHUNKS = "sptensor_all_chunks"
# The highest ratio of Zstandard, which is above that of the other usual codecs.
MAX_RATIO = 1 << 15
# Smaller claims need no backing, since they can do no harm.
FREE_BYTES = 1 << 28
# Fill values may make a result this many times as large as what was written.
_MAX_FILL_RATIO = 16
# A bound on scratch memory, and on Ctrl-C's delay: how much is read at once.
_STEP_BYTES = 1 << 25

Box = tuple[slice, ...]


class Dataset:
    """A dense array in a file, in chunks that are each read whole. Unwritten ones hold `fill`."""

    fill: Any = 0
    # Whether the format's writers leave out a chunk that holds only the fill value.
    omits_fill = False

    def __init__(
        self, name: str, shape: Shape, dtype: DType, chunks: Shape | None, is_text: bool = False
    ) -> None:
        if dtype.kind not in "biufc" and not is_text:
            raise ValueError(f"{name!r} holds {dtype}, not numbers")
        self.name, self.shape, self.dtype = name, shape, dtype
        self.row_bytes = math.prod(shape[1:]) * dtype.itemsize
        self.nbytes = math.prod(shape) * dtype.itemsize
        # A contiguous dataset is read in pieces of about a page.
        self.chunks = chunks or (max(4096 // max(self.row_bytes, 1), 1), *shape[1:])
        self.chunk, self.chunk_bytes = self.chunks[0], math.prod(self.chunks) * dtype.itemsize
        self.step = max(_STEP_BYTES // max(self.row_bytes * self.chunk, 1), 1) * self.chunk
        self.chunk_count = math.prod(
            -(-size // max(chunk, 1)) for size, chunk in zip(shape, self.chunks, strict=False)
        )
        # The other datasets of a sparse matrix. They back this one, which may be all fill values.
        self.partners: tuple[Dataset, ...] = ()

    def survey(self) -> tuple[int, int]:
        """Return the number of written chunks, and the most bytes that they can decode to."""
        return self.chunk_count, self.nbytes

    def written_corners(self) -> Any:
        """Return the index of the first element of each written chunk."""
        raise NotImplementedError

    def read_box(self, box: Box) -> Array:
        raise NotImplementedError

    def read_into(self, out: Array, start: int) -> None:
        out[...] = self.read_box((slice(start, start + len(out)),))

    @cached_property
    def _surveyed(self) -> tuple[int, int]:
        count, most = self.survey() if self.nbytes else (0, 0)
        if count and self.chunk_bytes > max(most, FREE_BYTES):
            raise self._cannot_hold(self.chunk_bytes)
        return count, min(most, count * self.chunk_bytes)

    @property
    def written_bytes(self) -> int:
        return self._surveyed[1]

    def lacks_chunks(self) -> bool:
        return self._surveyed[0] < self.chunk_count

    def is_mostly_unwritten(self) -> bool:
        """Whether to read only the written chunks, so that the time follows what is stored."""
        return 2 * self._surveyed[0] < self.chunk_count

    def check(self, rows: int | None = None) -> None:
        """Raise ValueError unless the file can back these rows. It precedes every allocation."""
        # A sparse result needs an index for each element, however narrow.
        claimed = (self.shape[0] if rows is None else rows) * math.prod(self.shape[1:])
        most = sum(x.written_bytes for x in (self, *self.partners))
        self.check_backing(claimed * max(self.dtype.itemsize, 4), most)

    def check_backing(self, claimed: int, most: int) -> None:
        if claimed > max(_MAX_FILL_RATIO * most, FREE_BYTES):
            raise self._cannot_hold(claimed)

    def _cannot_hold(self, claimed: int) -> ValueError:
        return ValueError(f"{self.name!r} claims {claimed} bytes that the file cannot hold")

    def length(self, expected: int | None = None) -> int:
        if len(self.shape) != 1 or expected not in (None, self.shape[0]):
            needed = "be a vector" if expected is None else f"have {expected} elements"
            raise ValueError(f"{self.name!r} has shape {self.shape}, but must {needed}")
        return self.shape[0]

    @cached_property
    def _corners(self) -> Array:
        corners = np.array(sorted(self.written_corners()), np.int64)
        return np.asfortranarray(corners.reshape(-1, len(self.shape)))

    def written_boxes(self, start: int, stop: int) -> Iterator[Box]:
        """Yield the part of each written chunk that lies in these rows."""
        first, last = np.searchsorted(self._corners[:, 0], [start - self.chunk + 1, stop])
        for corner in self._corners[first:last].tolist():
            ends = map(min, map(int.__add__, corner, self.chunks), (stop, *self.shape[1:]))
            yield tuple(map(slice, (max(corner[0], start), *corner[1:]), ends))

    def _read_rows(self, out: Array, start: int) -> None:
        if not self.is_mostly_unwritten():
            return self.read_into(out, start)
        out[...] = self.fill
        for box in self.written_boxes(start, start + len(out)):
            out[box[0].start - start : box[0].stop - start, *box[1:]] = self.read_box(box)

    def read_objects(self) -> Array:
        """Return a whole dataset of text, records or references."""
        if not self.shape:
            raise ValueError(f"{self.name!r} is a single value, not an array")
        self.check()
        if (out := np.empty(self.shape, self.dtype)).size:
            self._read_rows(out, 0)
        return out

    def read(self, advance: Advance = lambda _: None) -> Array:
        return self.read_ranges(np.array([0]), np.array(self.shape[:1]), advance)

    def read_ranges(self, starts: Array, stops: Array, advance: Advance) -> Array:
        """Return the rows in ascending, disjoint ranges. Those that share a chunk are one read."""
        self.check(int((stops - starts).sum()))
        starts, stops = starts[starts < stops], stops[starts < stops]
        offsets = np.append([0], np.cumsum(stops - starts))
        out = pages.empty((int(offsets[-1]), *self.shape[1:]), self.dtype)
        if not out.size:
            return out
        is_apart = starts[1:] // self.chunk > (stops[:-1] - 1) // self.chunk
        firsts = np.flatnonzero(np.append(True, is_apart | (np.diff(starts // self.step) > 0)))
        for first, last in zip(firsts, [*firsts[1:], len(starts)], strict=True):
            start, stop = int(starts[first]), int(stops[last - 1])
            part = out[offsets[first] : offsets[last]]
            has_gaps = len(part) < stop - start
            span = np.empty((stop - start, *out.shape[1:]), out.dtype) if has_gaps else part
            for at in range(0, len(span), self.step):
                self._read_rows(span[at : at + self.step], start + at)
                advance(part[at : at + self.step].nbytes)
            if has_gaps:
                part[...] = span[_positions_in(starts[first:last], stops[first:last]) - start]
        return out


def _positions_in(starts: Array, stops: Array) -> Array:
    """Return the concatenation of range(start, stop) for each pair."""
    lengths = stops - starts
    return np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def attribute_text(attribute: Any) -> str:
    """Return an attribute that is stored as str, as bytes or as an array of one of them."""
    value = np.asarray(attribute).item()
    return value.decode() if isinstance(value, bytes) else str(value)


def as_strings(name: str, stored: Array, field: str | int | None) -> Array:
    """Return a vector of str or of UTF-8 bytes, or such a field of a table, as StringDType."""
    if field is not None:
        fields = stored.dtype.names or ()
        if field not in (*fields, *range(len(fields))):
            raise ValueError(f"{name!r} has no field {field!r}")
        stored = stored[field if isinstance(field, str) else fields[field]]
    items = stored.tolist()
    if stored.ndim != 1 or not {*map(type, items)} <= {str, bytes}:
        raise ValueError(
            f"{name!r} holds {stored.dtype} of shape {stored.shape}, not a vector of text"
        )
    try:
        return np.array([x.decode() if type(x) is bytes else x for x in items], "T")
    except UnicodeError as error:
        raise ValueError(f"{name!r} holds text that is not UTF-8 ({error})") from None
