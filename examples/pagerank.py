"""PageRank by power iteration, on a random graph in which a few pages get most of the links."""

import numpy as np

import sptensor as st

rng = np.random.default_rng(0)
pages, links, damping = 100_000, 1_000_000, 0.85
source = rng.integers(0, pages, links)
target = (rng.zipf(1.5, links) - 1) % pages

out_degree = st.sparse_to_dense(source, np.ones(links), pages)
follow = st.csr_array((1 / out_degree[source], (target, source)), shape=(pages, pages))

rank, change = np.full(pages, 1 / pages), 1.0
while change > 1e-10:
    followed = damping * (follow @ rank)
    # What did not follow a link, from a jump or a dead end, is shared by all pages.
    previous, rank = rank, followed + (1 - followed.sum()) / pages
    change = np.abs(rank - previous).sum()

print(f"Page {rank.argmax()} ranks highest, with {rank.max():.1%}")
