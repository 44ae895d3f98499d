from typing import Any

from numpy.typing import NDArray

def substitute(
    x: NDArray[Any],
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    is_csr: bool,
    is_lower: bool,
    has_unit_diagonal: bool,
) -> tuple[int, int]: ...
