"""Forms of arguments that SciPy or NumPy takes."""

import enum
import io
import pickle

import numpy as np
import pytest
from support.samples import assert_equals, assert_holds, dense_of, every_format, exact_array

import sptensor as st


@every_format
@pytest.mark.parametrize(
    "call",
    [
        "a * x",
        "a.multiply(x)",
        "a / x",
        "a + x",
        "a - x",
        "a > x",
        "a.maximum(x)",
        "np.multiply(a, x)",
    ],
)
@pytest.mark.parametrize("kind", ["Series", "Index", "DataFrame"])
def test_pandas_operands(format, call, kind):
    pd = pytest.importorskip("pandas")
    a = exact_array((2, 3), 4, format=format)
    x = np.arange(1.0, 7).reshape(2, 3) if kind == "DataFrame" else np.array([1.0, 2.0, 4.0])
    got, expected = (eval(call, {"np": np, "a": a, "x": y}) for y in (getattr(pd, kind)(x), x))
    assert type(got) is type(expected)
    assert_equals(got, dense_of(expected) if st.issparse(expected) else expected)


def test_a_named_method_takes_an_array_that_an_operator_would_defer_to():
    xr = pytest.importorskip("xarray")
    assert_holds(st.csr_array([[1, 2]]).multiply(xr.DataArray([3, 4])), np.array([[3, 8]]))


@pytest.mark.parametrize("text", [np.str_, lambda x: enum.Enum("Name", {"A": x}, type=str).A])
@pytest.mark.parametrize(
    "call",
    [
        "a.asformat(text('csr'))",
        "a.tocsr().asformat(text('csc'))",
        "st.asarray(a, format=text('csc'), dtype=text('bfloat16'))",
        "st.zeros((2, 2), format=text('csr'))",
        "st.eye_array(2, format=text('csc'))",
        "st.vstack([a, a], format=text('csr'))",
        "st.tril(a, format=text('csr'))",
        "st.kron(a, a, text('csc'))",
        "st.AssemblyPlan(a.coords, a.shape).assemble(a.data, format=text('csc'))",
        "st.asarray(st.scatter_reduce([0, 0], [1, 2], text('max')))",
        "st.asarray(st.scatter_reduce([0, 0], [1, 2], text('argmax')))",
        "st.einsum(text('ij->ji'), a)",
        "a.reshape(-1, order=text('F'))",
        "a.astype(text('float32'), text('unsafe'))",
    ],
)
def test_subclasses_of_str(text, call):
    names = {"st": st, "a": st.coo_array([[1.0, 0], [2, 3]])}
    got, expected = eval(call, names | {"text": text}), eval(call, names | {"text": str})
    assert (type(got), type(got.format)) == (type(expected), str)
    assert_holds(got, dense_of(expected))


@pytest.mark.parametrize("form", [np.asarray, np.float32, list])
def test_whole_floats_as_indices(form):
    rows, columns, values = np.loadtxt(io.StringIO("0 2 1.5\n1 0 2.5")).T
    expected = np.array([[0, 0, 1.5], [2.5, 0, 0]])
    assert_holds(st.coo_array((values, (form(rows), form(columns)))), expected)
    assert_holds(st.csc_array((values, np.array([rows, columns]))), expected)
    assert_holds(st.csr_array((values, form(columns), form([0.0, 1.0, 2.0]))), expected)
    assert_holds(st.sparse_tensor([form(rows), form(columns)], values), expected)


def test_large_integers_beside_whole_floats_stay_exact():
    a = st.coo_array(([1, 2], ([2**60 + 1, 3.0],)))
    assert a.col.tolist() == [2**60 + 1, 3]


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (0.5, TypeError),
        (np.nan, TypeError),
        (np.inf, TypeError),
        (-1.0, ValueError),
        (1e30, ValueError),
    ],
)
def test_floats_that_are_no_index(index, error):
    with pytest.raises(error, match=r"argument #1 'coords' .* at position 1"):
        st.coo_array(([1, 2], (np.array([0, index]),)), (3,))


@pytest.mark.parametrize(
    "call", ["a[x]", "st.sparse_to_dense(x, x)", "st.ScatterPlan(x)", "setattr(a, 'col', x)"]
)
def test_only_constructors_take_floats(call):
    with pytest.raises((TypeError, IndexError), match="integer"):
        eval(call, {"st": st, "a": st.coo_array([1, 2]), "x": np.array([0.0, 1.0])})


@pytest.mark.parametrize(
    "call",
    [
        "a.transpose(2, 0, 1)",
        "a.transpose(np.int8(-1), 1, 0)",
        "a[0, 0].transpose(0)",
        "np.var(a, correction=1)",
        "np.std(a, axis=(0, 1), correction=2)",
        "np.var(a, (0, 1), None, None, 1, True)",
        "np.sum(a, 0, None, None, True)",
        "np.max(a, 0, None, True)",
        "np.mean(a=a, axis=1, where=True)",
        "np.take(a, [1, 0], axis=1, mode='raise')",
        "np.take(a, [1, 0], axis=1, out=np.empty((2, 2, 4)))",
        "np.concatenate([a, a], out=None, casting='same_kind')",
        "np.stack([a, a], out=np.empty((2, 2, 3, 4)))",
        "np.dot(a, np.ones(4), out=np.empty((2, 3)))",
        "np.zeros_like(a, device=None)",
    ],
)
def test_numpys_forms_of_arguments(call):
    a = exact_array((2, 3, 4), 15)
    got = eval(call, {"np": np, "a": a})
    np.testing.assert_allclose(
        dense_of(got) if st.issparse(got) else got,
        eval(call, {"np": np, "a": dense_of(a)}),
        strict=True,
    )


def test_ddof_and_correction_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        np.var(st.eye_array(2), ddof=1, correction=1)


@pytest.mark.parametrize("axes", [None, (1, 0)])
def test_transpose_takes_copy_by_position(axes):
    a = st.eye_array(2)
    assert not np.shares_memory(a.transpose(axes, True).data, a.data)
    assert np.shares_memory(a.transpose(axes, False).data, a.data)


@every_format
def test_an_assembly_plan_broadcasts_its_coordinates(format):
    t, values = np.array([[0, 1, 2], [2, 1, 3]]), np.arange(18.0).reshape(2, 3, 3)
    rows, columns = t[:, :, None], t[:, None, :]
    expected = np.zeros((4, 4))
    np.add.at(expected, (rows, columns), values)
    plan = st.AssemblyPlan((rows, columns), (4, 4))
    for each in plan, pickle.loads(pickle.dumps(plan)):
        assert_holds(each.assemble(values, format=format), expected)
        assert_holds(each.assemble(values.ravel(), format=format), expected)
    with pytest.raises(ValueError, match=r"shape \(2, 3, 3\), but got \(3, 3, 2\)"):
        plan.assemble(values.T)


def test_an_assembly_plan_broadcasts_beside_a_tail():
    plan = st.AssemblyPlan(([[0], [1]], 2), (2, 3, 2))
    assert plan.assemble(np.ones((2, 1, 2)), format="coo").toarray()[:, 2].all()
    with pytest.raises(ValueError, match=r"shapes \(2,\) and \(3,\), which do not broadcast"):
        st.AssemblyPlan(([0, 1], [0, 1, 2]), (3, 3))


@every_format
def test_nonzero_gives_int64(format):
    a = st.coo_array(([1], ([90_000], [5]))).asformat(format)
    for rows, columns in a.nonzero(), np.nonzero(a), np.where(a), st.find(a)[:2]:
        assert (rows * 100_000 + columns).tolist() == [9_000_000_005]
        assert (rows.dtype, columns.dtype) == (np.int64, np.int64)


@pytest.mark.parametrize(("casting", "expected"), [("safe", False), ("same_kind", True)])
def test_can_cast_heeds_its_rule(casting, expected):
    assert np.can_cast(st.eye_array(2), "f4", casting=casting) == expected
