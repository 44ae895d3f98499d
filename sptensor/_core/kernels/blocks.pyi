from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

def expand(csr: Sequence[NDArray[Any]], bsr: Sequence[NDArray[Any]]) -> None: ...
def gather(
    csr: Sequence[NDArray[Any]], bsr: Sequence[NDArray[Any] | None], blocksize: tuple[int, ...]
) -> None: ...
