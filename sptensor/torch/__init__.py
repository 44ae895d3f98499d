"""Scatter and sparse products on PyTorch's tensors, with gradients."""

from sptensor._arguments.extras import require as _require

_require("torch", "torch")

from sptensor.torch._einsum import einsum  # noqa: E402
from sptensor.torch._products import sampled_matmul, spmm  # noqa: E402
from sptensor.torch._scatter import scatter, scatter_softmax  # noqa: E402

__all__ = ["einsum", "sampled_matmul", "scatter", "scatter_softmax", "spmm"]
