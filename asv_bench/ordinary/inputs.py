"""Seeded inputs. A maker takes a `scale`, to which the size is about proportional."""

import numpy as np

PROGRAMS = {}


def program(make_input):
    """List a program in PROGRAMS, with the maker of its input."""

    def register(function):
        PROGRAMS[function.__name__] = make_input, function
        return function

    return register


def side(length, dimensions):
    """Return a maker of the side of a grid."""
    return lambda scale=1.0: max(4, round(length * scale ** (1 / dimensions)))


def triangles(points):
    """Return a maker of an unstructured mesh of the unit square, numbered in no useful order."""

    def make(scale=1.0):
        from scipy.spatial import Delaunay

        rng, n = np.random.default_rng(0), max(5, round((points * scale) ** 0.5))
        p = np.stack(np.meshgrid(*[np.linspace(0, 1, n)] * 2), -1).reshape(-1, 2)
        inner = ((p > 0) & (p < 1)).all(1)
        p[inner] += rng.uniform(-0.3, 0.3, (inner.sum(), 2)) / n
        p = rng.permutation(p)
        return np.ascontiguousarray(p.T), np.ascontiguousarray(Delaunay(p).simplices.T)

    return make


def social_edges(n, degree, groups=10):
    """Return edges with heavy-tailed degrees, four fifths inside a group, and each node's group."""
    rng = np.random.default_rng(0)
    n -= n % groups
    weight = (np.arange(n // groups) + 5.0) ** -0.6
    ends = rng.choice(n // groups, (2, n * degree // 2), p=weight / weight.sum())
    group = rng.integers(groups, size=ends.shape)
    group[1] = np.where(rng.random(ends.shape[1]) < 0.8, group[0], group[1])
    ring = np.stack([np.arange(n), (np.arange(n) + groups) % n])  # No node is isolated.
    name = rng.permutation(n)
    edges = name[np.hstack([ends * groups + group, ring])]
    edges = np.unique(np.sort(edges[:, edges[0] != edges[1]], axis=0), axis=1)
    return edges, np.argsort(name) % groups


def topic_draws(rows, columns, length, topics=20):
    """Return (row, column) draws by Zipf's law, a third from the row's topic, and the topics."""
    rng = np.random.default_rng(0)
    topic = rng.integers(topics, size=rows)
    row = np.repeat(
        np.arange(rows), 5 + rng.lognormal(np.log(length) - 0.18, 0.6, rows).astype(int)
    )
    weight = 1 / (np.arange(columns) + 3.0)
    rank = rng.choice(columns, len(row), p=weight / weight.sum())
    orders = np.stack([rng.permutation(columns) for _ in range(topics + 1)])
    return row, orders[np.where(rng.random(len(row)) < 1 / 3, topic[row], topics), rank], topic


def counts(rows, columns, length, dtype=np.float64):
    def make(scale=1.0):
        from scipy.sparse import csr_matrix

        n = max(200, int(rows * scale))
        row, column, topic = topic_draws(n, columns, length)
        return csr_matrix((np.ones(len(row), dtype), (row, column)), shape=(n, columns)), topic

    return make


def blobs(points, features):
    def make(scale=1.0):
        from sklearn.datasets import make_blobs

        n = max(200, int(points * scale))
        return make_blobs(n, features, centers=6, cluster_std=2.5, random_state=0)

    return make


def roads(junctions):
    """Return a maker of a planar network with about three roads at a junction."""

    def make(scale=1.0):
        p, t = triangles(junctions)(scale)
        pairs = np.sort(np.hstack([t[:2], t[1:], t[::2]]), axis=0).astype(np.int64)
        i, j = np.divmod(np.unique(pairs[0] * p.shape[1] + pairs[1]), p.shape[1])
        keep = np.random.default_rng(1).random(len(i)) < 0.55
        i, j = i[keep], j[keep]
        return i, j, np.hypot(*(p[:, i] - p[:, j])), p.shape[1]

    return make


def laplacian_2d(n):
    import scipy.sparse as sp

    d = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(n, n))
    return (sp.kron(sp.identity(n), d) + sp.kron(d, sp.identity(n))).tocsr()
