from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class Malformed(ValueError): ...

def shortest_paths(
    distances: NDArray[Any],
    predecessors: NDArray[Any] | None,
    origins: NDArray[Any] | None,
    sides: Sequence[tuple[NDArray[Any] | None, NDArray[Any], NDArray[Any]]],
    sources: NDArray[Any],
    limit: float,
) -> None: ...
def label_components(labels: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any]) -> int: ...
def mark_spanning_forest(
    is_in_forest: NDArray[Any], weights: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any]
) -> None: ...
