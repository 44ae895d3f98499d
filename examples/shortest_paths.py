"""Hops, shortest paths and triangles in a random road network, each as a product."""

import numpy as np

import sptensor as st

rng = np.random.default_rng(0)
towns = 2000
ends = rng.integers(0, towns, 12_000)
others = (ends + rng.integers(1, 30, len(ends))) % towns
roads = st.csr_array((rng.uniform(1, 9, len(ends)), (ends, others)), shape=(towns, towns))
roads = roads + roads.T

# Breadth-first search. A step reads only the frontier's rows.
hops = np.full(towns, -1)
frontier, visited = st.coo_array(([True], ([0],)), shape=(towns,)), np.zeros(towns, bool)
while frontier.nnz:
    (reached,) = frontier.nonzero()
    hops[reached], visited[reached] = hops.max() + 1, True
    frontier = st.matmul(frontier, roads, semiring="or_and", mask=visited, complement=True)

# Bellman-Ford: relax every road, until nothing gets shorter.
distance = np.where(np.arange(towns) == 0, 0, np.inf)
while ((shorter := st.matmul(roads, distance, semiring="min_plus")) < distance).any():
    distance = np.minimum(distance, shorter)

# Each triangle is one path of two steps down the numbering that a third road closes.
lower = st.tril(roads != 0, -1, format="csr").astype(int)
triangles = st.matmul(lower, lower, mask=lower).sum()

print(f"The furthest town is {hops.max()} hops or {distance.max():.0f} km away")
print(f"There are {triangles} triangles")
