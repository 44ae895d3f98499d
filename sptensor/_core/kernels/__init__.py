"""Loops that fill the caller's buffers without the GIL."""
