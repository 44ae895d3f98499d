"""Scatter by propagation blocking: partition the entries into bins of rows, then fold each bin.

A bin's rows stay in cache, and one thread has them to itself. The partition is stable, so each row
still gets its values in input order. Narrow values are carried into the bins. Wide ones stay where
they are, and the bins hold their positions.
"""

import operator
from functools import partial

import numpy as np

from sptensor._backend.cpu.groups import sorted_sample
from sptensor._core.dtypes import accumulator
from sptensor._core.runtime import pages
from sptensor._core.runtime.tier import binning, scatter
from sptensor._tuning.backend import (
    BIN_BYTES,
    BIN_CHUNK_BYTES,
    BIN_ROUND_RATIO,
    BINS_PER_THREAD,
    HOT_PIECES_PER_THREAD,
    MAX_BIN_BITS,
    MAX_BIN_SCRATCH_PER_ENTRY,
    MAX_CARRIED_ROW_BYTES,
    MAX_PRIVATE_BIN_BYTES,
    MIN_BIN_ROUND_BYTES,
    MIN_COLUMN_PIECE_BYTES,
)
from sptensor._typing import Array

# Rows within a bin and positions within a chunk are stored as uint16.
_KEY_BITS = 16
_KEY_BYTES = 2
# What `binning.partition` holds for each entry of a chunk, beside its item.
_BUFFERED_BYTES = 6
# The threads' buffers are this far apart, so that they share no pair of cache lines.
_PADDING = 128
# The columns of a table of pieces: a range of rows, a range of bytes in their values, and a flag.
_ROW, _ROWS, _OFFSET, _SIZE, _PRIVATE = range(5)


def scatter_by_bins(
    op: str, out: Array, index: Array, values: Array, initial: Array | None, workers: int
) -> bool:
    """Do `scatter_rows` on (batch, row, column) arrays. `initial` is None, or a row to start at."""
    count, (_, size, width), row_bytes = len(index), out.shape, values[0, 0].nbytes
    total_bytes = width * accumulator(out.dtype).itemsize
    is_half = accumulator(out.dtype) is not out.dtype
    # Half types round once, so they cannot take the several rounds that carrying may need.
    carries = row_bytes <= MAX_CARRIED_ROW_BYTES and not is_half
    item_bytes = row_bytes if carries else _KEY_BYTES
    shift = _bin_bits(size, total_bytes, workers)
    bins = ((size - 1) >> shift) + 1
    chunk = _chunk_length(count, item_bytes, workers)
    step = _round_length(count, item_bytes, size * total_bytes) if carries else count

    pieces = _pieces(np.minimum(np.arange(bins + 1) << shift, size), row_bytes)
    # For many cores: interleave distant bins, or all threads would wait for one huge page's fault.
    pieces = pieces[np.argsort(np.arange(bins) % -(-bins // workers), kind="stable")]
    if workers > 1 and not carries:
        pieces = _split_hot_bins(pieces, sorted_sample(index).clip(0, size - 1), shift, workers)
    pieces[:, _PRIVATE] |= is_half | (pieces[:, _ROWS] * total_bytes <= MAX_PRIVATE_BIN_BYTES)
    private_bytes = (
        int(pieces[:, _ROWS].max(initial=0, where=pieces[:, _PRIVATE] > 0)) * total_bytes
    )

    keys = pages.empty(step, np.uint16)
    items = pages.empty((step, width), values.dtype) if carries else pages.empty(step, np.uint16)
    table = pages.empty((-(-step // chunk), bins + 1), np.int32)
    buffer_bytes = max(chunk * (item_bytes + _BUFFERED_BYTES) + table[0].nbytes, private_bytes)
    buffers = pages.empty((workers, (buffer_bytes // _PADDING + 2) * _PADDING), np.uint8)
    steps = []
    for start in range(0, count, step):
        part = index[start : start + step]
        starts, row = table[: -(-len(part) // chunk)], None if start else initial
        partition = partial(binning.partition, keys, items, starts, part)
        for batch, (target, source) in enumerate(zip(out, values, strict=True)):
            if carries:
                steps.append(partial(partition, source[start:][:step], size, shift, chunk, buffers))
            elif not batch:
                steps.append(partial(partition, None, size, shift, chunk, buffers))
            rows, positions = (items, None) if carries else (source, items)
            fold = partial(scatter.scatter_bins, op, target, rows, keys, positions)
            steps.append(partial(fold, starts, shift, chunk, pieces, row, buffers))
    # Nothing large is allocated and no Python code runs from here on, so neither a MemoryError nor
    # Ctrl-C can come between two steps and leave the caller's array half written.
    return all(map(operator.call, steps))


def _round_length(count: int, item_bytes: int, out_bytes: int) -> int:
    """Return how many entries to carry at a time. Each round also reads and writes the output."""
    scratch = max(MIN_BIN_ROUND_BYTES, BIN_ROUND_RATIO * out_bytes)
    scratch = min(scratch, MAX_BIN_SCRATCH_PER_ENTRY * count)
    rounds = -(-count * (item_bytes + _KEY_BYTES) // scratch)
    return -(-count // rounds)


def _bin_bits(size: int, total_bytes: int, workers: int) -> int:
    """Return log2 of the rows in a bin: few enough for the cache, and for the load to balance."""
    cached = max((BIN_BYTES // total_bytes).bit_length() - 1, size.bit_length() - MAX_BIN_BITS)
    balanced = (size // (BINS_PER_THREAD * workers)).bit_length()
    return max(min(cached, balanced, _KEY_BITS), 0)


def _chunk_length(count: int, item_bytes: int, workers: int) -> int:
    most = min(BIN_CHUNK_BYTES // (item_bytes + _BUFFERED_BYTES), count // (2 * workers))
    return 1 << min(max(most, 64).bit_length() - 1, _KEY_BITS)


def _pieces(edges: Array, row_bytes: int) -> Array:
    """Return a task for the rows between each two edges, as `scatter.scatter_bins` takes them."""
    pieces = np.zeros((len(edges) - 1, 5), np.int64)
    pieces[:, _ROW], pieces[:, _ROWS] = edges[:-1], edges[1:] - edges[:-1]
    pieces[:, _SIZE] = row_bytes
    return pieces


def _split_hot_bins(pieces: Array, sample: Array, shift: int, workers: int) -> Array:
    """Split the bins that would hold up a thread by rows, and such single rows by columns.

    `marks` are evenly spaced quantiles of the index, so a bin or a row is hot if it has several of
    them. The new pieces come first.
    """
    marks = sample[:: max(len(sample) // (HOT_PIECES_PER_THREAD * workers), 1)].astype(np.int64)
    marked_bins = marks >> shift
    hot_bins = marked_bins[1:][marked_bins[1:] == marked_bins[:-1]]
    if not len(hot_bins):
        return pieces
    is_hot, row_bytes = np.isin(pieces[:, _ROW] >> shift, hot_bins), int(pieces[0, _SIZE])
    rows, repeats = np.unique(marks, return_counts=True)
    firsts, ends = pieces[is_hot, _ROW], pieces[is_hot, _ROW] + pieces[is_hot, _ROWS]
    hot_rows, repeats = rows[repeats > 1], repeats[repeats > 1]
    ranges = _pieces(np.unique(np.concatenate([firsts, ends, rows, hot_rows + 1])), row_bytes)
    ranges = ranges[np.isin(ranges[:, _ROW] >> shift, hot_bins)]
    columns = []
    for row, repeat in zip(hot_rows.tolist(), repeats.tolist(), strict=True):
        size = -(-row_bytes // ((repeat - 1) * MIN_COLUMN_PIECE_BYTES)) * MIN_COLUMN_PIECE_BYTES
        columns += [(row, 1, at, min(size, row_bytes - at), 1) for at in range(0, row_bytes, size)]
    ranges = ranges[~np.isin(ranges[:, _ROW], hot_rows)]
    return np.concatenate([np.array(columns, np.int64).reshape(-1, 5), ranges, pieces[~is_hot]])
