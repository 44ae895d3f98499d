"""A Python number is stored only if the dtype can hold it."""

from decimal import Decimal

import numpy as np
import pytest
from support.samples import BFLOAT16, COMPLEX32, FORMATS, FURTHER_FORMATS

import sptensor as st

TOO_LARGE = [
    ("u1", 300),
    ("u1", -1),
    ("i1", 128.0),
    ("i8", 2**63),
    ("u8", np.inf),
    ("f2", 70000),
    ("f2", -65520.0),
    (BFLOAT16, 3.4e38),
    ("f4", 1e39),
    ("f4", 10**39),
    ("f8", 10**400),
    ("f8", Decimal("1e400")),
    ("c8", 1e39),
    ("c8", complex(np.inf, -1e39)),
    *[(dtype, 70000j) for dtype in COMPLEX32],
]


def edit_lists(a, x):
    a = a.tolil(copy=True)
    a.data[0][0] = x
    return a.tocsr()


def update(a, x):
    (a := a.todok()).update({(0, 0): x})
    return a


# Each stores `x` at (0, 0) of an array like `a`, and returns that unless it is `a`.
WAYS = {
    "element": lambda a, x: a.__setitem__((0, 0), x),
    "slice": lambda a, x: a.__setitem__(slice(None), x),
    "list": lambda a, x: a.__setitem__(0, [x, np.inf if a.dtype.kind in "fc" else 0]),
    "points": lambda a, x: a.__setitem__(([0], [0]), [x]),
    "setdiag": lambda a, x: a.setdiag(x),
    "setdiag list": lambda a, x: a.setdiag([x]),
    "constructor": lambda a, x: type(a)([[x]], dtype=a.dtype),
    "triplets": lambda a, x: st.csr_array(([x], ([0], [0])), dtype=a.dtype),
    "blocks": lambda a, x: st.bsr_array(([[[x]]], [0], [0, 1]), dtype=a.dtype),
    "diagonals": lambda a, x: st.dia_array(([[x]], [0]), (1, 1), dtype=a.dtype),
    "asarray": lambda a, x: st.asarray(((x,),), format=a.format, dtype=a.dtype),
    "sparse_tensor": lambda a, x: st.sparse_tensor([[0], [0]], [x], dtype=a.dtype),
    "diags_array": lambda a, x: st.diags_array([x], dtype=a.dtype, format=a.format),
    "hstack": lambda a, x: st.hstack([[[x], [0]], a], dtype=a.dtype),
    "block_array": lambda a, x: st.block_array([[[[x, 0]]], [a]], dtype=a.dtype),
    "lists": edit_lists,
    "update": update,
}

pytestmark = pytest.mark.parametrize("format", FORMATS + FURTHER_FORMATS)


@pytest.mark.parametrize("way", WAYS)
def test_too_large_is_refused(format, way):
    for dtype, number in TOO_LARGE:
        a = st.asarray(np.ones((2, 2), dtype), format=format)
        with pytest.raises(OverflowError, match=f"which {np.dtype(dtype)} cannot hold"):
            WAYS[way](a, number)
        assert a.sum() == 4


@pytest.mark.parametrize("way", WAYS)
def test_what_rounds_into_range_is_stored(format, way):
    for number, expected in (65519, 65504), (-np.inf, -np.inf), (np.nan, np.nan), (1e-9, 0):
        a = st.asarray(np.ones((2, 2), "f2"), format=format)
        result = WAYS[way](a, number)
        np.testing.assert_equal((a if result is None else result).item(0, 0), float(expected))


@pytest.mark.parametrize(("dtype", "number"), [("u1", 300), ("u1", -1), ("f2", 70000)])
def test_where_does_not_wrap_a_number(format, dtype, number):
    a = st.asarray(np.eye(2, dtype=dtype), format=format)
    for choices in (number, a), (a.toarray(), number):
        with pytest.raises(OverflowError, match=f"which {np.dtype(dtype)} cannot hold"):
            np.where(a != 0, *choices)


def test_nan_is_not_replaced_by_too_large_a_number(format):
    a = st.asarray([[np.nan, 0]], dtype="f2", format=format)
    with pytest.raises(OverflowError, match="which float16 cannot hold"):
        np.nan_to_num(a, nan=70000)
    assert np.nan_to_num(a, nan=7, posinf=None).item(0, 0) == 7
