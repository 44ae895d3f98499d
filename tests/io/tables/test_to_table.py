"""`to_table`'s columns. The sweep takes every dtype and format there and back."""

import re

import numpy as np
import pytest

import sptensor as st

pa = pytest.importorskip("pyarrow")


def test_entries_are_merged_and_sorted():
    a = st.coo_array(([1, 0, 2], ([1, 0, 1], [0, 2, 0])))
    assert st.to_table(a).equals(pa.table({"row": [0, 1], "col": [2, 0], "value": [0, 3]}))
    assert a.nnz == 3


def test_it_is_the_inverse():
    days = np.array([3, 1], "M8[D]")
    table = pa.table({"u": ["a", "é"], "d": days, "i": np.int8([4, 2]), "x": np.float32([1, 2])})
    a, labels = st.from_table(table, ["u", "d", "i"], "x")
    assert st.to_table(a, labels, names=table.column_names).equals(table)
    assert st.to_table(a, labels, names=[*"udi"]).column_names == [*"udi", "value"]
    assert st.to_table(a).column_names == ["axis_0", "axis_1", "axis_2", "value"]


@pytest.mark.parametrize(
    "labels",
    [["g", "h", "g"], np.array([*"ghg"], "T"), pa.array([*"ghg"]).dictionary_encode()],
    ids=type,
)
def test_labels_may_repeat(labels):
    table = st.to_table(st.csc_array([[1, 0, 2]]), (None, labels))
    assert table.equals(pa.table({"row": [0, 0], "col": ["g", "g"], "value": [1, 2]}))


@pytest.mark.parametrize(
    ("dtype", "type"),
    [
        ("f2", "halffloat"),
        ("bfloat16", "float"),
        ("c8", "struct<real: float, imag: float>"),
        ("?", "bool"),
    ],
)
def test_value_types(dtype, type):
    assert str(st.to_table(st.coo_array([1, 0], dtype=dtype))["value"].type) == type


def test_no_axes_and_no_entries():
    assert st.to_table(st.coo_array(np.array(5))).to_pydict() == {"value": [5]}
    assert st.to_table(st.coo_array((0, 1)), ([], ["a"])).shape == (0, 3)


def test_the_table_keeps_its_values():
    a, labels = st.coo_array([1.0, 2.0]), np.array([5, 6])
    table = st.to_table(a, [labels])
    a.data[:], labels[:] = 0, 0
    assert table.to_pydict() == {"axis_0": [5, 6], "value": [1, 2]}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels": (None, [1])}, ValueError, "labels[1] has 1 labels, but that axis has length 2"),
        ({"labels": [[1, 2]]}, ValueError, "'labels' has 1 items, but needs 2"),
        ({"names": "ab"}, TypeError, "'names' must be a list of str"),
        ({"names": ["a", 1]}, TypeError, "'names' must be a list of str"),
        ({"names": ["a"]}, ValueError, "need 3 distinct names"),
        ({"names": ["a", "value"]}, ValueError, "need 3 distinct names"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=f"^to_table: .*{re.escape(message)}"):
        st.to_table(st.eye_array(2), **options)
