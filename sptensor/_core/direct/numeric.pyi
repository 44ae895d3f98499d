from typing import Any, Literal

from numpy.typing import NDArray

from sptensor._core.direct.symbolic import Analysis

_Compressed = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]

class Factors:
    analysis: Analysis
    kind: Literal["general", "symmetric", "hermitian", "definite"]
    pivots: NDArray[Any]
    failure: int | None
    nbytes: int
    def __init__(
        self, analysis: Analysis, kind: str, columns: _Compressed, rows: _Compressed
    ) -> None: ...
    def solve(self, out: NDArray[Any], b: NDArray[Any], is_transposed: bool) -> None: ...
    def final_places(self) -> NDArray[Any]: ...
    def triangle(self, is_upper: bool) -> _Compressed: ...
