"""The CPU and CUDA backends, which implement `protocol.Backend`. No other layer tests devices."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sptensor._backend.cpu import backend as _cpu
from sptensor._backend.protocol import Backend
from sptensor._core.storage import set_backends


class _LazyCudaBackend:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("sptensor._backend.cuda.backend"), name)


if TYPE_CHECKING:
    from sptensor._backend.cuda import backend as _cuda
else:
    _cuda = _LazyCudaBackend()

CPU: Backend = _cpu
CUDA: Backend = _cuda
set_backends(CPU, CUDA)
