from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

class Printer:
    length: int
    line_width: int
    def __init__(
        self,
        coords: Sequence[NDArray[Any]],
        values: NDArray[Any] | None,
        base: int,
        digits: int,
        joined: bool,
    ) -> None: ...
    def fill(
        self, out: NDArray[Any], scratch: NDArray[Any], first: int, meanwhile: Callable[[], object]
    ) -> tuple[int, int]: ...
