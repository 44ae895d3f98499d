"""Numbering ids by their place among the sorted distinct ones.

Arrow hashes on one thread, and slows down tenfold once its table outgrows the cache. So a column is
split into pieces that are hashed on their own, and their dictionaries are then merged.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sptensor._core.kernels.gather import gather
from sptensor._core.storage import index_dtype
from sptensor._io.tables.arrow import arrow, in_threads
from sptensor._io.tables.columns import as_labels, decoded, is_text
from sptensor._tuning.tables import (
    ID_BLOCK_ROWS,
    ID_PARTS,
    ID_SAMPLE_ROWS,
    MAX_DISTINCT_SHARE,
    MIN_ID_SPLIT_ROWS,
)
from sptensor._typing import Array


class _Piece(NamedTuple):
    """Some rows of a column, whose codes so far are positions in this dictionary."""

    rows: slice
    dictionary: Any


def encode(columns: Sequence[Any]) -> tuple[list[Array], Array]:
    """Return the codes of Arrow columns that share an axis and have no nulls, and its labels."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    codes, ids = factorize(arrow()[0].chunked_array(chunks, columns[0].type))
    return np.split(codes, np.cumsum([*map(len, columns[:-1])], dtype=int)), as_labels(ids)


def factorize(column: Any) -> tuple[Array, Any]:
    """Return the codes of a ChunkedArray without nulls, and an Arrow array of its sorted ids."""
    pa, _ = arrow()
    codes = np.empty(len(column), index_dtype(len(column)))
    if not len(column):
        type = getattr(column.type, "value_type", column.type)
        return codes, comparable(pa.chunked_array([], type)).combine_chunks()
    if pa.types.is_dictionary(column.type):
        return codes, _merged(codes, _categories(codes, column))
    if len(column) <= ID_SAMPLE_ROWS or _is_varied(column):
        return codes, _by_value(codes, column)
    blocks = [slice(start, start + ID_BLOCK_ROWS) for start in range(0, len(column), ID_BLOCK_ROWS)]
    pieces = in_threads(lambda rows: _Piece(rows, _hashed(codes[rows], column[rows])), blocks)
    return codes, _merged(codes, pieces)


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


def _hashed(codes: Array, column: Any) -> Any:
    """Fill in the codes with one hash table, and return the sorted ids."""
    _, pc = arrow()
    chunks = comparable(column).dictionary_encode().chunks
    dictionary = chunks[-1].dictionary
    order = pc.sort_indices(dictionary)
    ranks = np.empty(len(order), codes.dtype)
    ranks[order.to_numpy()] = np.arange(len(order))
    for rows, chunk in _spans(chunks):
        gather(codes[rows], ranks, chunk.indices.to_numpy())
    return dictionary.take(order)


def _spans(chunks: Sequence[Any]) -> Iterator[tuple[slice, Any]]:
    """Yield each chunk that is not empty, after the rows that it holds."""
    start = 0
    for chunk in filter(len, chunks):
        yield slice(start, start := start + len(chunk)), chunk


def _categories(codes: Array, column: Any) -> list[_Piece]:
    """Return a piece for each chunk of a dictionary column, with only the categories in use."""
    pieces = []
    for rows, chunk in _spans(column.chunks):
        indices, dictionary = chunk.indices.to_numpy(), comparable(chunk.dictionary)
        if len(indices) < len(dictionary):
            used, codes[rows] = np.unique(indices, return_inverse=True)
        else:
            is_used = np.zeros(len(dictionary), bool)
            is_used[indices] = True
            used = np.flatnonzero(is_used)
            codes[rows] = indices if is_used.all() else is_used.cumsum(dtype="i4")[indices] - 1
        pieces.append(_Piece(rows, dictionary.take(used)))
    return pieces


def _merged(codes: Array, pieces: list[_Piece]) -> Any:
    """Turn the codes of each piece into those of the whole column, and return its sorted ids."""
    dictionaries = [piece.dictionary for piece in pieces]
    column = arrow()[0].chunked_array(dictionaries)
    ranks = np.empty(len(column), codes.dtype)
    ids = _by_value(ranks, column)
    for (rows, _), (own, _) in zip(pieces, _spans(dictionaries), strict=True):
        for start in range(rows.start, min(rows.stop, len(codes)), ID_BLOCK_ROWS):
            block = codes[start : min(start + ID_BLOCK_ROWS, rows.stop)]
            gather(block, ranks[own], block.copy())
    return ids


def _sample(column: Any) -> Any:
    """Return consecutive rows, since ids that come in runs stay in cache however many they are."""
    return comparable(column.slice((len(column) - ID_SAMPLE_ROWS) // 2, ID_SAMPLE_ROWS))


def _is_varied(column: Any) -> bool:
    return len(_sample(column).unique()) > MAX_DISTINCT_SHARE * ID_SAMPLE_ROWS


def _by_value(codes: Array, column: Any) -> Any:
    """The same as `_hashed`, but long text is split by the two bytes after its usual prefix."""
    pa, pc = arrow()
    if len(column) < MIN_ID_SPLIT_ROWS or not is_text(column.type):
        return _hashed(codes, column)
    sample = pa.concat_arrays(_sample(column).chunks)
    least, most = (x.as_py().encode() for x in pc.min_max(sample).values())
    prefix = next((k for k, byte in enumerate(least) if byte != most[k]), len(least))
    # Each part gets a range of those bytes, with about an equal share of the sample.
    shares = np.bincount(_two_bytes(sample, prefix), minlength=1 << 16).cumsum() / len(sample)
    part_of = (shares * (ID_PARTS - 1)).astype(np.uint8)

    def split(start: int) -> tuple[Array, Any, list[Array]]:
        block = decoded(column.slice(start, ID_BLOCK_ROWS))
        block = (
            block.chunk(0) if block.num_chunks == 1 else block.cast("large_string").combine_chunks()
        )
        parts = part_of.take(_two_bytes(block, prefix))
        order = parts.argsort(kind="stable").astype(np.int32)
        ends = parts.take(order).searchsorted(np.arange(1, ID_PARTS, dtype=np.uint8))
        return codes[start : start + ID_BLOCK_ROWS], block, np.split(order, ends)

    blocks = in_threads(split, range(0, len(column), ID_BLOCK_ROWS))

    def hash_part(part: int) -> Any:
        text = pa.chunked_array([x.take(rows[part]).cast("large_string") for _, x, rows in blocks])
        own = np.empty(len(text), np.int32)
        return own, _hashed(own, text) if len(text) else text.combine_chunks()

    owns, dictionaries = zip(*in_threads(hash_part, range(ID_PARTS)), strict=True)
    ids = pa.concat_arrays(dictionaries)
    ranks = np.arange(len(ids), dtype=codes.dtype)
    if pc.greater(ids[:-1], ids[1:]).true_count:  # Some ids lack the prefix.
        order = pc.sort_indices(ids)
        ranks[order.to_numpy()], ids = ranks.copy(), ids.take(order)
    firsts = np.cumsum([0, *map(len, dictionaries)])
    done = np.cumsum([[0] * ID_PARTS, *([*map(len, picks)] for _, _, picks in blocks)], axis=0)

    def place(k: int) -> None:
        out, _, picks = blocks[k]
        for part, rows in enumerate(picks):
            out[rows] = ranks[firsts[part] :].take(owns[part][slice(*done[k : k + 2, part])])

    in_threads(place, range(len(blocks)))
    return ids


def _two_bytes(text: Any, position: int) -> Array:
    """Return two bytes of each string as a number. Those beyond its end count as zero."""
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, "i8" if str(text.type) == "large_string" else "i4")
    offsets = offsets[text.offset : text.offset + len(text) + 1]
    data, lengths = np.frombuffer(data or b"\0", np.uint8), np.diff(offsets)
    keys = np.zeros(len(text), np.int32)
    for at in position, position + 1:
        keys <<= 8
        keys |= data.take(offsets[:-1] + at, mode="clip") * (lengths > at)
    return keys
