"""pandas' sparse columns are read without being made dense."""

import numpy as np
import pytest
from support.samples import FORMATS, FURTHER_FORMATS

import sptensor as st

pd = pytest.importorskip("pandas")
SparseArray = pd.arrays.SparseArray

COLUMN = np.array([0, 2.5, 0, 0.5, np.nan])
TABLES = {
    "dummies": pd.get_dummies(pd.Series(list("abcab")), sparse=True),
    "array": SparseArray(COLUMN, fill_value=0),
    "series": pd.Series(SparseArray(COLUMN, fill_value=0, kind="block")),
    "NaN fill": pd.Series(SparseArray(COLUMN)),
    "stored zero": pd.Series(SparseArray([1, 0, 3], fill_value=0) // 2),
    "mixed": pd.DataFrame(
        {"a": SparseArray([0, 1, 0, 0, 7]), "b": COLUMN, "c": SparseArray(COLUMN, fill_value=2.5)}
    ),
    "NaN entry": pd.DataFrame({k: SparseArray(np.roll(COLUMN, k), fill_value=0) for k in (0, 1)}),
    "no rows": pd.DataFrame({"a": SparseArray(np.zeros(0), fill_value=0)}),
}


@pytest.mark.filterwarnings("ignore:Concatenating sparse arrays")
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("dtype", [None, "f4", bool])
def test_the_entries_are_those_of_the_dense_table(name, dtype):
    result = st.coo_array(TABLES[name], dtype=dtype)
    expected = st.coo_array(np.asarray(TABLES[name]), dtype=dtype)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_equal((result.data, result.coords), (expected.data, expected.coords))


@pytest.mark.parametrize("format", FORMATS + FURTHER_FORMATS)
def test_columns_are_not_made_dense(format, monkeypatch):
    monkeypatch.setattr(SparseArray, "__array__", None)
    table = TABLES["dummies"]
    expected = np.eye(3, dtype=bool)[[0, 1, 2, 0, 1]]
    np.testing.assert_array_equal(getattr(st, f"{format}_array")(table).toarray(), expected)
    np.testing.assert_array_equal(st.asarray(table, format=format).toarray(), expected)
    np.testing.assert_array_equal(st.vstack([table], format=format).toarray(), expected)
    a = st.asarray(np.ones((5, 3), bool), format=format)
    a[:] = table
    np.testing.assert_array_equal(a.toarray(), expected)


@pytest.mark.parametrize("format", FORMATS + FURTHER_FORMATS)
@pytest.mark.parametrize("name", ["dummies", "NaN entry"])
def test_a_frame_as_an_operand_is_not_made_dense(format, name, monkeypatch):
    table = TABLES[name]
    dense = np.asarray(table)
    a = st.asarray(np.arange(dense.size).reshape(dense.shape) % 3, format=format)
    monkeypatch.setattr(pd.DataFrame, "__array__", None)
    monkeypatch.setattr(SparseArray, "__array__", None)
    np.testing.assert_array_equal(a.T @ table, a.T @ dense, strict=True)
    np.testing.assert_array_equal(st.matmul(table, a.T), dense @ a.T, strict=True)
    for result, expected in (a * table, a * dense), (a[:1].multiply(table), a[:1] * dense):
        assert (result.format, result.dtype) == (expected.format, expected.dtype)
        np.testing.assert_array_equal(result.toarray(), expected.toarray())
