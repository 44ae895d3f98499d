from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def along_edges(
    op: str,
    out: _Array,
    targets: _Array | None,
    sources: _Array | None,
    x: _Array,
    own: _Array | None = None,
    factors: _Array | None = None,
    slope: float = 0,
) -> bool: ...
