"""Time the solves that `accelerate` takes over against SciPy's own, on kinds that are hard to win.

Each cell is SciPy's time over ours, and is left out if the call takes under 50 microseconds. The
exit status is 1 if one is under 0.95.
"""

import argparse
import re
import sys
import time
import warnings

import numpy as np
import scipy.sparse as sp
from scipy.sparse import linalg

import sptensor as st

SHORTEST, LOWEST = 50e-6, 0.95


def line(n, drift=0.0):
    return sp.diags_array([-1 - drift, 2.01, -1 + drift], offsets=[-1, 0, 1], shape=(n, n))


def grid(n, drift=0.0):
    return sp.kronsum(*[line(int(n**0.5), drift)] * 2)


def links(n, count, reach, rng):
    """Return random entries up to `reach` columns left of the diagonal, `count` in each row."""
    rows = np.repeat(np.arange(1, n), count)
    columns = rows - 1 - rng.integers(np.minimum(rows, reach))
    return sp.csr_array((rng.random(len(rows)), (rows, columns)), shape=(n, n))


def circuit(n, rng):
    """Return a matrix with an unsymmetric pattern, little fill, and many zeros on its diagonal."""
    a = links(n, 2, 20, rng) + links(n, 1, 3, rng).T + 4 * sp.eye_array(n)
    return a.tocsr()[np.argsort(np.arange(n) + 9 * rng.random(n))]


def dependent(a):
    """Return the matrix with its first row twice."""
    return a.tocsr()[np.r_[0, 0, 2 : a.shape[0]]]


MATRICES = {
    "grid": lambda n, rng: grid(n),
    "flow": lambda n, rng: grid(n, 0.3),
    "chain": lambda n, rng: line(n, 0.1),
    "pentadiagonal": lambda n, rng: line(n) @ line(n, 0.1),
    "random band": lambda n, rng: sp.dia_array((rng.normal(size=(7, n)), range(-3, 4)), (n, n)),
    "blocks": lambda n, rng: sp.block_diag(rng.normal(size=(n // 4, 4, 4))),
    "random": lambda n, rng: (
        sp.random_array((n // 8,) * 2, density=40 / n, rng=rng) + sp.eye_array(n // 8) / 20
    ),
    "triangle": lambda n, rng: sp.tril(grid(n)),
    "tree": lambda n, rng: (a := links(n, 1, n, rng)) + a.T / 2 + 9 * sp.eye_array(n),
    "circuit": circuit,
    "laplacian": lambda n, rng: (a := grid(n)) - sp.diags_array(a.sum(0)),
    "singular": lambda n, rng: dependent(grid(n)),
}

# What comes before each call, untimed, and the call. `a2` has other values than `a`.
DIRECT = {
    "spsolve": ("", "spsolve(a, b)"),
    "new values": ("spsolve(a2, b)", "spsolve(a, b)"),
    "second time": ("spsolve(a, b)", "spsolve(a, b)"),
    "splu": ("", "splu(a)"),
    "solve": ("f = splu(a); f.solve(b)", "f.solve(b)"),
}


def compare(before, call, names, seconds):
    """Return the least times of SciPy and of a new acceleration, which take turns."""
    before, call = compile(before, "", "exec"), compile(call, "", "eval")
    is_repeatable = not {"spsolve", "splu"} & set(call.co_names)

    def timed():
        times = []
        exec(before, names)
        for _ in range(10 if is_repeatable else 1):
            start = time.perf_counter()
            eval(call, names)
            times.append(time.perf_counter() - start)
        return min(times)

    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        plain = timed()
        with st.accelerate():
            linalg.spsolve(*names["other"])  # Switching has emptied the processor's caches.
            times.append((plain, timed()))
    return np.min(times, axis=0)


def cases(size, pattern):
    """Yield the title of each line, its operands, and its calls."""
    rng = np.random.default_rng(0)
    other = sp.csc_array(MATRICES["tree"](1500, rng)), np.ones(1500)
    for kind, make in MATRICES.items():
        if re.search(pattern, kind):
            a = sp.csc_array(make(size, np.random.default_rng(0)))
            names = {"a": a, "a2": 2 * a, "b": rng.random(a.shape[0]), "other": other}
            yield kind, names, DIRECT
    a = grid(size)
    forms = {"csr": a.tocsr(), "csc": a.tocsc(), "operator": linalg.aslinearoperator(a.tocsr())}
    for solver in "cg", "bicgstab", "gmres":
        limit = "maxiter=1, restart" if solver == "gmres" else "maxiter"
        calls = {f"{k} steps": ("", f"{solver}(a, b, {limit}={k})") for k in (1, 2, 3, 10)}
        calls["solved"] = "", f"{solver}(a, a_b, b)"
        for form, operator in forms.items():
            if re.search(pattern, kind := f"{solver} {form}"):
                b = rng.random(a.shape[0])
                yield kind, {"a": operator, "b": b, "a_b": a @ b, "other": other}, calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", default="", help="a regular expression")
    parser.add_argument("--unknowns", nargs="+", type=int, default=[1600, 8000, 20_000])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.1, help="for each cell")
    args = parser.parse_args()
    warnings.simplefilter("ignore", linalg.MatrixRankWarning)
    slower = 0
    for threads in args.threads:
        st.set_num_threads(threads)
        for size in args.unknowns:
            heading = None
            for kind, names, calls in cases(size, args.kinds):
                if calls.keys() != heading:
                    heading = calls.keys()
                    print(f"\n{size:7,} on {threads} thread", *(f"{x:>11}" for x in heading))
                cells = []
                for before, call in calls.values():
                    try:
                        plain, ours = compare(before, call, vars(linalg) | names, args.seconds)
                    except RuntimeError:  # `splu` refuses a singular matrix.
                        continue
                    slower += ours > max(SHORTEST, plain / LOWEST)
                    cells.append(f"{plain / ours:11.2f}" if ours > SHORTEST else " " * 11)
                print(f"{kind:19}", *cells, flush=True)
    print(f"\n{slower} calls are under {LOWEST}")
    return bool(slower)


if __name__ == "__main__":
    sys.exit(main())
