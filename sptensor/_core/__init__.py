"""Compiled code. It fills buffers and knows nothing of the array classes."""
