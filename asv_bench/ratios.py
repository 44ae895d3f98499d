"""Time sptensor beside its peers, and print the tables of docs/performance.md."""

import argparse
import math
import time
import warnings

import numpy as np
import scipy.sparse
from benchmarks import contests, inputs, operations

import sptensor as st

PEERS = {"numpy": "NumPy", "scipy": "SciPy", "torch": "PyTorch"}


def best_seconds(calls, budget, pause=0):
    """Take turns, so that a slow spell of the machine falls on every library."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(3):
        for name, call in calls.items():
            if math.inf > best[name] > max(5 * min(best.values()), budget) and name != "sptensor":
                continue
            time.sleep(pause)
            deadline = time.perf_counter() + budget
            while (start := time.perf_counter()) < deadline:
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def comparable(result):
    if type(result).__module__ != "torch":
        return st.asarray(result) if scipy.sparse.issparse(result) else result
    if "sparse" not in str(result.layout):
        return result.double().numpy()
    entries = result.to_sparse_coo().coalesce()
    return st.coo_array((entries.values().numpy(), entries.indices().numpy()), result.shape)


def check_agreement(calls):
    ours = calls["sptensor"]()
    for library, call in calls.items() if ours is not None else ():
        theirs, rtol = comparable(call()), 5e-2 if ours.dtype.itemsize == 2 else 1e-3
        if st.issparse(ours):
            st.testing.assert_allclose(ours, theirs, rtol)
        else:
            np.testing.assert_allclose(ours.astype(theirs.dtype), theirs, rtol, err_msg=library)


def run_contests(pattern):
    ratios = {}
    for family, entries in contests.FAMILIES.items():
        chosen = {
            name: contest for name, contest in entries.items() if pattern in f"{family} {name}"
        }
        if chosen:
            print(f"\n### {family}\n")
            print("| work | ms | fastest peer | its ms | ratio |\n|---|--:|---|--:|--:|")
        for name, contest in chosen.items():
            calls = {library: call for library in contests.LIBRARIES if (call := contest(library))}
            check_agreement(calls)
            times = best_seconds(calls, 0.15)
            ours = times.pop("sptensor")
            peer = min(times, key=times.get)
            ratios[family, name] = ratio = times[peer] / ours
            theirs = f"{PEERS[peer]} | {times[peer] * 1e3:.4g}"
            print(f"| {name} | {ours * 1e3:.3g} | {theirs} | {ratio:.2f} |")
    if ratios:
        print(f"\nThe geometric mean is {np.exp(np.log(list(ratios.values())).mean()):.2f}.")
    return ratios


def run_operations():
    print("\n| entries | geometric mean | slower than SciPy: ratio, our µs |\n|--:|--:|---|")
    for count in operations.SIZES:
        names = {key: operations.operands(m, count) for key, m in operations.LIBRARIES.items()}
        ratios, lost = [], []
        for operation in operations.NAMES:
            calls = {key: operations.as_call(operation, own) for key, own in names.items()}
            times = best_seconds(calls, 0.004 if count < 10**5 else 0.03)
            ratios.append(times["scipy"] / times["sptensor"])
            if round(ratios[-1], 2) < 1:
                lost.append(f"`{operation}` {ratios[-1]:.2f}, {times['sptensor'] * 1e6:.0f}")
        print(f"| {count:,} | {np.exp(np.log(ratios).mean()):.2f} | {'; '.join(lost)} |")


def draw(ratios, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((7.5, 0.19 * len(ratios) + 0.7), layout="constrained")
    axes = figure.subplots()
    for family in contests.FAMILIES:
        own = {name: ratio for (key, name), ratio in ratios.items() if key == family}
        bars = axes.barh(list(own), np.array(list(own.values())) - 1, left=1, label=family)
        axes.bar_label(bars, [f"{ratio:.1f}" for ratio in own.values()], padding=2, fontsize=8)
    ticks = [1, 2, 5, 10, 20, 50]
    axes.set(xscale="log", xlabel="times as fast as the fastest of NumPy, SciPy and PyTorch")
    axes.set_xticks(ticks, map(str, ticks))
    axes.set(
        xlim=(min(*ratios.values(), 1) / 1.1, 1.4 * max(ratios.values())),
        ylim=(len(ratios) - 0.3, -0.7),
    )
    axes.tick_params(labelsize=8)
    axes.legend(fontsize=8, loc="upper right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", help="run just the large cases with this in their name"
    )
    parser.add_argument("--scale", type=float, default=inputs.SCALE, help="multiplies their sizes")
    parser.add_argument("--chart", help="an SVG file to draw their ratios in; needs Matplotlib")
    args = parser.parse_args()
    inputs.SCALE = args.scale
    warnings.filterwarnings("ignore", "Sparse", UserWarning)
    # Freeing a large block teaches glibc to reuse memory, as it would in a long-running program.
    # Otherwise the peers would pay for fresh pages on every call.
    np.empty(31 << 20, "u1")
    ratios = run_contests(args.only)
    if args.chart:
        draw(ratios, args.chart)
    if not args.only:
        run_operations()


if __name__ == "__main__":
    main()
