"""What kernels run on: threads, memory, the SIMD tier and NumPy's ufunc loops."""
