"""Ordinary programs that use SciPy's or PyTorch's sparse code, mostly through other libraries.

None mentions sptensor. Each leaves its input unchanged, and returns an array that does not depend
on the signs of eigenvectors or the numbering of clusters. At scale 1 it takes a few seconds.
"""

from . import equations, graphs, learning, networks  # noqa: F401
from .inputs import PROGRAMS

__all__ = ["PROGRAMS"]
