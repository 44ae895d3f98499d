from typing import Any

from numpy.typing import NDArray

NAMES: tuple[str, ...]

class Work:
    def __init__(
        self,
        semiring: str,
        identity: NDArray[Any],
        left: tuple[NDArray[Any], ...] | NDArray[Any],
        right: tuple[NDArray[Any], ...] | NDArray[Any],
        shape: tuple[int, int, int],
        cuts: NDArray[Any],
        threads: int,
        spare_bits: int = 0,
    ) -> None: ...
    def restrict(
        self,
        mask: tuple[NDArray[Any], ...] | None,
        complements: bool,
        threshold: NDArray[Any] | None,
        topk: int,
        drops_zeros: bool,
    ) -> None: ...
    def fill_dense(self, out: NDArray[Any], is_upper: bool = False) -> None: ...
    def count(self, lengths: NDArray[Any], computes: bool) -> None: ...
    def fill(self, data: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any]) -> None: ...
    def overflows(self) -> bool: ...
