"""Training epochs of two graph networks, in sptensor.torch, plain PyTorch and PyTorch Geometric.

Each has two layers: 64 features, HIDDEN units and 8 classes. The GAT has four heads in both.
Every version starts from the same weights, and so must reach the same losses.
"""

from contextlib import nullcontext
from functools import partial

import sptensor as st

from .ecosystem import graph, optional

FEATURES, HIDDEN, CLASSES, HEADS = 64, 64, 8, 4


class Graph:
    """An undirected graph with loops, and the weights of Kipf and Welling's GCN."""

    def __init__(self, edges):
        torch = optional("torch")
        links = (edges + edges.T + st.eye_array(edges.shape[0]) != 0).astype("f4")
        scale = links.sum(axis=1) ** -0.5
        self.array = st.csr_array(links * scale[:, None] * scale)
        self.size, self.tensor = edges.shape[0], self.array.to_torch()
        self.rows, self.columns = (torch.tensor(x).long() for x in self.array.tocoo().coords)
        self.by_rows = st.ScatterPlan(self.rows, self.size)


def attend(g, x, to_row, from_column):
    functional = optional("torch").nn.functional
    scores = to_row.index_select(0, g.rows) + from_column.index_select(0, g.columns)
    weights = st.torch.scatter_softmax(g.by_rows, functional.leaky_relu(scores, 0.2))
    return st.torch.spmm(g.array, x, values=weights)


def attend_plainly(g, x, to_row, from_column):
    torch = optional("torch")
    scores = to_row.index_select(0, g.rows) + from_column.index_select(0, g.columns)
    scores, rows = torch.nn.functional.leaky_relu(scores, 0.2), g.rows[:, None].expand_as(scores)
    zeros = torch.zeros_like(to_row)
    peaks = zeros.scatter_reduce(0, rows, scores.detach(), "amax", include_self=False)
    weights = (scores - peaks.index_select(0, g.rows)).exp()
    weights = weights / zeros.scatter_add(0, rows, weights).index_select(0, g.rows)
    messages = weights[:, :, None] * x.index_select(0, g.columns)
    return torch.zeros_like(x).scatter_add_(0, rows[:, :, None].expand_as(messages), messages)


def gcn_layer(product, g, weight):
    return lambda x: product(g, x @ weight.T), [weight]


def gat_layer(attention, g, weight, to_row, from_column):
    def layer(x):
        x = (x @ weight.T).unflatten(1, (HEADS, -1))
        return attention(g, x, (x * to_row).sum(-1), (x * from_column).sum(-1)).flatten(1)

    return layer, [weight, to_row, from_column]


def geometric_layer(is_sparse, g, weight, *attention):
    torch, nn, (width, inputs) = optional("torch"), optional("torch_geometric.nn"), weight.shape
    edges = [g.tensor] if is_sparse else [torch.stack([g.columns, g.rows])]
    if attention:
        conv = nn.GATConv(inputs, width // HEADS, HEADS, add_self_loops=False, bias=False)
        conv.att_dst, conv.att_src = attention
    else:
        conv = nn.GCNConv(inputs, width, normalize=False, bias=False)
        edges += [] if is_sparse else [g.tensor.values()]
    conv.lin.weight = weight
    return lambda x: conv(x, *edges), [weight, *attention]


def reduced_product(g, x):
    return optional("torch").sparse.mm(g.tensor, x, "sum")


# For each network and library, the ways to write a layer. The fastest counts.
LAYERS = {
    "GCN": {
        "sptensor": [partial(gcn_layer, lambda g, x: st.torch.spmm(g.array, x))],
        "PyTorch": [partial(gcn_layer, f) for f in (lambda g, x: g.tensor @ x, reduced_product)],
        "PyG": [partial(geometric_layer, True), partial(geometric_layer, False)],
    },
    "GAT": {
        "sptensor": [partial(gat_layer, attend)],
        "PyTorch": [partial(gat_layer, attend_plainly)],
        "PyG": [partial(geometric_layer, False)],
    },
}
# The dense layers alone, which no sparse library can shorten.
WITHOUT_GRAPH = {
    "GCN": partial(gcn_layer, lambda g, x: x),
    "GAT": partial(
        gat_layer, lambda g, x, to_row, from_column: x + (to_row + from_column)[..., None]
    ),
}


def epoch_of(network, make_layer, g):
    """Return a call that trains for one epoch, and returns the loss."""
    torch = optional("torch")
    random = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    features, labels = random(g.size, FEATURES), random(g.size, CLASSES).argmax(1)

    def layer(inputs, width):
        shapes = [(width, inputs)] + [(1, HEADS, width // HEADS)] * 2 * (network == "GAT")
        return make_layer(g, *(torch.nn.Parameter(random(shape) / 8) for shape in shapes))

    first, weights = layer(FEATURES, HIDDEN)
    second, more = layer(HIDDEN, CLASSES * (HEADS if network == "GAT" else 1))
    optimizer = torch.optim.Adam([*weights, *more], lr=0.01)

    def epoch():
        scores = second(first(features).relu())
        scores = scores.unflatten(1, (HEADS, -1)).mean(1) if network == "GAT" else scores
        loss = torch.nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return epoch


class Propagate:
    """One round of messages and its gradient, from a list of edges."""

    params = (["sum", "mean", "max"], ["propagate", "PyG", "PyG accelerated"])
    param_names = ("reduce", "library")

    def setup(self, reduce, library):
        torch, g = optional("torch"), Graph(graph())
        edge_index = torch.stack([g.columns, g.rows])
        self.x = torch.randn(g.size, FEATURES, requires_grad=True)
        self.call = partial(st.torch.propagate, edge_index, reduce=reduce)
        if library != "propagate":
            layer = optional("torch_geometric.nn").SimpleConv(reduce)
            self.call = partial(layer, edge_index=edge_index)
        self.context = st.accelerate if library == "PyG accelerated" else nullcontext

    def time_step(self, reduce, library):
        with self.context():
            self.call(self.x).sum().backward()

    peakmem_step = time_step


class GraphNetworks:
    params = (list(LAYERS), ["sptensor", "PyTorch"])
    param_names = ("network", "library")

    def setup(self, network, library):
        self.epoch = epoch_of(network, LAYERS[network][library][0], Graph(graph()))

    def time_epoch(self, network, library):
        self.epoch()
