"""Generated inputs. SPTENSOR_BENCH_SCALE multiplies their sizes."""

import os

import ml_dtypes  # noqa: F401 (it teaches NumPy the name "bfloat16")
import numpy as np

import sptensor as st

SCALE = float(os.environ.get("SPTENSOR_BENCH_SCALE", "1"))


def scaled(size):
    return max(int(size * SCALE), 2)


def values(*shape, dtype="f4"):
    return np.random.default_rng(0).random(shape, "f4").astype(dtype, copy=False)


def index(kind, count, size, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "skewed":
        return rng.permutation(size)[(rng.zipf(1.3, count) - 1) % size]
    uniform = rng.integers(0, size, count)
    return np.sort(uniform) if kind == "sorted" else uniform


def triplets(kind):
    """Return (values, coords, shape) of a random matrix, a power-law graph or a 3-D mesh."""
    if kind == "mesh":
        side = round(scaled(50**3) ** (1 / 3))
        node = np.arange((side + 1) ** 3, dtype="i4").reshape((side + 1,) * 3)
        shifted = [
            node[i : i + side, j : j + side, k : k + side] for i, j, k in np.ndindex(2, 2, 2)
        ]
        corners = np.stack(shifted, -1).reshape(-1, 8)
        coords, size = (np.repeat(corners, 8), np.tile(corners, 8).ravel()), node.size
    elif kind == "graph":
        size, rng = scaled(40_000), np.random.default_rng(0)
        ends = rng.permutation(size)[(size * rng.random((2, 10 * size)) ** 2.5).astype(int)]
        coords = tuple(ends.astype("i4"))
    else:
        size = scaled(200_000)
        coords = tuple(index("uniform", 20 * size, size, seed).astype("i4") for seed in (0, 1))
    return values(len(coords[0]), dtype="f8"), coords, (size, size)


def matrix(kind, dtype="f8"):
    data, coords, shape = triplets(kind)
    return st.csr_array((data, coords), shape, dtype)


def counts(cells=24_000, entries=9_000_000):
    """Cells by genes: long rows, and columns of very unequal use."""
    rng, cells, count = np.random.default_rng(0), scaled(cells), scaled(entries)
    rows = index("sorted", count, cells)
    columns = rng.permutation(20_000)[(20_000 * rng.random(count) ** 2).astype(int)]
    return st.csr_array((values(count), (rows, columns)), (cells, 20_000))


def tensor(count, shape):
    coords = [index("uniform", count, size, seed) for seed, size in enumerate(shape)]
    return st.coo_array((values(count, dtype="f8"), coords), shape)
