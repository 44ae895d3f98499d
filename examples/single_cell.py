"""From simulated counts to each cluster's median expression and marker genes."""

import numpy as np

import sptensor as st

rng = np.random.default_rng(0)
cells, genes, kinds = 1500, 1000, 4
kind = rng.integers(0, kinds, cells)
rates = np.tile(rng.gamma(0.3, 0.4, genes), (kinds, 1))
rates[np.arange(10 * kinds) // 10, np.arange(10 * kinds)] = 8  # Ten markers for each kind.
counts = st.csr_array(rng.poisson(rates[kind] * rng.uniform(0.5, 2, (cells, 1))))

expression = np.log1p(1000 * st.normalize(counts, "l1"))
variable = expression[:, np.sort(np.argsort(expression.var(axis=0))[-200:])]

# Principal components, from the covariance of the variable genes.
components = np.linalg.eigh(np.cov(variable, rowvar=False))[1][:, -5:]
points = variable @ components


def squared_distances(centres):
    return ((points[:, None] - centres) ** 2).sum(axis=2)


# k-means, starting from cells that are far apart.
centres = points[:1]
while len(centres) < kinds:
    centres = np.vstack([centres, points[squared_distances(centres).min(axis=1).argmax()]])
for _ in range(10):
    cluster = squared_distances(centres).argmin(axis=1)
    centres = st.scatter_reduce(cluster, points, "mean")

medians = st.scatter_reduce(cluster, expression, "median")
markers = st.topk(medians, 10)
for number, row in enumerate(markers):
    print(f"Cluster {number} has {np.sum(cluster == number)} cells, and markers {row.indices}")
