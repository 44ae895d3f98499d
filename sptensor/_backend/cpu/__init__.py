"""The CPU backend: NumPy's arrays and the kernels of `_core`."""
