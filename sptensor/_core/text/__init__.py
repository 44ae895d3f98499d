"""Kernels that turn text into entries and back."""
