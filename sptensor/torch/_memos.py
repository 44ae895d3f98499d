"""A cache that carries an index's validation and sorted orders from one operator to the next.

Operators take only tensors. Our own index arrays are validated and never change, so a tensor that
views one is recognised by its address, for as long as the array lives. This gains 1.4x for `spmm`
and its gradient, with 1 M entries and 32 columns.
"""

import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from torch import Tensor

from sptensor._ops.construct import tensors
from sptensor._typing import Array

Memo = dict[Any, Any]

_MEMOS: dict[Hashable, Memo] = {}


def _key(indices: Iterable[Tensor], roles: Iterable[Hashable]) -> Hashable:
    return frozenset(
        (role, x.data_ptr(), x.shape, x.stride(), x.dtype, x.device, x.is_neg())
        for x, role in zip(indices, roles, strict=True)
    )


def remember(arrays: Sequence[Array], roles: Sequence[Hashable]) -> tuple[list[Tensor], Memo]:
    """Return index arrays as tensors, and their memo.

    Each array's role is what it was validated against, such as the size of its axis.
    """
    indices = [tensors.from_array(array) for array in arrays]
    fresh: Memo = {}
    if not arrays or not arrays[0].size:  # Empty arrays have no address of their own.
        return indices, fresh
    key = _key(indices, roles)
    memo = _MEMOS.setdefault(key, fresh)
    if memo is fresh:
        forget = _MEMOS.pop  # Bound now, as an array may outlive this module.
        memo["watchers"] = [weakref.ref(x, lambda _: forget(key, None)) for x in arrays]
    return indices, memo


def recall(indices: Sequence[Tensor], roles: Sequence[Hashable]) -> Memo | None:
    return _MEMOS.get(_key(indices, roles))
