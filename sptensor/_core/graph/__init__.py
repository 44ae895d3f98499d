"""Graph algorithms, each in a header that names its paper."""
