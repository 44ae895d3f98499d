from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def gather_indptr(new_indptr: NDArray[Any], indptr: NDArray[Any], major: NDArray[Any]) -> int: ...
def gather_major(
    outs: Sequence[NDArray[Any]],
    arrays: Sequence[NDArray[Any]],
    new_indptr: NDArray[Any],
    indptr: NDArray[Any],
    major: NDArray[Any],
) -> None: ...
def find_entries(
    found: NDArray[Any],
    coords: Sequence[NDArray[Any]],
    wanted: Sequence[NDArray[Any]],
    indptr: NDArray[Any] | None = None,
    major: NDArray[Any] | None = None,
) -> None: ...
def try_small_transpose(
    data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], length: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None: ...
def from_diagonals(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    bands: Sequence[tuple[int, int, NDArray[Any]]],
) -> None: ...
