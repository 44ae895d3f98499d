from typing import Any

from numpy.typing import NDArray

_Lines = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]

def combine(a: _Lines, b: _Lines, width: int, sign: int) -> _Lines | None: ...
