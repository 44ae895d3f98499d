"""The kernels of the best SIMD tier that this processor runs, or of the one asked for.

Only the direct solver has an AVX-512 build, which serves unless a tier is asked for. On a Zen 4,
64-byte vectors made products and row sums up to 1.3 times as fast on rows of 1 kB, but some narrow
ones nearly twice as slow, and gained nothing on average. On an Emerald Rapids Xeon they did not
speed up the product with a dense matrix either.
"""

import os
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from sptensor._core.runtime.cpu import RUNS_AVX512, TIERS

if TYPE_CHECKING:
    from sptensor._core.direct import numeric
    from sptensor._core.kernels.simd import (
        argminmax,
        axis_reduce,
        binning,
        dense_semiring,
        densify,
        edges,
        grouped,
        guarded,
        merge_path,
        messages,
        mttkrp,
        radix_sort,
        ranges,
        scatter,
        scatter_product,
        sddmm,
        segments,
        selection,
        spmm,
        structured,
        sweep,
        totals,
    )

__all__ = [
    "TIER",
    "argminmax",
    "axis_reduce",
    "binning",
    "dense_semiring",
    "densify",
    "edges",
    "grouped",
    "guarded",
    "merge_path",
    "messages",
    "mttkrp",
    "numeric",
    "radix_sort",
    "ranges",
    "scatter",
    "scatter_product",
    "sddmm",
    "segments",
    "selection",
    "spmm",
    "structured",
    "sweep",
    "totals",
]

TIER = os.environ.get("SPTENSOR_SIMD") or TIERS[-1]
if TIER not in TIERS:
    raise ImportError(
        f"SPTENSOR_SIMD is {TIER!r}, but this build on this processor runs {' and '.join(TIERS)}"
    )
SOLVER_TIER = "x86-64-v4" if RUNS_AVX512 and not os.environ.get("SPTENSOR_SIMD") else TIER


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    tier = SOLVER_TIER if name == "numeric" else TIER
    return import_module(f"sptensor._core.kernels.{tier.replace('-', '_')}.{name}")
