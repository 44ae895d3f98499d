from typing import Any

from numpy.typing import NDArray

def all_below(index: NDArray[Any], bound: int, copy: NDArray[Any] | None = None) -> bool: ...
