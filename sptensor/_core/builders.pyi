from typing import Any

import numpy as np
from numpy.typing import NDArray

class Builder:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    def take(self, positions: NDArray[Any]) -> NDArray[Any]: ...
    def put(
        self,
        positions: NDArray[Any],
        values: NDArray[Any],
        keeps_zeros: bool = False,
        removed: NDArray[Any] | None = None,
        is_new: bool = False,
    ) -> None: ...

def get_item(array: Any, key: Any) -> Any: ...
def set_item(array: Any, key: Any, value: Any) -> None: ...

class HashTable(Builder):
    nnz: int
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], room: int = 0) -> None: ...
    @property
    def nbytes(self) -> int: ...
    def find(self, key: object) -> Any: ...
    def entries(self, last: int | None = None) -> tuple[NDArray[Any], NDArray[Any]]: ...

class RowLists(Builder):
    rows: NDArray[Any]
    data: NDArray[Any]
    def __init__(
        self,
        shape: tuple[int, ...],
        data: NDArray[Any],
        indices: NDArray[Any],
        indptr: NDArray[Any],
    ) -> None: ...
    def flatten(self, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...

class SortedRows(Builder):
    nnz: int
    @property
    def nbytes(self) -> int: ...
    def __init__(
        self,
        shape: tuple[int, ...],
        data: NDArray[Any],
        indices: NDArray[Any],
        indptr: NDArray[Any],
    ) -> None: ...
    def flatten(self, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
