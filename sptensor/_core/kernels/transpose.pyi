from typing import Any

from numpy.typing import NDArray

def try_transpose(
    data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], length: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None: ...
