"""Plans that assemble arrays with a fixed sparsity pattern."""

import numpy as np
import pytest
from support.samples import (
    assert_holds,
    assert_same_bits,
    dense_of,
    every_dtype,
    every_format,
    random_array,
    random_values,
)

import sptensor as st


@every_format
@every_dtype
def test_assembly_matches_the_constructor(any_threads, format, dtype):
    a = random_array((8, 11), 200, dtype)
    plan = st.AssemblyPlan(a.coords, a.shape)
    for seed in (1, 2):
        a.data = random_values(200, dtype, seed)
        got = plan.assemble(a.data, format=format)
        assert_holds(got, dense_of(a))
        assert (got.format, got.has_canonical_format) == (format, True)
        assert_same_bits(got.data, a.coalesce().asformat(format).data)


@pytest.mark.parametrize(
    ("shape", "tail", "count", "format"),
    [
        ((3, 4, 5), (), 70, "coo"),
        ((6, 2), (2, 3), 30, "coo"),
        ((6,), (3,), 9, "csr"),
        ((6,), (), 9, "csr"),
        ((3, 3), (), 0, "csc"),
        ((900, 900), (), 5, "csc"),
    ],
)
def test_assembly_of_other_shapes(shape, tail, count, format):
    a = random_array(shape, count, tail=tail)
    got = st.AssemblyPlan(np.array(a.coords), a.shape).assemble(a.data, format=format)
    assert_holds(got, dense_of(a))


def test_changing_a_result_or_an_input_does_not_reach_the_plan():
    index, values = np.array([0, 1], "i4"), np.array([1.0, 2])
    assembly, scatter = st.AssemblyPlan((index, index), (2, 2)), st.ScatterPlan(index)
    index[:] = 99
    first = assembly.assemble(values)
    first[0, 0] = first[0, 1] = 7
    assert_holds(assembly.assemble(values), np.diag([1.0, 2]))
    assert st.sparse_to_dense(scatter, values).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: st.ScatterPlan([0, 3], 3), IndexError, "holds 3 at position 1, but 'size' is 3"),
        (lambda: st.ScatterPlan([-1]), IndexError, "holds -1 at position 0"),
        (lambda: st.AssemblyPlan([[0], [2]], (2, 2)), ValueError, "holds 2 at position 0"),
        (lambda: st.AssemblyPlan([], ()), ValueError, "at least one axis"),
        (lambda: st.AssemblyPlan([[0]], (2,)).assemble([1, 2]), ValueError, r"shape \(1,\)"),
        (lambda: st.AssemblyPlan([[0]], (2,)).assemble([1], format="x"), ValueError, "'format'"),
        (lambda: st.AssemblyPlan([[0]] * 3, (2,) * 3).assemble([1]), ValueError, "coo takes any"),
    ],
)
def test_bad_plans(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()
