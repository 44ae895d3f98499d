"""Every operation that SciPy also has, beside SciPy's, on small and large arrays."""

import math
import os
import tempfile
import warnings

import numpy as np
import scipy.sparse

import sptensor

from . import inputs, measure

LIBRARIES = {"sptensor": sptensor, "scipy": scipy.sparse}

# `m` is the library. a and b are CSR, p and q are COO, t and u are COO with three axes, and all are
# canonical. `raw` is CSR with unsorted rows, and `loose` is unsorted COO. `fresh` copies an array.
OPERATIONS = """
a + b; a - b; a * b; a + a.T; p + q; t + u; t * u; a.maximum(b); a != b; a < b; a + same; raw + b
a * 2.5; a / 2.5; p * 2.5; a * row; a * column; p * column; a * sparse_row; a > 0.5; a.minimum(0.5)
a ** 2; a ** 1.5; -a; abs(a); a.log1p(); a.sqrt(); a.sign(); round(a); z.conj(); z.real; z.imag
narrow + dense; narrow - dense; narrow * dense; narrow > dense; narrow == 0; narrow / narrow
a.sum(); a.sum(0); a.sum(1); p.sum(0); loose.sum(1); t.sum((0, 1)); a.mean(); a.mean(0); a.mean(1)
a.max(); a.max(0); a.min(1); a.nanmax(1); p.max(1); t.max(2); a.argmax(); a.argmax(0); a.argmin(1)
a.count_nonzero(); a.count_nonzero(0); a.count_nonzero(1); a.trace(); a.diagonal(); p.diagonal(1)
a.nonzero(); p.nonzero(); m.find(a); a[5, 7]; p[5, 7]; a[5]; a[:, 7]; a[10:half]; a[::2]
a[:, 10:half]; a[:, ::3]; a[10:half, 10:half]; a[picks]; a[:, picks]; a[:, repeats]; a[flags]
a[np.ix_(picks, picks)]; a[picks, repeats]; a[mask]; p[5]; p[10:half]; p[:, ::2]; p[picks[:20]]
t[3]; t[:, 2:7]; t[..., 1]; next(iter(a))
a[i, j] = 1; same[stored] = 2; fresh(a)[picks, repeats] = 3; fresh(a)[5] = 0; fresh(a)[5:9, :9] = 1
fresh(p)[10:20] = 0; fresh(a).setdiag(1); fresh(p).setdiag(1); same *= 1.0
a.reshape(half, -1); p.reshape(-1); t.reshape(t.shape[0], -1); fresh(a).resize(half, half)
m.vstack([a, b]); m.hstack([a, b]); m.vstack([p, q]); m.block_array([[a, None], [b, a]])
m.block_diag([a, b]); m.kron(a, tiny); m.kronsum(root, root); m.tril(a); m.triu(a, 1, "csr")
m.eye_array(count, format="csr"); m.diags_array(bands, offsets=[-1, 0, 1], format="csr")
m.random_array(a.shape, density=10 / size, rng=0); m.expand_dims(p); m.swapaxes(t, 0, 2)
m.permute_dims(t); a.T; p.T; a.copy(); a.astype("f4"); a.tocoo(); a.tocsc(); p.tocsr(); p.tocsc()
loose.tocsr(); narrow.toarray(); m.csr_array(dense); m.coo_array(dense); m.csr_array(a.shape)
m.csr_array(parts, a.shape); m.coo_array(triplets, a.shape); fresh(loose).sum_duplicates()
fresh(raw).sort_indices(); fresh(holed).eliminate_zeros(); a @ row; a @ block; row @ a; a @ b
loose @ row; block.T @ a
"""
NAMES = [name for line in OPERATIONS.strip().splitlines() for name in line.split("; ")]

# What SciPy does not have. h has a dense tail, `gaps` has the fill value NaN, and `path` is a
# file's name without its suffix. `mesh` is positive definite, and `drift` is not symmetric.
OTHERS = """
m.sparse_to_dense(index, rows, size); m.scatter_add(np.zeros((size, 16)), index, rows)
m.scatter_reduce(index, rows, "max"); m.scatter_reduce(index, rows, "argmin")
m.scatter_softmax(index, rows); m.ScatterPlan(index); h.coalesce(); h + h[::-1]; h.sum(0); h[picks]
m.AssemblyPlan(triplets[1], a.shape).assemble(triplets[0]); m.sampled_matmul(a, block, block.T)
m.einsum("ijk,jr,kr->ir", t, factor, factor); m.tensordot(t, factor, 1); a.var(0); a.std(1)
t.var(1); a.any(0); t.all(2); a // 0.25; mask & (b > 0); np.where(mask, a, b); m.stack([a, b])
m.squeeze(p[None]); m.concatenate([t, u], 1); m.broadcast_to(p, (2, *p.shape)); m.moveaxis(t, 0, 2)
m.array_equal(a, raw); m.mmwrite(path + ".mtx", p); m.mmread(path + ".mtx")
m.write_tns(path + ".tns", t); m.read_tns(path + ".tns"); m.save_npz(path + ".npz", a)
m.load_npz(path + ".npz"); m.read(path + ".mtx"); m.read_edges(path + ".txt")
m.matmul(a, b, mask=a); m.matmul(a, b, semiring="min_plus"); m.matmul(a, b, topk=3); m.topk(a, 3)
m.matmul(a, row, semiring="max_times"); m.normalize(a); a.median(0); a.quantile(0.9, 1)
m.scatter_reduce(repeats, a[picks], "mean"); np.roll(a, 3, 1); np.tile(p, 2); np.diff(a)
narrow.tobsr((2, 2)); narrow.todia(); a.todok(); a.tolil()
np.exp(gaps); np.where(gaps > 0.5, gaps.T, 0); np.nanmean(gaps, 0); np.nanmedian(gaps, 1)
gaps.argmax(1); np.sort(gaps); gaps[picks]; gaps * row; (np.nan_to_num(gaps) + 1) @ block
m.linalg.cholesky(mesh).solve(load); m.linalg.lu(drift).solve(load, "T"); m.linalg.lu(mesh).U
"""
OTHER_NAMES = [name for line in OTHERS.strip().splitlines() for name in line.split("; ")]
SIZES = sorted({10**3, max(inputs.scaled(10**6) // 10**4 * 10**4, 10**3)})
_FOLDER = tempfile.TemporaryDirectory()


def _canonical(array):
    array.sum_duplicates()
    return array


def operands(m, count):
    """Return the names that the operations use, for arrays of about `count` entries."""
    rng, size = np.random.default_rng(0), count // 20 * 2
    side = max(round((100 * count) ** (1 / 3)), 10)

    def scattered(shape, entries=count):
        coords = tuple(rng.integers(0, n, entries, "i4") for n in shape)
        return m.coo_array((rng.random(entries), coords), shape)

    def like_a(data, order=slice(None)):
        return m.csr_array((data, a.indices[order].copy(), a.indptr.copy()), a.shape)

    loose = scattered((size, size))
    a, b = loose.tocsr(), scattered((size, size)).tocsr()
    p, q = _canonical(a.tocoo(copy=True)), _canonical(b.tocoo(copy=True))
    names = {"m": m, "np": np, "count": count, "size": size, "half": size // 2, "loose": loose}
    return names | {
        **{"a": a, "b": b, "p": p, "q": q, "i": int(p.row[3]), "j": int(p.col[3])},
        **{name: _canonical(scattered((side,) * 3)) for name in "tu"},
        "fresh": lambda array: array.copy(),
        "raw": like_a(a.data.copy(), np.lexsort((rng.random(a.nnz), p.row))),
        "same": like_a(a.data * 2),
        "holed": like_a(a.data.round()),
        "z": like_a(a.data * (1 + 1j)),
        "mask": a > 0.9,
        "narrow": scattered((size, 50)).tocsr(),
        "sparse_row": scattered((1, size), size // 2).tocsr(),
        "tiny": scattered((3, 3), 3).tocsr(),
        "root": scattered((math.isqrt(count // 10),) * 2, 5 * math.isqrt(count // 10)).tocsr(),
        "dense": rng.random((size, 50)).round(),
        "block": rng.random((size, 16)),
        "row": rng.random(size),
        "column": rng.random((size, 1)),
        "bands": [rng.random(count // 3 - gap) for gap in (1, 0, 1)],
        "picks": rng.permutation(size)[: size // 4],
        "repeats": rng.integers(0, size, size // 4),
        "flags": rng.random(size) < 0.5,
        "stored": (p.row[::10].copy(), p.col[::10].copy()),
        "parts": (a.data, a.indices.copy(), a.indptr.copy()),
        "triplets": (loose.data, tuple(index.copy() for index in loose.coords)),
    }


def all_operands(count):
    """Return sptensor's names for `OTHERS` too."""
    names, rng = operands(sptensor, count), np.random.default_rng(1)
    index, rows = rng.integers(0, names["size"], count // 4), rng.random((count // 4, 16))
    path = os.path.join(tempfile.mkdtemp(dir=_FOLDER.name), "a")
    sptensor.mmwrite(path + ".mtx", names["p"])
    sptensor.write_tns(path + ".tns", names["t"])
    sptensor.save_npz(path + ".npz", names["a"])
    np.savetxt(path + ".txt", np.transpose(names["stored"]), "%d")
    names["gaps"] = sptensor.array_api.asarray(names["p"], fill_value=np.nan)
    side = math.isqrt(count // 20)
    line = sptensor.diags_array([-1.0, 2.0, -1.0], offsets=(-1, 0, 1), shape=(side, side))
    mesh = sptensor.kronsum(line, line, "csr")
    names |= {"mesh": mesh, "drift": mesh + sptensor.triu(mesh) / 2, "load": rng.random(side**2)}
    h, factor = (
        sptensor.coo_array((rows, [index]), (names["size"], 16)),
        rng.random((len(names["t"]), 8)),
    )
    return names | {"index": index, "rows": rows, "path": path, "h": h, "factor": factor}


def as_call(operation, names):
    warnings.filterwarnings("ignore", category=names["m"].SparseEfficiencyWarning)
    warnings.filterwarnings("ignore", category=RuntimeWarning)
    code = compile(operation, operation, "exec")
    return lambda: exec(code, names)


class Operations:
    params = (NAMES, SIZES, list(LIBRARIES))
    param_names = ("operation", "entries", "library")

    def setup(self, operation, entries, library):
        self.call = as_call(operation, operands(LIBRARIES[library], entries))

    def time_operation(self, operation, entries, library):
        self.call()


class Others:
    params = (OTHER_NAMES, SIZES)
    param_names = ("operation", "entries")

    def setup(self, operation, entries):
        self.call = as_call(operation, all_operands(entries))

    def time_operation(self, operation, entries):
        self.call()


class Memory:
    timeout = 300

    def track_highest_peak(self):
        """Over every operation. The dense size is 10,000 times the entries at the full scale."""
        names = all_operands(SIZES[-1])
        calls = [as_call(operation, names) for operation in NAMES + OTHER_NAMES]
        return max(measure.peak_bytes(call)[0] for call in calls) / SIZES[-1]

    track_highest_peak.unit = "bytes for each entry"
