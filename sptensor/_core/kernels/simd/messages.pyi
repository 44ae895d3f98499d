from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def reduce_messages(
    op: str,
    out: _Array,
    weights: _Array,
    order: _Array | None,
    indices: _Array,
    indptr: _Array,
    dense: _Array,
) -> None: ...
def sample_heads(
    out: _Array, left: _Array, rows: _Array, right: _Array, columns: _Array
) -> None: ...
def select_messages(
    wanted: int, weights: _Array, dense: _Array, out: _Array, positions: _Array, columns: _Array
) -> None: ...
