"""Tensor contractions, under `einsum`, `tensordot` and batched `matmul`."""
