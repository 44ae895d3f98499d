from collections.abc import Sequence

from sptensor._core.text.columns import Column

PADDING: int
MAX_AXES: int

def whole_number(token: bytes) -> int | None: ...
def size_of_lines(text: memoryview, longest: int) -> int: ...

class Block:
    lines: int
    entries: int
    def __init__(self, text: memoryview, size: int) -> None: ...
    def parse(
        self,
        coords: list[Column],
        sizes: Sequence[int],
        base: int,
        values: Column,
        tokens: int,
        keep_integers: bool,
    ) -> tuple[str, int, int] | None: ...
