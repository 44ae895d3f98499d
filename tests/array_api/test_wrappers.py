"""An Array inside xarray and Dask, compared with the same calls on dense arrays."""

import subprocess
import sys

import numpy as np
import pytest

import sptensor as st
import sptensor.array_api as xp

xr = pytest.importorskip("xarray")
da = pytest.importorskip("dask.array")

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def dense_with(fill):
    rng = np.random.default_rng(0)
    return np.where(rng.random((4, 5, 6)) < 0.4, rng.integers(1, 9, (4, 5, 6)), fill)


def labelled(data):
    coords = {dim: np.arange(size) * 10 for dim, size in zip("tuv", data.shape, strict=True)}
    kinds = np.arange(data.shape[0]) % 2
    return xr.DataArray(data, coords, tuple("tuv"), "sales").assign_coords(kind=("t", kinds))


def weights(a):
    return xr.DataArray(np.arange(1.0, a.sizes["t"] + 1), dims="t")


def moved(a):
    return a.assign_coords(u=a.u + 10)


SPARSE = {
    "where": lambda a: a.where(a > 2),
    "where-label": lambda a: a.where(a.u > 10),
    "fillna": lambda a: a.fillna(0),
    "count": lambda a: a.count("t"),
    "notnull": lambda a: a.notnull(),
    "shift": lambda a: a.shift(u=1),
    "roll": lambda a: a.roll(u=1),
    "weighted-mean": lambda a: a.weighted(weights(a)).mean("t"),
    "weighted-sum": lambda a: a.weighted(weights(a)).sum("t"),
    "reindex": lambda a: a.reindex(u=[10, 15, 0], t=[0, 5]),
    "reindex-wider": lambda a: a.reindex(u=np.arange(0, 50, 5)),
    "align": lambda a: xr.align(a, moved(a), join="outer")[1],
    "combine_first": lambda a: a.combine_first(moved(a)),
    "concat": lambda a: xr.concat([a, moved(a)], "t", join="outer"),
    "groupby-mean": lambda a: a.groupby("kind").mean(),
    "groupby-sum": lambda a: a.groupby("kind").sum(),
    "groupby-anomaly": lambda a: a.groupby("kind") - a.groupby("kind").mean(),
    "std": lambda a: a.std("u", ddof=1),
    "var": lambda a: a.var("u", skipna=False),
    "median": lambda a: a.median("t"),
    "max": lambda a: a.max(["t", "u"]),
    "sum": lambda a: a.sum("t", min_count=1),
    "mean": lambda a: a.mean(),
    "sel": lambda a: a.sel(u=[30, 0], v=20),
    "transpose": lambda a: np.exp(a.T) + 1,
    "diff": lambda a: a.diff("v"),
    "clip": lambda a: a.clip(2, 5).round().astype(np.float32),
    "isin": lambda a: a.isin([1, 2]),
    "rolling": lambda a: a.rolling(t=2, min_periods=1).mean(),
    "coarsen": lambda a: a.coarsen(t=2).sum(),
    "full_like": lambda a: xr.full_like(a, 2),
}
OTHERS = {
    "cumsum": lambda a: a.cumsum("t"),
    "argmax": lambda a: a.fillna(0).argmax("v"),
    "quantile": lambda a: a.quantile([0.25, 0.5], "t"),
    "dot": lambda a: xr.dot(a.fillna(1), a.fillna(0), dim="v"),
    "stack": lambda a: a.stack(w=("u", "v")).unstack("w"),
    "dropna": lambda a: a.dropna("u", how="all"),
    "sortby": lambda a: a.sortby("u", ascending=False),
    "weighted-std": lambda a: a.weighted(weights(a)).std("t"),
    "pad": lambda a: a.pad(t=1, mode="edge"),
}


@pytest.mark.parametrize("fill", [np.nan, 0.0])
@pytest.mark.parametrize("name", SPARSE | OTHERS)
def test_xarray(name, fill):
    operation, dense = (SPARSE | OTHERS)[name], dense_with(fill)
    result = operation(labelled(xp.asarray(dense, fill_value=fill)))
    assert isinstance(result.data, xp.Array)
    xr.testing.assert_allclose(result.as_numpy(), operation(labelled(dense)))


@pytest.mark.parametrize("name", SPARSE)
def test_xarray_stays_sparse(name):
    entries = st.coo_array(([3.0, 5], ([0, 1], [3, 3], [2, 9])), shape=(4, 200_000, 200_000))
    assert SPARSE[name](labelled(xp.asarray(entries, fill_value=np.nan))).data.nnz <= 4


def test_series():
    pytest.importorskip("sparse")
    series = labelled(dense_with(np.nan)).to_series().dropna()
    theirs = xr.DataArray.from_series(series, sparse=True)
    ours = theirs.copy(data=xp.asarray(theirs.data))
    assert ours.to_series().equals(series)
    assert ours.to_series().index.names == series.index.names
    assert ours[0, 0].to_series().equals(series[0][0])
    assert "<Array: shape=" in repr(ours)
    assert ours.identical(ours.copy())


@pytest.mark.parametrize("chunked", [False, True])
def test_a_series_omits_only_nan_or_zero(chunked):
    dense = dense_with(np.nan)
    dense[0] = np.nan
    a = labelled(xp.asarray(dense, fill_value=np.nan))
    a, expected = a.chunk(t=2) if chunked else a, labelled(dense)
    assert a.isnull().sum("v").to_series().equals(expected.isnull().sum("v").to_series())
    assert a.to_series().equals(expected.to_series().dropna())
    assert a.fillna(0).to_series().equals(expected.to_series().dropna())


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("dims", [["u", "v"], ["t"], ...])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_positions_along_several_dimensions(fill, name, dims, chunked):
    dense = dense_with(fill)
    dense[0] = 1
    dense[:, 0, 0] = 2
    a = labelled(xp.asarray(dense, fill_value=fill))
    found, expected = (
        getattr(x.chunk(t=2) if chunked else x, name)(dims) for x in (a, labelled(dense))
    )
    assert found.keys() == expected.keys()
    for dim, positions in found.items():
        xr.testing.assert_identical(positions.as_numpy(), expected[dim])


def test_the_position_of_the_greatest_element_selects_it():
    a = labelled(xp.asarray(dense_with(0)))
    assert a.isel(a.argmax(...)).item() == dense_with(0).max()


def test_dask_does_not_wrap_a_count():
    with pytest.raises(OverflowError, match="int64"):
        da.from_array(xp.ones((2**40, 2**40)), -1).var().compute(scheduler="sync")


def test_chunks_become_numpy_on_request():
    dense = dense_with(np.nan)
    a = labelled(xp.asarray(dense, fill_value=np.nan)).chunk(t=2)
    xr.testing.assert_identical(a.as_numpy(), labelled(dense))
    xr.testing.assert_identical(a.to_dataset().as_numpy(), labelled(dense).to_dataset())
    np.testing.assert_array_equal(a.to_numpy(), dense)


def test_importing_leaves_xarray_alone():
    program = (
        "import xarray; before = xarray.DataArray.to_series; import sptensor.array_api;"
        "assert xarray.DataArray.to_series is before"
    )
    assert subprocess.run([sys.executable, "-P", "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("fill", [np.nan, 0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "operation",
    [
        lambda x: np.exp(x / 2) + 1,
        lambda x: x.rechunk(3)[1:, [4, 0]].T,
        lambda x: x.sum(axis=1),
        lambda x: x.mean(axis=(0, 2)),
        lambda x: x.std(axis=0),
        lambda x: x.max(),
        lambda x: x.argmax(axis=1),
        lambda x: x.cumsum(axis=0),
        lambda x: (x > 2).any(axis=0),
        lambda x: da.nanmean(x, axis=0),
        lambda x: da.nanvar(x, axis=1),
        lambda x: da.nanmin(x, axis=1),
        lambda x: da.where(x > 2, x, np.nan),
        lambda x: da.concatenate([x, x]).reshape(-1, 6),
        lambda x: x[0] @ x[1].T,
        lambda x: da.tensordot(x, x, ([0, 1], [0, 1])),
        lambda x: da.einsum("ijk,ijk->k", x, x),
        lambda x: labelled(x).where(labelled(x) > 2).count("t").data,
    ],
)
def test_dask(operation, dtype, fill):
    dense = dense_with(fill).astype(dtype)
    lazy = operation(da.from_array(xp.asarray(dense, fill_value=fill), (2, 3, 4)))
    result = lazy.compute(scheduler="sync")
    assert isinstance(result, xp.Array)
    assert result.dtype == lazy.dtype
    expected = operation(da.from_array(dense, (2, 3, 4))).compute(scheduler="sync")
    np.testing.assert_allclose(result.toarray(), expected, rtol=1e-5, strict=True)
