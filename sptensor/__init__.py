"""Fast, checked and reproducible sparse arrays of any rank."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

try:
    from sptensor._core.runtime.cpu import VERSION as __version__
except ModuleNotFoundError as _error:
    if _error.name != "sptensor._core.runtime.cpu":
        raise
    raise ImportError(
        f"sptensor was imported from its source tree, {__path__[0]}, which holds no compiled "
        "code. Install it with `pip install .` and start Python in another folder, or with -P."
    ) from None

from sptensor import checks, cuda, testing  # noqa: F401
from sptensor._api import left_out as _left_out
from sptensor._api.axes import (
    broadcast_to,
    expand_dims,
    matrix_transpose,
    moveaxis,
    permute_dims,
    squeeze,
    swapaxes,
)
from sptensor._api.compare import array_equal
from sptensor._api.conversion import asarray, issparse, sparse_tensor
from sptensor._api.creation import diags_array, eye_array, find, random_array, tril, triu, zeros
from sptensor._api.index_dtypes import get_index_dtype, safely_cast_index_arrays
from sptensor._api.lines import normalize, topk
from sptensor._api.plans import AssemblyPlan, ScatterPlan
from sptensor._api.products import einsum, matmul, sampled_matmul, tensordot
from sptensor._api.scatter import scatter_add, scatter_reduce, scatter_softmax, sparse_to_dense
from sptensor._api.settings import get_num_threads, set_num_threads, show_config
from sptensor._api.stacking import (
    block_array,
    block_diag,
    concatenate,
    hstack,
    kron,
    kronsum,
    stack,
    vstack,
)
from sptensor._arguments.messages import SparseEfficiencyWarning, SparseWarning
from sptensor._arrays.base import sparray
from sptensor._arrays.compressed import csc_array, csr_array
from sptensor._arrays.converted.bsr import bsr_array
from sptensor._arrays.converted.dia import dia_array
from sptensor._arrays.converted.dok import dok_array
from sptensor._arrays.converted.lil import lil_array
from sptensor._arrays.coo import coo_array
from sptensor._interop import hooks as _hooks  # noqa: F401
from sptensor._interop.accelerate import switch as _switch
from sptensor._interop.accelerate.switch import accelerate
from sptensor._interop.plot import spy

if _TYPE_CHECKING:
    from sptensor._io.containers.npz import save_npz
    from sptensor._io.reading import list_arrays, read, read_labels
    from sptensor._io.tables.edges import read_edges
    from sptensor._io.tables.reading import from_table
    from sptensor._io.tables.writing import to_table
    from sptensor._io.text.matrix_market import mminfo, mmread, mmwrite
    from sptensor._io.text.tns import read_tns, write_tns
    from sptensor._io.writing import write
    from sptensor._load_npz import load_npz

__all__ = [
    "AssemblyPlan",
    "ScatterPlan",
    "SparseEfficiencyWarning",
    "SparseWarning",
    "__version__",
    "accelerate",
    "array_equal",
    "asarray",
    "block_array",
    "block_diag",
    "broadcast_to",
    "bsr_array",
    "checks",
    "concatenate",
    "coo_array",
    "csc_array",
    "csr_array",
    "dia_array",
    "diags_array",
    "dok_array",
    "einsum",
    "expand_dims",
    "eye_array",
    "find",
    "from_table",
    "get_index_dtype",
    "get_num_threads",
    "hstack",
    "issparse",
    "kron",
    "kronsum",
    "lil_array",
    "list_arrays",
    "load_npz",
    "matmul",
    "matrix_transpose",
    "mminfo",
    "mmread",
    "mmwrite",
    "moveaxis",
    "normalize",
    "permute_dims",
    "random_array",
    "read",
    "read_edges",
    "read_labels",
    "read_tns",
    "safely_cast_index_arrays",
    "sampled_matmul",
    "save_npz",
    "scatter_add",
    "scatter_reduce",
    "scatter_softmax",
    "set_num_threads",
    "show_config",
    "sparray",
    "sparse_tensor",
    "sparse_to_dense",
    "spy",
    "squeeze",
    "stack",
    "swapaxes",
    "tensordot",
    "testing",
    "to_table",
    "topk",
    "tril",
    "triu",
    "vstack",
    "write",
    "write_tns",
    "zeros",
]

# The file formats would add a quarter to the time of importing, so they wait for their first use.
_IO_MODULES = {
    "from_table": "_io.tables.reading",
    "list_arrays": "_io.reading",
    "load_npz": "_load_npz",
    "mminfo": "_io.text.matrix_market",
    "mmread": "_io.text.matrix_market",
    "mmwrite": "_io.text.matrix_market",
    "read": "_io.reading",
    "read_edges": "_io.tables.edges",
    "read_labels": "_io.reading",
    "read_tns": "_io.text.tns",
    "save_npz": "_io.containers.npz",
    "to_table": "_io.tables.writing",
    "write": "_io.writing",
    "write_tns": "_io.text.tns",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> _Any:
    if name in _IO_MODULES:
        module = _importlib.import_module(f"{__name__}.{_IO_MODULES[name]}")
        return globals().setdefault(name, getattr(module, name))
    if name in ("load_ipython_extension", "unload_ipython_extension"):  # For IPython alone.
        return getattr(_switch, name)
    # These are large or need extras, so they wait until they are asked for.
    if name not in ("array_api", "csgraph", "dask", "linalg", "torch", "torch_scatter"):
        advice = _left_out.advice_for(name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{advice}")
    return _importlib.import_module(f"{__name__}.{name}")
