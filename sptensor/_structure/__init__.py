"""The primitives on storage that operations are built from."""
