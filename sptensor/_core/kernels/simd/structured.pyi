from typing import Any

from numpy.typing import NDArray

def bsr_times_dense(
    out: NDArray[Any],
    blocks: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    dense: NDArray[Any],
) -> bool: ...
def dia_times_dense(
    out: NDArray[Any],
    data: NDArray[Any],
    offsets: NDArray[Any],
    dense: NDArray[Any],
    transposes: bool,
) -> bool: ...
