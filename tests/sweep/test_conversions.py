"""Making arrays, converting them and tidying them."""

import numpy as np
from sweep.inputs import ANY_RANK
from sweep.references import refuse
from sweep.table import Table

import sptensor as st

row = Table(formats=ANY_RANK)

row(".copy", lambda a: a.copy(), lambda a: a, gives=lambda s: s.format)
row(".sum_duplicates", lambda a: a.sum_duplicates(), lambda a: a, writes="a")
row(
    "asarray",
    lambda d, **options: st.asarray(d, **options),
    lambda d, dtype, format: refuse(ValueError, format == "csr" and d.ndim > 2) or d.astype(dtype),
    dtype=[np.dtype("f8")],
    format=["coo", "csr"],
    dtypes=["i1", "f4", "f8"],
    raises=ValueError,
    gives=lambda format: format,
)

test_row = row.test()
