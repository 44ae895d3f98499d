"""Support for other libraries, and the only place that relies on their internals.

Each module says what it relies on and why no public interface will do. `tests/interop/` has a test
of each such assumption, which fails when the library changes.
"""
