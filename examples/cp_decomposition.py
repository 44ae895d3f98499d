"""Recover the factors of a sparse tensor of rank 4, by alternating least squares."""

import numpy as np

import sptensor as st

rng = np.random.default_rng(0)
shape, rank = (300, 200, 100), 4
truth = [st.coo_array(rng.random((n, rank)) * (rng.random((n, rank)) < 0.1)) for n in shape]
tensor = st.einsum("ir,jr,kr->ijk", *truth)

factors = [rng.random((n, rank)) for n in shape]
for _ in range(40):
    for mode, subscripts in enumerate(["ijk,jr,kr->ir", "ijk,ir,kr->jr", "ijk,ir,jr->kr"]):
        others = factors[:mode] + factors[mode + 1 :]
        gram = np.prod([factor.T @ factor for factor in others], axis=0)
        factors[mode] = st.einsum(subscripts, tensor, *others) @ np.linalg.pinv(gram)

# The squared distance to the model, with neither made dense.
norm = st.tensordot(tensor, tensor, 3)
overlap = st.einsum("ijk,ir,jr,kr->", tensor, *factors)
model = np.prod([factor.T @ factor for factor in factors], axis=0).sum()
error = np.sqrt(abs(norm - 2 * overlap + model) / norm)
print(f"{tensor.nnz:,} entries, fitted with a relative error of {error:.1e}")
