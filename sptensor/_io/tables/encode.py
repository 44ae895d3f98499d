"""Numbering ids by their place among the sorted distinct ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sptensor._arguments.extras import require
from sptensor._typing import Array


def encode(columns: Sequence[Any]) -> tuple[list[Array], Array]:
    """Return the codes of Arrow columns that share an axis and have no nulls, and its labels."""
    pa, pc = require("pyarrow", "tables"), require("pyarrow.compute", "tables")
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    encoded = pa.chunked_array(chunks, columns[0].type).dictionary_encode().combine_chunks()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    labels = encoded.dictionary.take(order).to_numpy(zero_copy_only=False, writable=True)
    if labels.dtype == object:
        labels = labels.astype(np.dtypes.StringDType())
    ends = np.cumsum([len(column) for column in columns])
    return np.split(ranks[encoded.indices.to_numpy()], ends[:-1]), labels
