"""Each array goes to a table and back."""

import numpy as np
import pytest
from sweep.inputs import ANY_RANK, MATRICES
from sweep.references import kind, refuse, widened
from sweep.table import Table

import sptensor as st

row = Table(slow=True, raises=ValueError)


def through_table(a, **options):
    pytest.importorskip("pyarrow")
    labels = [[f"id {k}" for k in range(size)] for size in a.shape]
    table = st.to_table(a, labels)
    return st.from_table(table, table.column_names[:-1], "value", labels=labels, **options)[0]


def as_merged(a, duplicates):
    refuse(ValueError, np.isnan(a).any())
    held = a if a.dtype == np.float16 else widened(a)
    is_widened = duplicates in ("sum", "mean") and kind(a.dtype) not in "fc"
    return held.astype(getattr(np.ones(1, a.dtype), duplicates)().dtype) if is_widened else held


row(
    "to_table from_table",
    through_table,
    as_merged,
    duplicates=["sum", "mean", "min", "max", "first", "last", "error"],
    formats=ANY_RANK,
    gives="coo",
)
row(
    "from_table",
    through_table,
    lambda a: as_merged(a, "sum"),
    format=MATRICES,
    gives=lambda format: format,
)

test_row = row.test()
