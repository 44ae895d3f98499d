"""Matrices with little fill are left to SciPy until they come again, at the default thresholds."""

import numpy as np
import pytest

import sptensor as st
from sptensor._core.direct.glance import Glance, checksum

sp = pytest.importorskip("scipy.sparse")
la = pytest.importorskip("scipy.sparse.linalg")

SIZE = 2000


def band(*diagonals, size=SIZE):
    offsets = np.arange(len(diagonals)) - len(diagonals) // 2
    return sp.diags_array(diagonals, offsets=offsets, shape=(size, size), dtype=float)


def tree():
    rows = np.arange(1, SIZE)
    links = sp.csr_array((np.ones(SIZE - 1), (rows, rows // 2)), shape=(SIZE, SIZE))
    return links + links.T / 2 + band(9)


EASY = {
    "chain": lambda: band(-1, 3, -1.5),
    "weak band": lambda: band(1, -4, 7, -4, 2),
    "tree": tree,
    "arrow": lambda: sp.block_array(
        [[band(1, 4, 2), np.ones((SIZE, 1))], [np.ones((1, SIZE)), None]]
    ),
    "circuit": lambda: (tree() + band(1, 0, 2)).tocsr()[np.roll(np.arange(SIZE), 99)],
}


def answered(acceleration):
    rows = map(str.split, acceleration.report().splitlines())
    calls = (row for row in rows if row[:1] in (["spsolve"], ["splu"]) and row[-1] == "sptensor")
    return sum(int(row[1]) for row in calls)


@pytest.mark.parametrize("kind", EASY)
@pytest.mark.parametrize(("format", "dtype"), [("csc", "d"), ("csr", "D"), ("csc", "f")])
def test_an_easy_matrix_is_taken_only_when_it_comes_again(kind, format, dtype):
    a = EASY[kind]().asformat(format).astype(dtype)
    b = np.arange(a.shape[0], dtype=dtype)
    expected, counts = la.spsolve(a, b), []
    with st.accelerate() as acceleration:
        for scale in 1, 2, 2, 2, 1, 1:
            np.testing.assert_array_equal(scale * la.spsolve(scale * a, b), expected)
            counts.append(answered(acceleration))
    assert counts == [0, 0, 1, 2, 2, 3]


def test_kept_factors_of_an_easy_matrix_are_superlus_with_its_default_options():
    a, b = tree().tocsc(), np.arange(float(SIZE))
    expected = la.splu(a)
    with st.accelerate() as acceleration:
        *_, kept = (la.splu(a) for _ in range(3))
        la.splu(a, diag_pivot_thresh=0)
    assert answered(acceleration) == 2
    np.testing.assert_array_equal(kept.solve(b, "T"), expected.solve(b, "T"))
    np.testing.assert_array_equal(kept.perm_c, expected.perm_c)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("solve", [la.spsolve, lambda a, b: la.splu(a.astype("d")).solve(b)])
def test_an_easy_matrix_that_is_converted_is_recognised_too(solve):
    a, b = tree().tocsr().astype("f"), np.ones(SIZE)
    with st.accelerate() as acceleration:
        solutions = [solve(a, b) for _ in range(3)]
    assert answered(acceleration) == 2
    np.testing.assert_allclose(a @ solutions[-1], b)


def test_an_easy_matrix_that_is_singular_warns_each_time():
    a = sp.block_diag([band(1, 4, 2), np.ones((2, 2))], "csc")
    with st.accelerate():
        for _ in range(3):
            with pytest.warns(la.MatrixRankWarning):
                assert np.isnan(la.spsolve(a, np.ones(SIZE + 2))).all()


@pytest.mark.parametrize(
    "a", [band(-1, 3, -1, size=9000), sp.kronsum(*[band(-1, 2, -1, size=40)] * 2)]
)
def test_a_long_chain_or_a_grid_is_taken_at_once(a):
    with st.accelerate() as acceleration:
        la.spsolve(a.tocsr(), np.ones(a.shape[0]))
    assert answered(acceleration) == 1


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_a_glance_stays_within_malformed_arrays(dtype):
    wild = np.random.default_rng(0).choice([np.iinfo(dtype).min, -1, 3, 99, 2**31 - 1], (2, 50))
    glance = Glance(np.ones(50), *wild.astype(dtype))
    assert glance.reach < 49
    assert not glance.sums_to_zero()


def test_the_checksum_sees_every_value_and_its_place():
    values = np.arange(1, 12, dtype="f")
    others = [values, -values, 2 * values, np.roll(values, 2), *(values + np.eye(11, dtype="f"))]
    assert len({checksum(x) for x in others}) == len(others)
    assert checksum(values.copy()) == checksum(values)
