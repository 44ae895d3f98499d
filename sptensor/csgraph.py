"""The graph algorithms of `scipy.sparse.csgraph`, for sptensor's arrays.

Every public name of SciPy's module is here, with SciPy's signature and docstring. A function checks
its arguments, and works on a copy of the graph in CSR format. There duplicates are summed, and
explicit zeros stay edges unless they are False or padding. Sparse results are sptensor's arrays.
This module needs SciPy.

These run sptensor's own kernels, on all threads. They choose as SciPy does among equally short
paths and equally light trees, and number the components as it does:

- ``dijkstra``, and ``shortest_path`` where it uses that. The threads share out the sources. With
  ``unweighted=True``, each runs 64 breadth-first searches at once;
- ``connected_components``, except for the strong components of a directed graph;
- ``minimum_spanning_tree``. Its edges of weight zero stay in the tree, as explicit zeros.

In a dense graph, every finite element other than zero is an edge.
``min_weight_full_bipartite_matching`` drops explicit zeros with a warning. It,
``maximum_bipartite_matching`` and ``structural_rank`` also run our kernels, since SciPy's can
take exponential time, and it may choose another of several equally good matchings.

Input that would crash SciPy's code, hang it or mislead it raises an error:

- a node that is out of range, or not a whole number;
- complex weights, wherever weights are read, except in ``laplacian``;
- a negative weight in Dijkstra's algorithm, for which there are ``johnson`` and ``bellman_ford``;
- negative weights in the other shortest paths, if the sizes of the weights span about 290 powers of
  ten;
- predecessors with a cycle, in ``reconstruct_path`` and ``construct_dist_matrix``;
- a negative capacity in ``maximum_flow``, or a flow that may not fit in int32;
- NaN or an infinitely good weight in ``min_weight_full_bipartite_matching``;
- degrees that the integer dtype of ``laplacian`` cannot hold. Bool and unsigned graphs give int64.
"""

import inspect as _inspect
from importlib import import_module as _import_module
from typing import Any as _Any

from sptensor._arguments.extras import require as _require
from sptensor._interop.borrow import borrow as _borrow

_scipy = _require("scipy.sparse.csgraph", "scipy")
_graphs = _import_module("sptensor._interop.graphs")
__all__ = list(_scipy.__all__)


def _adapted(member: _Any) -> _Any:
    return member if _inspect.isclass(member) else _borrow(__name__, member, _graphs.answer)


globals().update({name: _adapted(getattr(_scipy, name)) for name in __all__})
