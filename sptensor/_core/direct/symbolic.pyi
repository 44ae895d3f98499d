from typing import Any

from numpy.typing import NDArray

class EliminationTree:
    entries: int
    operations: float
    def __init__(
        self, indices: NDArray[Any], indptr: NDArray[Any], order: NDArray[Any]
    ) -> None: ...

class Analysis:
    order: NDArray[Any]
    entries: int
    operations: float
    def __init__(self, tree: EliminationTree) -> None: ...
