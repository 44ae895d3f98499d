from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

def index_dtype(largest: int) -> np.dtype[Any]: ...
def coordinate_dtype(sizes: Iterable[int]) -> np.dtype[Any]: ...

class Storage:
    format: str
    shape: tuple[int, ...]
    data: NDArray[Any]
    known_order: int | None
    on_gpu: bool
    @property
    def gpu(self) -> int | None: ...
    @property
    def device(self) -> str: ...
    @property
    def order(self) -> int: ...
    @property
    def sparse_shape(self) -> tuple[int, ...]: ...
    @property
    def index_arrays(self) -> tuple[NDArray[Any], ...]: ...
    def with_data(self, data: NDArray[Any]) -> Self: ...
    def copy(self) -> Self: ...
    def apart_from(self, source: Storage) -> Self: ...

class Coordinates(Storage):
    coords: tuple[NDArray[Any], ...]
    permuted: bool
    def __init__(
        self,
        data: NDArray[Any],
        coords: Iterable[NDArray[Any]],
        shape: tuple[int, ...],
        order: int | None = None,
        permuted: bool = False,
    ) -> None: ...

class Compressed(Storage):
    indices: NDArray[Any]
    indptr: NDArray[Any]
    def __init__(
        self,
        format: str,
        data: NDArray[Any],
        indices: NDArray[Any],
        indptr: NDArray[Any],
        shape: tuple[int, ...],
        order: int | None = None,
    ) -> None: ...
    @property
    def lines(self) -> int: ...
    @property
    def line_length(self) -> int: ...

def gpu_of(value: object) -> int | None: ...
def on_any_gpu(*values: object) -> bool: ...
