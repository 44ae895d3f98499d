"""Functions that work along an axis."""

import numpy as np
from sweep.inputs import ANY_RANK
from sweep.references import floating, precise, rounded
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK)


def normalized(a, a_stored, norm, axis):
    sizes = abs(precise(a))
    if norm == "max":
        norms = sizes.max(axis, keepdims=True, initial=0)
    else:
        norms = np.linalg.norm(sizes, int(norm[1]), axis, keepdims=True)
    return rounded(np.where(a_stored & (norms != 0), precise(a) / norms, 0), floating(a.dtype))


row(
    "normalize",
    lambda a, **options: st.normalize(a, **options),
    normalized,
    norm=["l1", "l2", "max"],
    axis=[0, -1],
    ulps=4,
)

test_row = row.test()
