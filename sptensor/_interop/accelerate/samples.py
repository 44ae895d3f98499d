"""Guesses about a matrix from a few of its indices, which need not have been checked."""

from itertools import pairwise

import numpy as np

from sptensor._tuning.accelerate import MAX_LOCAL_DISTANCE
from sptensor._typing import Array

# Places between 0 and 1, in no regular step that might match a grid's.
_PLACES = np.arange(1, 33) * 0.6180339887 % 1


def is_scattered(index: Array, lines: int) -> bool:
    """Whether an index is mostly far from the one that comes a line later, unlike a band's."""
    step = min(len(index) // lines + 1, len(index) - 1)
    at = (_PLACES * (len(index) - step)).astype(np.intp)
    nearest = np.minimum(abs(index[at + step] - index[at]), abs(index[at + step - 1] - index[at]))
    return bool(2 * np.count_nonzero(nearest > MAX_LOCAL_DISTANCE) > len(at))


def _middle_lines(indices: Array, indptr: Array) -> list[list[int]]:
    bounds = indptr[len(indptr) // 2 :][:4].tolist()
    return [indices[start:stop][:256].tolist() for start, stop in pairwise(bounds)]


def shows_duplicates(indices: Array, indptr: Array) -> bool:
    return any(len(set(line)) < len(line) for line in _middle_lines(indices, indptr))


def shows_disorder(indices: Array, indptr: Array) -> bool:
    return any(sorted(line) != line for line in _middle_lines(indices, indptr))
