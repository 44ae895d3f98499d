"""Asking for memory before the work that would fill it."""

import numpy as np

from sptensor._core import gather, pages
from sptensor._typing import Array

_ALWAYS_FITS = 1 << 28


def check_room(function: str, count: int, bytes_each: int) -> None:
    """Ask for a result in one piece: the system may promise each array, yet not have them all."""
    try:
        if count * max(bytes_each, 1) > _ALWAYS_FITS:
            np.empty(count * max(bytes_each, 1), np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"{function}: no room for a result of {count} entries or more") from None


def copied(array: Array) -> Array:
    out = pages.empty(array.shape, array.dtype)
    gather.copy(out, array)
    return out
