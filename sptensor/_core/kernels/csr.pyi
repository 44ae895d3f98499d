from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class RowLengths:
    total: int
    def __init__(self, indptr: NDArray[Any], major: NDArray[Any]) -> None: ...
    def fill(self, new_indptr: NDArray[Any]) -> None: ...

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
def from_diagonals(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    bands: Sequence[tuple[int, int, NDArray[Any]]],
) -> None: ...
def try_small_to_dense(
    data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], rows: int, width: int
) -> NDArray[Any] | None: ...
