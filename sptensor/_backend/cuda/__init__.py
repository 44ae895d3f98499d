"""The CUDA backend. Most of it needs CuPy, so it is imported on first use.

CuPy allocates and copies the arrays. Sorting, reductions, products and casts use our own kernels.
"""
