from typing import Any

from numpy.typing import NDArray

def gather(out: NDArray[Any], values: NDArray[Any], order: NDArray[Any]) -> None: ...
