from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def histogram(
    counts: NDArray[Any], coords: Sequence[NDArray[Any]], bits: Sequence[int], base: int, shift: int
) -> None: ...
def prefix_sum(starts: NDArray[Any], counts: NDArray[Any]) -> tuple[int, int]: ...
def partition(
    keys: NDArray[Any],
    items: NDArray[Any],
    cursors: NDArray[Any],
    coords: Sequence[NDArray[Any]],
    bits: Sequence[int],
    base: int,
    shift: int,
    values: NDArray[Any] | None,
) -> None: ...
def sort_buckets(
    keys: NDArray[Any],
    items: NDArray[Any],
    starts: NDArray[Any],
    firsts: NDArray[Any],
    floor: int,
    ceiling: int,
    distinct: bool,
) -> None: ...
def unpack_keys(
    coords: Sequence[NDArray[Any] | None],
    indptr: NDArray[Any] | None,
    runs: NDArray[Any] | None,
    keys: NDArray[Any],
    starts: NDArray[Any],
    firsts: NDArray[Any],
    bits: Sequence[int],
    base: int,
    shift: int,
    origins: NDArray[Any] | None,
) -> None: ...
