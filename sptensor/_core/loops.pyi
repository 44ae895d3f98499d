from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Loop:
    dtypes: tuple[np.dtype[Any], ...]

def loop_for(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> Loop | None: ...
def apply(
    loop: Loop,
    out: NDArray[Any],
    inputs: Sequence[NDArray[Any]],
    picks: NDArray[Any] | None = None,
    runs: NDArray[Any] | None = None,
) -> None: ...
def fold_pieces(loop: Loop, values: NDArray[Any]) -> NDArray[Any]: ...
