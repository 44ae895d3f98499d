"""Recommend what similar items suggest, and check it against a purchase that was held back."""

import numpy as np

import sptensor as st

rng = np.random.default_rng(0)
users, items, each = 5000, 2000, 11
# A user buys from one of 100 shelves of 20 items. The last purchase is held back.
choices = rng.permuted(np.tile(np.arange(20), (users, 1)), axis=1)[:, :each]
purchases = 20 * rng.integers(0, 100, (users, 1)) + choices
buyer, item = np.repeat(np.arange(users), each - 1), purchases[:, :-1].ravel()
bought = st.csr_array((np.ones(len(item)), (buyer, item)), shape=(users, items))

buyers = st.normalize(bought.T)
similar = st.matmul(buyers, buyers.T, topk=20)
suggested = st.matmul(bought, similar, mask=bought, complement=True, topk=10)

found = np.mean(suggested[np.arange(users), purchases[:, -1]] > 0)
print(f"The ten suggestions include the next purchase for {found:.0%} of the users")
