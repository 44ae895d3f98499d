"""Print the table of docs/differences.md, by trying each feature in each library."""

import warnings

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla
import sparse
import torch

import sptensor as st

D = np.array([[4.0, 0, 1], [0, 2, 0], [3, 0, 5]])
T = np.stack([D, D.T])
LIBRARIES = {
    "sptensor": st.coo_array,
    "SciPy": sp.coo_array,
    "pydata/sparse": sparse.COO.from_numpy,
    "PyTorch": lambda x: torch.tensor(x).to_sparse(),
}
HUGE, ONE = (2**40,) * 2, np.array([[0], [0]])
BAD_CSR, TAIL = (np.ones(1), np.array([9]), np.array([0, 1])), np.ones((1, 3))


def refused(make):
    try:
        make()
    except (ValueError, IndexError, RuntimeError):
        return True
    return False


def gradient(product):
    x = torch.ones((3, 1), dtype=torch.float64, requires_grad=True)
    return torch.autograd.grad(product(x).sum(), x)[0]


# The expected answer, then one call for all or a call for each library. `s` makes a sparse array.
FEATURES = {
    "three axes: `t.sum(1)`": (T.sum(1), "s(T).sum(1)"),
    "slices: `a[1:, ::2]`": (D[1:, ::2], "s(D)[1:, ::2]"),
    "broadcasting: `a + row`": (D + D[:1], "s(D) + s(D[:1])"),
    "maximum along an axis": (D.max(1), *["s(D).max(1)"] * 3, "s(D).amax(1)"),
    "median along an axis": (np.median(D, 1), *["np.median(s(D), 1)"] * 3, "s(D).median(1)[0]"),
    "`einsum` with dense factors": (
        np.einsum("ijk,jr,kr->ir", T, D, D),
        *["np.einsum('ijk,jr,kr->ir', s(T), D, D)"] * 3,
        "torch.einsum('ijk,jr,kr->ir', s(T), *[torch.tensor(D)] * 2)",
    ),
    "float16 product with a dense matrix": (
        D @ D,
        *["s(D.astype('f2')) @ D.astype('f2')"] * 3,
        "s(D).half() @ torch.tensor(D).half()",
    ),
    "dense tails": (
        TAIL,
        "st.coo_array((TAIL, ONE[:1]), (1, 3))",
        "sp.coo_array((TAIL, ONE[:1]), (1, 3))",
        "sparse.COO(ONE[:1], TAIL, (1, 3))",
        "torch.sparse_coo_tensor(ONE[:1], TAIL, (1, 3))",
    ),
    "fill values: `exp(a)` stays sparse": (
        5,
        "np.exp(st.array_api.asarray(D)).nnz",
        *["np.exp(s(D)).nnz"] * 2,
        "s(D).exp()._nnz()",
    ),
    "more than 2\\*\\*63 elements": (
        1,
        "st.coo_array(([1.0], ONE), HUGE).sum()",
        "sp.coo_array(([1.0], ONE), HUGE).sum()",
        "sparse.COO(ONE, [1.0], HUGE).sum()",
        "torch.sparse_coo_tensor(ONE, [1.0], HUGE).sum()",
    ),
    "CSR refuses an index out of range, by default": (
        True,
        "refused(lambda: st.csr_array(BAD_CSR, (1, 3)))",
        "refused(lambda: sp.csr_array(BAD_CSR, (1, 3)))",
        "refused(lambda: sparse.GCXS(BAD_CSR, (1, 3), (0,)))",
        "refused(lambda: torch.sparse_csr_tensor(*BAD_CSR[::-1], (1, 3)))",
    ),
    "a direct solver on the CPU, its own or SciPy's": (
        np.linalg.solve(D, D[0]),
        "st.linalg.spsolve(s(D).tocsr(), D[0])",
        *["spla.spsolve(s(D).tocsr(), D[0])"] * 2,
        "torch.sparse.spsolve(s(D).to_sparse_csr(), torch.tensor(D[0]))",
    ),
    "PyTorch's gradients through a product": (
        D.sum(0)[:, None],
        "gradient(lambda x: st.torch.spmm(s(D), x))",
        *["gradient(lambda x: s(D) @ x)"] * 3,
    ),
    "long double": (
        2 * D,
        *["2 * s(D.astype(np.longdouble))"] * 4,
    ),
    "`np.matrix`-style classes": (
        D @ D,
        *[f"{m}.csr_matrix(D) * {m}.csr_matrix(D)" for m in ("st", "sp", "sparse", "torch")],
    ),
}


def works(call, make, expected):
    try:
        result = eval(call, {**globals(), "s": make, "spla": spla})
        for name in ("toarray", "to_dense", "todense"):
            result = getattr(result, name)() if hasattr(result, name) else result
        return np.shape(result) == np.shape(expected) and np.allclose(result, expected)
    except Exception:
        return False


warnings.simplefilter("ignore")
print("| |", " | ".join(LIBRARIES), "|\n" + "|---" * 5 + "|")
for feature, (expected, *calls) in FEATURES.items():
    pairs = zip(calls * (4 // len(calls)), LIBRARIES.values(), strict=True)
    print(f"| {feature} |", *("yes |" if works(*pair, expected) else "no |" for pair in pairs))
