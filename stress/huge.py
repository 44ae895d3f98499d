"""A CSR array with more than 2**31 entries and int32 `indices`. It needs about 13 GB."""

import numpy as np
from numpy.testing import assert_array_equal

import sptensor as st

ROWS, COLUMNS = 45_000, 50_000


def main():
    # Every element is 1, except that row i has -2 in column i.
    data = np.ones((ROWS, COLUMNS), "i1")
    np.fill_diagonal(data, -2)
    indices = np.tile(np.arange(COLUMNS, dtype="i4"), ROWS)
    a = st.csr_array((data.reshape(-1), indices, np.arange(ROWS + 1) * COLUMNS), copy=False)
    assert a.nnz > 2**31
    assert (a.indices.dtype, a.indptr.dtype, a.has_canonical_format) == ("i4", "i8", True)

    assert a.sum() == ROWS * (COLUMNS - 3)
    assert_array_equal(a.sum(1), COLUMNS - 3)
    assert_array_equal(a.sum(0), ROWS - 3 * (np.arange(COLUMNS) < ROWS))
    assert (a.min(), a.trace(), a[-1, ROWS - 1]) == (-2, -2 * ROWS, -2)

    x = np.random.default_rng(0).integers(-128, 128, COLUMNS, "i1")
    assert_array_equal(a @ x, (x.sum() - 3 * x[:ROWS].astype(int)).astype("i1"))

    for key in (
        np.s_[-3:],
        np.s_[[-1, 0, 44_000]],
        np.s_[42_000::500, 41_999::7],
        np.s_[:, 44_990:44_995],
    ):
        part = a[key]
        assert part.indptr.dtype == np.int32
        assert_array_equal(part.toarray(), data[key])
    print(f"{a.nnz:,} entries in {a.nbytes / 1e9:.1f} GB: sums, a product and slices are right")


if __name__ == "__main__":
    main()
