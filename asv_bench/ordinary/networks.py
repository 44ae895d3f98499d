"""Training with PyTorch and PyG."""

import numpy as np

from .inputs import program, social_edges, topic_draws


def make_citations(scale=1.0):
    edges, group = social_edges(max(100, int(20_000 * scale)), 12)
    rng = np.random.default_rng(1)
    x = 0.2 * rng.normal(size=(10, 128))[group] + rng.normal(size=(len(group), 128))
    return x.astype(np.float32), np.hstack([edges, edges[::-1]]), group


def train_two_layers(data, make_layers, epochs):
    import torch
    import torch.nn.functional as F

    torch.manual_seed(0)
    x, edge_index, y = map(torch.tensor, data)
    layers, losses = torch.nn.ModuleList(make_layers()), []
    optimiser = torch.optim.Adam(layers.parameters(), lr=0.01)
    for _ in range(epochs):
        optimiser.zero_grad()
        out = layers[1](layers[0](x, edge_index).relu(), edge_index)
        loss = F.cross_entropy(out[::2], y[::2])
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return np.array(losses)


@program(make_citations)
def pyg_gcn(data):
    from torch_geometric.nn import GCNConv

    return train_two_layers(data, lambda: [GCNConv(128, 64), GCNConv(64, 10)], 6)


@program(make_citations)
def pyg_gat(data):
    from torch_geometric.nn import GATConv

    return train_two_layers(data, lambda: [GATConv(128, 8, heads=8), GATConv(64, 10)], 4)


@program(lambda scale=1.0: topic_draws(max(200, int(20_000 * scale)), 50_000, 30)[:2])
def torch_sparse_embedding(pairs):
    """Matrix factorisation with a ranking loss, sparse gradients and `SparseAdam`."""
    import torch
    import torch.nn.functional as F

    torch.manual_seed(0)
    user, item = map(torch.tensor, pairs)
    users, items = (torch.nn.Embedding(int(x.max()) + 1, 64, sparse=True) for x in (user, item))
    optimiser, losses = torch.optim.SparseAdam([users.weight, items.weight], lr=0.01), []
    for batch in torch.randperm(len(user)).split(8192)[:40]:
        optimiser.zero_grad()
        other = torch.randint(items.num_embeddings, batch.shape)
        margin = (users(user[batch]) * (items(item[batch]) - items(other))).sum(1)
        loss = -F.logsigmoid(margin).mean()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return np.array(losses)
