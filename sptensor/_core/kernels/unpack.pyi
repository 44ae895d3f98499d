from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def unpack(
    coords: Sequence[NDArray[Any] | None],
    indptr: NDArray[Any] | None,
    runs: NDArray[Any] | None,
    keys: NDArray[Any],
    starts: NDArray[Any],
    firsts: NDArray[Any],
    bits: Sequence[int],
    base: int,
    shift: int,
) -> None: ...
