from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def mttkrp(
    out: NDArray[Any],
    data: NDArray[Any],
    indices: Sequence[NDArray[Any]],
    indptr: NDArray[Any],
    matrices: Sequence[NDArray[Any]],
) -> None: ...
def sample(
    out: NDArray[Any], indices: Sequence[NDArray[Any]], matrices: Sequence[NDArray[Any]]
) -> None: ...
