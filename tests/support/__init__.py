"""Helpers that the tests share. conftest.py makes them importable as `support`."""
