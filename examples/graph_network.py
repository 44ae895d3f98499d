"""Train a two-layer graph convolutional network with sptensor.torch, and with plain PyTorch.

    python examples/graph_network.py [graph.mtx]

The file's entries are the edges. Without one, the graph is random. Each node gets random features,
and the class whose feature is greatest in its neighbourhood.
"""

import sys
import time

import numpy as np
import torch

import sptensor as st

FEATURES, HIDDEN, CLASSES, EPOCHS = 32, 64, 4, 40


def edges():
    if len(sys.argv) < 2:
        nodes = 2_000
        return np.random.default_rng(0).integers(0, nodes, (2, 5 * nodes)), nodes
    try:
        matrix = st.coo_array(st.mmread(sys.argv[1]))
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        sys.exit(f"{sys.argv[1]}: a graph needs a square matrix, but the shape is {matrix.shape}")
    return np.array(matrix.coords), matrix.shape[0]


def train(name, propagate):
    torch.manual_seed(0)
    first, second = torch.nn.Linear(FEATURES, HIDDEN), torch.nn.Linear(HIDDEN, CLASSES)
    weights = [*first.parameters(), *second.parameters()]
    optimizer = torch.optim.Adam(weights, lr=0.02)
    losses, start = [], time.perf_counter()
    for _ in range(EPOCHS):
        scores = propagate(second(propagate(first(features)).relu()))
        loss = torch.nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    seconds = time.perf_counter() - start
    print(f"{name}: the loss fell from {losses[0]:.4f} to {losses[-1]:.4f} in {seconds:.2f} s")
    return losses


# Edges go both ways and each node has a loop. An edge weighs 1 / sqrt(the degrees of its ends).
ends, nodes = edges()
ends = np.hstack([ends, ends[::-1], np.tile(np.arange(nodes), (2, 1))])
graph = st.csr_array((np.ones(ends.shape[1], bool), ends), shape=(nodes, nodes))
rows, columns = (torch.tensor(index, dtype=torch.int64) for index in graph.tocoo().coords)
degrees = st.torch.scatter(rows, torch.ones(graph.nnz))
graph.data = (degrees[rows] * degrees[columns]).rsqrt()
adjacency = graph.to_torch()

features = torch.randn(nodes, FEATURES, generator=torch.Generator().manual_seed(1))
labels = st.torch.spmm(graph, st.torch.spmm(graph, features[:, :CLASSES])).argmax(1)

ours = train("sptensor", lambda x: st.torch.spmm(graph, x))
theirs = train("PyTorch ", lambda x: adjacency @ x)
