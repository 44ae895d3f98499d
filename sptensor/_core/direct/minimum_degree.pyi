from typing import Any

from numpy.typing import NDArray

class CompressedGraph:
    rows: int
    nodes: int
    edges: int
    def __init__(
        self, indices: NDArray[Any], indptr: NDArray[Any], widths: NDArray[Any] | None = None
    ) -> None: ...
    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
    def minimum_degree(
        self, parts: int = 1, share: float = 0, margin: float = 1
    ) -> NDArray[Any]: ...
    def expand(self, order: NDArray[Any]) -> NDArray[Any]: ...
