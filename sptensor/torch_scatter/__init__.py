"""The functions of the ``torch_scatter`` package, for any version of PyTorch.

A port is one changed import. ``python -m sptensor run`` needs none: there ``import torch_scatter``
gives this module, unless the real package is installed.

Derivatives of any order work, as do ``torch.func`` and ``torch.compile``. TorchScript does not,
nor forward mode through a product, nor the second derivative of a product with two zero factors.
As after ``Tensor.numpy``, a CPU tensor that a call has read or returned may refuse to grow with
``resize_``, so resize a clone.

On the CPU, an index along one axis goes to sptensor's kernels. PyTorch's own operators answer small
calls, products, any other index, and other devices. On a GPU the index is checked first, which
waits for it. With ``torch.use_deterministic_algorithms(True)``, large calls there use sptensor's
CUDA build if it is installed.

**Differences from the package.** Each replaces a crash or a wrong number.

- An index out of range is an IndexError, and a malformed ``indptr`` a ValueError. ``out`` is then
  unchanged. The index of a ``_coo`` function need not be sorted, and any index may be int32.
- A minimum or maximum is NaN if its group holds one, and infinite if its group is, as in PyTorch.
  The package skips NaN, and gives 0 as the maximum of ``-inf``. `scatter_logsumexp` keeps NaN
  and ``inf`` too.
- Half types are added and counted in higher precision, and rounded once.
- The product of an empty group is 1, even if the whole source is empty.
- Gradients are right at a zero factor of a product, are 0 and not NaN where a standard deviation
  is 0, and reach the former values of ``out``.
"""

import sys as _sys

from sptensor._arguments.extras import require as _require

_require("torch", "torch")

from sptensor.torch_scatter import _composite as composite  # noqa: E402
from sptensor.torch_scatter import _index as utils  # noqa: E402
from sptensor.torch_scatter import _scatter, _segment_coo, _segment_csr  # noqa: E402
from sptensor.torch_scatter._composite import (  # noqa: E402
    scatter_log_softmax,
    scatter_logsumexp,
    scatter_softmax,
    scatter_std,
)
from sptensor.torch_scatter._scatter import (  # noqa: E402
    scatter,
    scatter_add,
    scatter_max,
    scatter_mean,
    scatter_min,
    scatter_mul,
    scatter_sum,
)
from sptensor.torch_scatter._segment_coo import (  # noqa: E402
    gather_coo,
    segment_add_coo,
    segment_coo,
    segment_max_coo,
    segment_mean_coo,
    segment_min_coo,
    segment_sum_coo,
)
from sptensor.torch_scatter._segment_csr import (  # noqa: E402
    gather_csr,
    segment_add_csr,
    segment_csr,
    segment_max_csr,
    segment_mean_csr,
    segment_min_csr,
    segment_sum_csr,
)

__version__ = "2.1.2"  # The release of the package whose interface this is.

__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]

# Programs also import from the package's submodules.
_SUBMODULES = {
    "composite": composite,
    "composite.logsumexp": composite,
    "composite.softmax": composite,
    "composite.std": composite,
    "scatter": _scatter,
    "segment_coo": _segment_coo,
    "segment_csr": _segment_csr,
    "utils": utils,
}


def _register_as(package: str) -> None:
    _sys.modules[package] = _sys.modules[__name__]
    _sys.modules.update({f"{package}.{name}": module for name, module in _SUBMODULES.items()})


_register_as(__name__)
