"""Scatter and sparse products on PyTorch's tensors, with gradients.

An index out of range raises an error, even in a sparse tensor that PyTorch did not check. Such
tensors can change unseen, so they are validated on every forward pass, as are BSR, DIA, DOK and LIL
arrays. Any other array of sptensor, or a `~sptensor.ScatterPlan`, is validated, sorted and
transposed only once. That takes up to three more indices and two more values for each entry and
each order that is used, until the array's indices change or it is freed.

A sparse array's values are copied, so writing to it between the forward and backward passes does
not change the gradient. A dense operand made by ``torch.from_numpy`` is not guarded, as in PyTorch.
On Linux the kernels borrow PyTorch's OpenMP threads, up to `sptensor.set_num_threads`. If PyTorch
has only one, they use sptensor's own.

**Transforms.** Derivatives of any order work with dual tensors, and with ``torch.func``'s ``grad``,
``vjp``, ``jvp``, ``jacrev``, ``jacfwd``, ``hessian`` and ``vmap``, nested in any way. ``vmap``
makes one call for a batch of a scatter's values, of ``b`` in a sum or mean, or of any dense operand
of `einsum`, and loops over other batches. ``torch.compile(fullgraph=True)`` works with sptensor's
arrays and plans once this module is imported, and reads them again on each call. PyTorch cannot
compile a sparse tensor, give it a tangent, or fill in ``grad`` of a CSC tensor, so use one of
sptensor's arrays and differentiate ``values``.

**On a GPU,** `einsum` is refused, heads are a loop, `scatter_softmax` is composed of scatters and
gathers, and a minimum or maximum in `spmm` writes out every term. Memory comes from PyTorch's
allocator. CUDA graphs leave the operators out.
"""

from sptensor._arguments.extras import require as _require

_require("torch", "torch")

from sptensor.torch._einsum import einsum  # noqa: E402
from sptensor.torch._products import sampled_matmul, spmm  # noqa: E402
from sptensor.torch._propagate import propagate  # noqa: E402
from sptensor.torch._scatter import scatter, scatter_softmax  # noqa: E402

__all__ = ["einsum", "propagate", "sampled_matmul", "scatter", "scatter_softmax", "spmm"]
