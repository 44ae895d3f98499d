from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from sptensor._core.runtime.numpy_loops import Loop

_Side: TypeAlias = tuple[NDArray[Any], Sequence[NDArray[Any]], NDArray[Any] | None]

def set_chunk_size(entries: int) -> int: ...
def union(
    out: _Side,
    a: _Side,
    b: _Side,
    bits: Sequence[int],
    loop: Loop | None = None,
    not_equal: Loop | None = None,
) -> int: ...
