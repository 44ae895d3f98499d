"""Support for other libraries.

A module that relies on a library's internals says which, and why no public interface will do.
`tests/interop/` has a test of each such assumption, which fails when the library changes.
"""
