from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def csr_times_vector(
    out: _Array, data: _Array, indices: _Array, indptr: _Array, x: _Array
) -> bool: ...
def csc_times_vector(
    partials: _Array, data: _Array, indices: _Array, indptr: _Array, x: _Array
) -> bool: ...
def compress(
    data: _Array, rows: _Array, columns: _Array, height: int, width: int
) -> tuple[_Array, _Array, _Array] | None: ...
def add(
    a: tuple[_Array, _Array, _Array], b: tuple[_Array, _Array, _Array], sign: float
) -> tuple[_Array, _Array, _Array] | None: ...
