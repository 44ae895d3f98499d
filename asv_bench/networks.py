"""Time training epochs of a GCN and a GAT, and print the table of docs/performance.md."""

import argparse
import statistics
import timeit
import warnings

import numpy as np
from benchmarks import ecosystem, networks

import sptensor as st


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", help="a file of edges; by default a random graph")
    parser.add_argument("--rounds", type=int, default=5, help="turns of three epochs for each")
    parser.add_argument("--hidden", type=int, default=networks.HIDDEN, help="a multiple of 4")
    args = parser.parse_args()
    networks.HIDDEN = args.hidden
    warnings.filterwarnings("ignore", "Sparse")
    edges = st.csr_array(st.read(args.graph), dtype="f4") if args.graph else ecosystem.graph()
    graph = networks.Graph(edges)
    print("| network | ms without the graph | ms | PyTorch's ms | PyG's ms | ratio to the faster |")
    print("|---|" + "--:|" * 5)
    for network, libraries in networks.LAYERS.items():
        runs = [
            (library, networks.epoch_of(network, layer, graph), [])
            for library, layers in libraries.items()
            for layer in layers
        ]
        runs.append(
            ("none", networks.epoch_of(network, networks.WITHOUT_GRAPH[network], graph), [])
        )
        losses = [[epoch(), epoch()] for _, epoch, _ in runs]
        np.testing.assert_allclose(losses[1:-1], losses[:-2], rtol=1e-3)
        for _ in range(args.rounds):
            for _, epoch, times in runs:
                times += timeit.repeat(epoch, number=1, repeat=3)
        dense, ours, *theirs = (
            min(statistics.median(times) for name, _, times in runs if name == library)
            for library in ("none", *libraries)
        )
        figures = " | ".join(f"{seconds * 1e3:.1f}" for seconds in (dense, ours, *theirs))
        print(f"| {network} | {figures} | {min(theirs) / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
