"""The CUDA backend. Most of it needs CuPy, so it is imported on first use.

CuPy holds the arrays and copies them. The sorting, the arithmetic and the casts are our kernels.
"""
