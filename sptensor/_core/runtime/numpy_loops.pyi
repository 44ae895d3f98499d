from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Loop:
    dtypes: tuple[np.dtype[Any], ...]

def find_loop(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> Loop | None: ...
def apply(
    loop: Loop,
    out: NDArray[Any],
    inputs: Sequence[NDArray[Any]],
    indices: NDArray[Any] | None = None,
    runs: NDArray[Any] | None = None,
) -> None: ...
def reduce_blocks(loop: Loop, values: NDArray[Any]) -> NDArray[Any]: ...
