"""xarray around our arrays, alone and in Dask chunks, against the same calls on dense ones."""

import numpy as np
import pytest
from support.samples import assert_close, dense_of, exact_array

import sptensor as st

xr = pytest.importorskip("xarray")

SPARSE = """
a.isel(i=1); a.isel(i=[3, 1]); a.isel(i=[3, 1], j=[0, 2]); a.isel(i=slice(1, 4), j=[0, 2])
t.isel(h=0, j=[1, 2]); t.isel(h=p, j=p); a.sel(i=[10, 30]); a + b; a * b.T; 2 * a; -a; a > 0
a * d; d * a; t * a; t + a; a[0] * b[:, 0]; a[1:] - b[:4]; abs(a) ** 2; a.where(a > 0, 0); a.T
t.transpose("j", "h", "i"); xr.concat([a, b], "i"); xr.concat([a, b], "k"); xr.concat([a, d], "j")
xr.dot(a, b.rename(i="k"), dim="j"); xr.dot(t, a, dim="j"); xr.dot(t, d.rename(i="k"), dim="j")
t.sum("h"); t.sum("h", skipna=False); t.mean("j"); t.mean("h", skipna=False); a.max("i")
a.astype("c8"); a.stack(z=["i", "j"]); a.reindex(i=[0, 5], fill_value=0)
"""
DENSE = """
a[1, 2]; a + d; a @ d[0]; t.sum(); t.sum(["h", "i"]); a.sum("i", min_count=1); a.mean("i"); t.mean()
a.var("i", skipna=False); a.to_dataset(name="v").mean("j").v
"""
CASES = [
    (code, text is SPARSE)
    for text in (SPARSE, DENSE)
    for line in text.strip().splitlines()
    for code in line.split("; ")
]


def labelled(array, chunked=False):
    dims = ["h", "i", "j"][-array.ndim :]
    result = xr.DataArray(array, dims=dims, coords={"i": 10 * np.arange(array.shape[-2])})
    if chunked:
        pytest.importorskip("dask.array")
    return result.chunk(4) if chunked else result


@pytest.mark.parametrize(
    ("format", "dtype", "chunked"),
    [("coo", "f8", False), ("csr", "f4", False), ("csc", "i4", False), ("csr", "f8", True)],
)
@pytest.mark.parametrize(("code", "sparse"), CASES)
def test_call(code, sparse, format, dtype, chunked):
    arrays = {
        "a": exact_array((6, 7), 20, dtype, format, seed=1),
        "b": exact_array((6, 7), 20, dtype, format, seed=2),
        "t": exact_array((3, 6, 7), 40, dtype),
    }
    d = labelled((np.arange(42).reshape(6, 7) % 3).astype(dtype))
    others = {"xr": xr, "d": d, "p": xr.DataArray([2, 0], dims="p")}
    expected = eval(code, others | {k: labelled(dense_of(x)) for k, x in arrays.items()})
    got = eval(code, others | {k: labelled(x, chunked) for k, x in arrays.items()}).compute()
    assert (got.dims, st.issparse(got.data)) == (expected.dims, sparse)
    assert got.coords.equals(expected.coords)
    assert_close(got.data, expected.data)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("dims", ["h", ["h", "j"], ...])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_nan_is_skipped(name, dims, chunked):
    t = exact_array((5, 6, 7), 60)
    t.data[:3] = np.nan
    got = getattr(labelled(t, chunked), name)(dims).compute()
    assert_close(got.data, getattr(labelled(dense_of(t)), name)(dims).data)


@pytest.mark.parametrize("dims", ["h", ["h", "j"], ...])
@pytest.mark.parametrize("name", ["var", "std"])
def test_spread_of_chunks(name, dims):
    t = exact_array((5, 6, 7), 60)
    t.data[:3] = np.nan
    got = getattr(labelled(t, chunked=True), name)(dims, ddof=1).compute()
    assert_close(got.data, getattr(labelled(dense_of(t)), name)(dims, ddof=1).data)


def test_nothing_is_made_dense_on_the_way():
    n = 10**6
    t = xr.DataArray(st.coo_array(([2.0, 6.0], ([0, n - 1], [5, 5], [7, 7])), (n, n, n)))
    t = t.rename(dim_0="h", dim_1="i", dim_2="j")
    both = xr.concat([t + t, t * t], "h").transpose("j", "i", "h").isel(j=slice(7, None))
    assert both.sum("h")[0, 5].item() == 56
    assert both.mean("h")[0, 5].item() == 56 / (2 * n)
    assert xr.dot(t, t, dim="h")[5, 7].item() == 40
    assert "coo_array" in repr(t)
    with pytest.raises(TypeError, match=r"toarray\(\)"):
        t.to_numpy()
