"""Pivots for the rows whose diagonal is weak, from a matching of greatest product.

Duff and Koster, "On algorithms for permuting large entries to the diagonal of a sparse matrix",
SIAM J. Matrix Anal. Appl. 22, 2001.
"""

import numpy as np

from sptensor._arrays.holder import wrap
from sptensor._core.kernels.matching import assign
from sptensor._typing import Array
from sptensor.linalg._direct.matrix import Matrix


def try_pairs(a: Matrix) -> Array | None:
    """Pair each weak row with a strong one whose elimination adds much to its diagonal.

    That keeps a saddle-point matrix symmetric. Each row of the result is (strong, weak).
    """
    survey = a.survey
    weak = np.flatnonzero(survey.is_weak)
    if 2 * len(weak) > a.size:
        return None
    links = abs(wrap(a.rows)[weak]).sqrt()
    mirrored = abs(wrap(a.transposed.rows)[weak]).sqrt() if a.kind == "general" else links
    links = links * mirrored
    with np.errstate(all="ignore"):
        costs = np.log(survey.diagonal[links.indices]) - 2 * np.log(links.data, dtype=float)
    # Two weak rows that share both their partners may cancel, so unshared ones are preferred.
    costs += 4 * np.log(np.bincount(links.indices)[links.indices])
    costs[survey.is_weak[links.indices] | ~np.isfinite(costs)] = np.inf
    strong = np.empty(len(weak), np.int32)
    if not assign(strong, costs, links.indices, links.indptr, a.size):
        return None
    return np.stack([strong, weak], axis=1, dtype=np.int32)


def try_matching(a: Matrix) -> tuple[Array, Array] | None:
    """Return the row to put in each place, and the binary exponents that scale the rows.

    Each diagonal entry is then about the largest in its column. There is no such order if the
    pattern is singular.
    """
    data, indices, indptr = a.transposed.parts
    with np.errstate(divide="ignore"):
        costs = -np.log2(np.maximum(abs(data.real), abs(data.imag)), dtype=float)
    rows, prices = np.empty(a.size, np.int32), np.empty(a.size)
    if not assign(rows, costs, indices, indptr, a.size, prices):
        return None
    return rows, np.rint(prices).astype(np.int32)
