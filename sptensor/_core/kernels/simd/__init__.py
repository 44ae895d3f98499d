"""Kernels that are compiled once for each SIMD tier. Import them from ``runtime.tier``."""
