"""Scatter by propagation blocking: partition the entries into bins of rows, then fold each bin.

A bin's rows stay in cache, and one thread has them to itself. The partition is stable, so each row
still gets its values in input order. Narrow values are carried into the bins. Wide ones stay where
they are, and the bins hold their positions.
"""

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


def scatter_by_bins(
    op: str, out: Array, index: Array, values: Array, initial: Array | None, workers: int
) -> bool:
    """Do `scatter_rows` on (row, column) arrays. `initial` is None, or a row to start from."""
    count, size, row_bytes = len(index), len(out), values[0].nbytes
    total_bytes = out.shape[1] * accumulator(out.dtype).itemsize
    is_half = total_bytes > out[0].nbytes
    # Half types round once, so they cannot take the several rounds that carrying may need.
    carries = row_bytes <= MAX_CARRIED_ROW_BYTES and not is_half
    item_bytes = row_bytes if carries else _KEY_BYTES
    shift = _bin_bits(size, total_bytes, workers)
    bins = ((size - 1) >> shift) + 1
    chunk = _chunk_length(count, item_bytes, workers)
    step = count
    if carries:
        scratch = max(MIN_BIN_ROUND_BYTES, BIN_ROUND_RATIO * out.nbytes)
        scratch = min(scratch, MAX_BIN_SCRATCH_PER_ENTRY * count)
        step = -(-count // -(-count * (item_bytes + _KEY_BYTES) // scratch))

    edges = np.minimum(np.arange(bins + 1) << shift, size)
    pieces = _pieces(edges, row_bytes, is_half or total_bytes << shift <= MAX_PRIVATE_BIN_BYTES)
    # Bins that share a huge page are kept apart in time, or several threads would fault it in.
    pieces = pieces[np.argsort(np.arange(bins) % -(-bins // workers), kind="stable")]
    if workers > 1 and not carries:
        pieces = _with_hot_bins_split(pieces, sorted_sample(index).clip(0, size - 1), shift, workers)

    keys = pages.empty(step, np.uint16)
    items = pages.empty((step, values.shape[1]), values.dtype) if carries else None
    positions = None if carries else pages.empty(step, np.uint16)
    for start in range(0, count, step):
        part = slice(start, start + step)
        starts = np.empty((-(-len(index[part]) // chunk), bins + 1), np.int32)
        binned, carried = (items, values[part]) if carries else (positions, None)
        assert binned is not None
        if not binning.partition(
            keys, binned, starts, index[part], carried, size, shift, chunk, workers
        ):
            return False
        source = values if items is None else items
        scatter.scatter_bins(
            op, out, source, keys, positions, starts, shift, chunk, pieces, initial, workers
        )
        initial = None
    return True


def _bin_bits(size: int, total_bytes: int, workers: int) -> int:
    """Return log2 of the rows in a bin: few enough for the cache, and for the load to balance."""
    cached = max((BIN_BYTES // total_bytes).bit_length() - 1, size.bit_length() - MAX_BIN_BITS)
    balanced = (size // (BINS_PER_THREAD * workers)).bit_length()
    return max(min(cached, balanced, _KEY_BITS), 0)


def _chunk_length(count: int, item_bytes: int, workers: int) -> int:
    bits = min(BIN_CHUNK_BYTES // (item_bytes + 6), count // (2 * workers)).bit_length() - 1
    return 1 << min(max(bits, 6), _KEY_BITS)


def _pieces(edges: Array, row_bytes: int, is_private: bool) -> Array:
    """Return a task for the rows between each two edges, as `scatter.scatter_bins` takes them."""
    pieces = np.empty((len(edges) - 1, 5), np.int64)
    pieces[:, 0], pieces[:, 1] = edges[:-1], edges[1:] - edges[:-1]
    pieces[:, 2:] = 0, row_bytes, is_private
    return pieces


def _with_hot_bins_split(pieces: Array, sample: Array, shift: int, workers: int) -> Array:
    """Split the bins that would hold up a thread by rows, and such single rows by columns.

    Their pieces come first. They are private, since neighbours may share a cache line.
    """
    marks = sample[:: max(len(sample) // (HOT_PIECES_PER_THREAD * workers), 1)]
    hot_bins = (marks[1:] >> shift)[marks[1:] >> shift == marks[:-1] >> shift]
    if not len(hot_bins):
        return pieces
    is_hot, row_bytes = np.isin(pieces[:, 0] >> shift, hot_bins), int(pieces[0, 3])
    rows, repeats = np.unique(marks, return_counts=True)
    firsts, lengths = pieces[is_hot, 0], pieces[is_hot, 1]
    edges = np.unique(np.concatenate([firsts, firsts + lengths, rows, rows[repeats > 1] + 1]))
    hot = _pieces(edges, row_bytes, True)
    hot = hot[np.isin(hot[:, 0] >> shift, hot_bins) & (hot[:, 0] < (firsts + lengths).max())]
    columns = []
    for row, repeat in zip(rows[repeats > 2].tolist(), repeats[repeats > 2].tolist(), strict=True):
        size = -(-row_bytes // ((repeat - 1) * MIN_COLUMN_PIECE_BYTES)) * MIN_COLUMN_PIECE_BYTES
        columns += [(row, 1, at, min(size, row_bytes - at), 1) for at in range(0, row_bytes, size)]
    hot = hot[~np.isin(hot[:, 0], rows[repeats > 2])]
    return np.concatenate([np.array(columns, np.int64).reshape(-1, 5), hot, pieces[~is_hot]])
