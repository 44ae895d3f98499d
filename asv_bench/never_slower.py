"""Time every method that `accelerate` takes over against SciPy's own, from small calls to large.

Each line has a call and its operand, and for each number of entries SciPy's time over ours. A
ratio is in brackets if SciPy answered, and left out if the call takes under 50 microseconds. The
exit status is 1 if one that we answered is under 0.95.
"""

import argparse
import contextlib
import itertools
import re
import sys
import time

import numpy as np
import scipy.sparse as sp

import sptensor as st

SHORTEST, LOWEST = 50e-6, 0.95

# `c` is a new copy for each call, with unsorted indices.
CALLS = """
    a @ x; x @ a; a @ pair; a @ octet; a @ block; block.T @ a; a @ b; a @ diagonal; diagonal @ a
    type(a)(dense); type(a)(triplets, a.shape); type(a)(repeats, a.shape)
    a.tocsr(); a.tocsc(); a.tocoo(); small.toarray(); a.copy()
    c.sum_duplicates(); c.sort_indices()
    a + b; a + a; a + diagonal; a.multiply(b); a.maximum(b); a != b
    a * 2.0; a / 2.0; a.power(2); -a; abs(a); a.sqrt(); a.log1p(); a > 0.5
    a.multiply(x); a.multiply(x[:, None])
    a.sum(); a.sum(0); a.sum(1); a.mean(); a.mean(0); a.mean(1); a.max(0); a.max(1)
    a.argmax(0); a.argmax(1); a.count_nonzero(0); a.count_nonzero(1); a.getnnz(0); a.getnnz(1)
    a[some]; a[:, some]; a[mask]; a[:, mask]; a[: n // 2]; a[:, : n // 2]; a[some[:, None], some]
"""


def pattern(kind, entries, rng):
    """Return a square CSR array: a five-point stencil, or random with 3 to 100 entries a row."""
    if kind == "stencil":
        n = entries // 5
        offsets = [-int(n**0.5), -1, 0, 1, int(n**0.5)]
        return sp.dia_array((rng.random((5, n)), offsets), shape=(n, n)).tocsr()
    n = entries // {"thin": 3, "short": 10, "long": 100}[kind]
    return sp.csr_array((rng.random(entries), rng.integers(n, size=(2, entries))), shape=(n, n))


def operands(kind, entries, name, width, dtype):
    rng = np.random.default_rng(0)

    def cast(x):
        return (x if np.dtype(dtype).kind in "fc" else 1e7 * x).astype(dtype)

    def convert(a):
        a = getattr(sp, name)(cast(a))
        if a.format == "coo":
            a.coords = tuple(x.astype(width) for x in a.coords)
        else:
            a.indices, a.indptr = a.indices.astype(width), a.indptr.astype(width)
        return a

    a, b = pattern(kind, entries, rng), pattern(kind, entries, rng)
    n, side = a.shape[0], int((10 * entries) ** 0.5)
    order = rng.permutation(n)
    untidy = a[:, order]
    dense = (rng.random((side, side)) < 0.1).astype(dtype)
    arrays = {"a": a, "b": b, "untidy": untidy, "diagonal": sp.eye_array(n, format="csr")}
    names = {key: convert(value) for key, value in arrays.items()}
    for key, shape in {"x": n, "pair": (n, 2), "octet": (n, 8), "block": (n, 32)}.items():
        names[key] = cast(rng.random(shape))
    names |= {"n": n, "some": order[: n // 2], "mask": order < n // 2, "dense": dense}
    # As in finite elements, each of `repeats` comes three times, not far apart.
    coo, k = names["untidy"].tocoo(), np.arange(untidy.nnz)
    picks = np.argsort(k + rng.integers(999, size=len(k))) // 3 * 3
    names["repeats"] = coo.data, (coo.row[picks], coo.col[picks])
    return names | {"triplets": (coo.data, coo.coords), "small": convert(sp.csr_array(dense))}


def best_time(call, names, seconds):
    code, best, end = compile(call, "", "eval"), np.inf, time.perf_counter() + seconds
    for turn in itertools.count():
        if turn > 1 and time.perf_counter() > end:
            break
        if call.startswith("c."):
            names["c"] = names["untidy"].copy()
        start = time.perf_counter()
        eval(code, names)
        best = min(best, time.perf_counter() - start)
    return best


def compare(call, names, seconds):
    """Return SciPy's time, ours, and whether we answered. A close case gets more rounds."""
    plain = ours = np.inf
    for _ in range(4):
        plain = min(plain, best_time(call, names, seconds))
        with st.accelerate() as acceleration:
            ours = min(ours, best_time(call, names, seconds))
        if plain > ours or plain < SHORTEST / 2:
            break
    return plain, ours, bool(re.search("sptensor$", acceleration.report(), re.MULTILINE))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", default="", help="a regular expression")
    for option, default in {
        "entries": [2**k for k in range(14, 21)],
        "patterns": ["stencil", "thin", "short", "long"],
        "classes": ["csr_array", "csc_array", "coo_array", "csr_matrix"],
        "indices": ["int32", "int64"],
        "dtypes": ["float64"],
        "threads": [1, 2],
    }.items():
        parser.add_argument(f"--{option}", nargs="+", default=default, type=type(default[0]))
    parser.add_argument("--seconds", type=float, default=0.003, help="for each timing")
    parser.add_argument("--all", action="store_true", help="also print the lines that hold")
    args = parser.parse_args()
    calls = [x for x in re.split(r"\s*[;\n]\s*", CALLS.strip()) if re.search(args.calls, x)]
    print(" " * 66 + "".join(f"{entries:10,}" for entries in args.entries))
    slower = timed = 0
    for kind, *form in itertools.product(args.patterns, args.classes, args.indices, args.dtypes):
        inputs = [operands(kind, entries, *form) for entries in args.entries]
        for call, threads in itertools.product(calls, args.threads):
            st.set_num_threads(threads)
            cells, before = [], slower
            for names in inputs:
                is_huge = call == "a @ b" and kind == "long" and names["a"].nnz > 2**17
                if is_huge or (call.startswith("a[") and names["a"].format == "coo"):
                    break  # SciPy takes seconds.
                with contextlib.suppress(
                    AttributeError, NotImplementedError, TypeError, ValueError
                ):
                    plain, ours, is_ours = compare(call, names, args.seconds)
                    counts = is_ours and ours > SHORTEST
                    timed, slower = timed + counts, slower + (counts and plain < LOWEST * ours)
                    ratio = f"{plain / ours:.2f}" if ours > SHORTEST else ""
                    cells.append(f"{ratio if is_ours or not ratio else f'({ratio})':>10}")
            if slower > before or (args.all and cells):
                print(
                    f"{call[:24]:25}{' '.join([kind, *form]):33}{threads} thread",
                    *cells,
                    sep="",
                    flush=True,
                )
    print(f"{slower} of {timed} calls are under {LOWEST}")
    return bool(slower)


if __name__ == "__main__":
    sys.exit(main())
