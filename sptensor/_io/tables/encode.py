"""Numbering ids by their place among the sorted distinct ones.

Arrow hashes on one thread, and slowly once its table outgrows the cache. So threads each hash a
block of rows if there are few ids, and the blocks' dictionaries are merged. Text with many ids is
range-partitioned instead, as in a sample sort, so that each part's table fits the cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._backend.cpu.arrays import take
from sptensor._core.kernels.gather import gather
from sptensor._core.storage import index_dtype
from sptensor._io.access.pool import in_threads
from sptensor._io.tables.arrow import arrow
from sptensor._io.tables.columns import as_labels, decoded, is_text, is_varied, sample_of
from sptensor._tuning.tables import ID_BLOCK_ROWS, ID_PARTS, ID_SAMPLE_ROWS, MIN_ID_SPLIT_ROWS
from sptensor._typing import Array


def encode(columns: Sequence[Any]) -> tuple[list[Array], Array]:
    """Return the codes of Arrow columns that share an axis and have no nulls, and its labels."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    codes, ids = factorize(arrow()[0].chunked_array(chunks, columns[0].type))
    return np.split(codes, np.cumsum([*map(len, columns[:-1])], dtype=int)), as_labels(ids)


def factorize(column: Any) -> tuple[Array, Any]:
    """Return the codes of a ChunkedArray without nulls, and an Arrow array of its sorted ids."""
    pa, _ = arrow()
    if pa.types.is_dictionary(column.type) and len(column):
        pieces = in_threads(
            _used_categories, [*filter(len, column.chunks)], len(column) > ID_SAMPLE_ROWS
        )
    elif len(column) <= ID_BLOCK_ROWS or is_varied(
        column if is_text(column.type) else comparable(column)
    ):
        return _by_ranges(column)
    else:
        pieces = in_threads(_hashed, _blocks(column))
    ranks, ids = _by_ranges(pa.chunked_array([dictionary for _, dictionary in pieces]))
    codes, row, first = np.empty(len(column), ranks.dtype), 0, 0
    for indices, dictionary in pieces:
        gather(codes[row : (row := row + len(indices))], ranks[first:], indices)
        first += len(dictionary)
    return codes, ids


def comparable(column: Any) -> Any:
    """Return ids in a type that Arrow can hash and sort, with equal bits for equal ids."""
    pa, pc = arrow()
    column = decoded(column)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
        return pc.add(column, pa.scalar(0, column.type))  # -0.0 becomes 0.0.
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return column.cast(column.type.storage_type)
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _blocks(column: Any) -> list[Any]:
    return [column.slice(start, ID_BLOCK_ROWS) for start in range(0, len(column), ID_BLOCK_ROWS)]


def _hashed(column: Any) -> tuple[Array, Any]:
    """Return codes and ids, in the order in which the ids first occur."""
    pa, _ = arrow()
    column = comparable(column)
    if not len(column):
        return np.empty(0, np.int32), pa.array([], column.type)
    chunks = column.dictionary_encode().chunks
    return pa.chunked_array([chunk.indices for chunk in chunks]).to_numpy(), chunks[-1].dictionary


def _used_categories(chunk: Any) -> tuple[Array, Any]:
    """Return the codes and ids of a dictionary array, without the ids that no row has."""
    indices, dictionary = chunk.indices.to_numpy(), chunk.dictionary
    # A bound on complexity: each slice of a column carries the whole column's dictionary.
    if len(indices) < len(dictionary):
        used, indices = np.unique(indices, return_inverse=True)
        return indices, decoded(dictionary).take(used)
    indices = indices.astype(index_dtype(len(dictionary)), copy=False)
    is_used = np.zeros(len(dictionary), bool)
    is_used[indices] = True
    if not is_used.all():
        indices = take(is_used.cumsum(dtype=indices.dtype) - 1, indices)
    return indices, decoded(dictionary).filter(is_used)


def _sorted(codes: Array, ids: Any) -> tuple[Array, Any]:
    """Sort the ids, and renumber the codes to match."""
    order = arrow()[1].sort_indices(ids)
    ranks = np.empty(len(ids), codes.dtype)
    ranks[order.to_numpy()] = np.arange(len(ids))
    return take(ranks, codes), ids.take(order)


def _by_ranges(column: Any) -> tuple[Array, Any]:
    """Return codes and sorted ids. Text is partitioned by the two bytes after its common prefix."""
    pa, pc = arrow()
    if len(column) < MIN_ID_SPLIT_ROWS or not is_text(column.type):
        return _sorted(*_hashed(column))
    sample = sample_of(column)
    least, most = (x.as_py().encode() for x in pc.min_max(sample).values())
    prefix = next((k for k, byte in enumerate(least) if byte != most[k]), len(least))
    # Each part gets a range of those bytes, with about an equal share of the sample.
    shares = np.bincount(_two_bytes(sample, prefix), minlength=1 << 16).cumsum() / len(sample)
    part_of = (shares * (ID_PARTS - 1)).astype(np.uint8)

    def split(block: Any) -> tuple[Any, list[Array]]:
        block = block.cast(pa.large_string())
        text = block.chunk(0) if block.num_chunks == 1 else block.combine_chunks()
        parts = part_of.take(_two_bytes(text, prefix))
        order = parts.argsort(kind="stable").astype(np.int32)
        ends = parts.take(order).searchsorted(np.arange(1, ID_PARTS, dtype=np.uint8))
        return text, np.split(order, ends)

    def number(part: int) -> tuple[Array, Any]:
        return _sorted(*_hashed(pa.chunked_array([x.take(rows[part]) for x, rows in blocks])))

    def place(k: int) -> None:
        out = codes[k * ID_BLOCK_ROWS :]
        for part, rows in enumerate(blocks[k][1]):
            out[rows] = own_codes[part][slice(*done[k : k + 2, part])] + firsts[part]

    blocks = in_threads(split, _blocks(column))
    own_codes, own_ids = zip(*in_threads(number, range(ID_PARTS)), strict=True)
    codes, ids = np.empty(len(column), index_dtype(len(column))), pa.concat_arrays(own_ids)
    firsts = np.cumsum([0, *map(len, own_ids)], dtype=codes.dtype)
    done = np.cumsum([[0] * ID_PARTS, *([*map(len, rows)] for _, rows in blocks)], axis=0)
    in_threads(place, range(len(blocks)))
    # The parts are in order, unless some ids outside the sample lack its prefix.
    return _sorted(codes, ids) if pc.greater(ids[:-1], ids[1:]).true_count else (codes, ids)


def _two_bytes(text: Any, position: int) -> Array:
    """Return two bytes of each large_string as a number. Those beyond its end count as zero."""
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    data, lengths = np.frombuffer(data or b"\0", np.uint8), np.diff(offsets)
    first, second = (
        data.take(offsets[:-1] + at, mode="clip") * (lengths > at)
        for at in (position, position + 1)
    )
    return first.astype(np.int32) << 8 | second
