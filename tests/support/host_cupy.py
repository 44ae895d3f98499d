"""A stand-in for CuPy 14 in the host's memory, for the host build of the GPU kernels.

It offers only what sptensor uses, and refuses what CuPy refuses or gets wrong: NumPy arrays as
operands, arrays of another device than the current one, complex32, and float32 subnormals in a
ufunc. New memory holds garbage, and lies between guards that `check_guards` inspects.
"""

import itertools
import math
import operator
from types import SimpleNamespace

import numpy as np

__version__ = "14.0.0"
DEVICES = 2

_GUARD, _GARBAGE = 512, 0xA5
_addresses = itertools.count(0x1000, 0x10)
state = SimpleNamespace(device=0, blocks=[], allocations_left=math.inf)


class OutOfMemoryError(MemoryError):
    pass


class Device:
    def __init__(self, number):
        self.id, self._previous = operator.index(number), []

    def __enter__(self):
        if not 0 <= self.id < DEVICES:
            raise RuntimeError("cudaErrorInvalidDevice")
        self._previous.append(state.device)
        state.device = self.id
        return self

    def __exit__(self, *error):
        state.device = self._previous.pop()


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(_addresses)

    def __enter__(self):
        _streams[state.device].append(self)
        return self

    def __exit__(self, *error):
        _streams[state.device].pop()

    def synchronize(self):
        """Nothing to wait for: host kernels run synchronously."""


_streams = [[Stream(null=True)] for _ in range(DEVICES)]
cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=lambda: _streams[state.device][-1],
    runtime=SimpleNamespace(getDevice=lambda: state.device),
)


def _basic(key):
    parts = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(part, int | slice) or part is ... or part is None for part in parts):
        raise NotImplementedError("the stand-in has only basic indexing")
    return parts if ... in parts else (*parts, ...)  # CuPy gives arrays, never scalars.


class ndarray:
    __slots__ = ("_gpu", "_host")

    def __init__(self, host, gpu):
        self._host, self._gpu = host, gpu

    shape, strides, dtype, ndim, size, itemsize, nbytes = (
        property(operator.attrgetter(f"_host.{name}"))
        for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes")
    )

    @property
    def device(self):
        return Device(self._gpu)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data if self.size else 0)

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def T(self):
        return self.transpose()

    def _here(self):
        if self._gpu != state.device:
            raise ValueError(f"the array is on device {self._gpu}, but {state.device} is current")
        return self._host

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __bool__(self):
        raise NotImplementedError("this would wait for the GPU")

    def __eq__(self, other):
        raise NotImplementedError("the stand-in has no operators")

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, key):
        return ndarray(self._host[_basic(key)], self._gpu)

    def __setitem__(self, key, value):
        if not isinstance(value, ndarray) or value.dtype != self.dtype:
            raise ValueError("the stand-in assigns only its own arrays, of the same dtype")
        self._here()[_basic(key)] = value._here()

    def __dlpack_device__(self):
        return 2, self._gpu

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self._host

    def view(self, dtype=None):
        return ndarray(self._host.view(dtype or self.dtype), self._gpu)

    def transpose(self, *axes):
        return ndarray(self._host.transpose(*axes), self._gpu)

    def reshape(self, *shape):
        result = self._host.reshape(*shape)
        if self.size and not np.may_share_memory(result, self._host):
            return self.copy().reshape(*shape)
        return ndarray(result, self._gpu)

    def copy(self, order="C"):
        assert order == "C"
        return array(self._here())

    def round(self, decimals=0):
        return array(self._here().round(decimals))

    def get(self):
        return self._host.copy()


def empty(shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.name == "complex32" or dtype.kind in "OSU" or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * dtype.itemsize
    state.allocations_left -= 1
    if size > 1 << 30 or state.allocations_left < 0:
        raise OutOfMemoryError(f"Out of memory allocating {size} bytes")
    block = np.full(size + 3 * _GUARD, _GARBAGE, np.uint8)
    start = _GUARD + -block.ctypes.data % _GUARD
    state.blocks.append((block[:start], block[start + size :]))
    return ndarray(block[start : start + size].view(dtype).reshape(shape), state.device)


def check_guards():
    """Fail if anything wrote outside an array's bounds since the last call."""
    blocks, state.blocks = state.blocks, []
    assert all((guard == _GARBAGE).all() for guards in blocks for guard in guards)


def zeros(shape, dtype):
    out = empty(shape, dtype)
    out._host[...] = 0
    return out


def array(source, *, blocking=False):
    assert isinstance(source, np.ndarray)
    out = empty(source.shape, source.dtype)
    out._host[...] = source
    return out


def broadcast_to(source, shape):
    return ndarray(np.broadcast_to(source._host, shape), source._gpu)


def from_dlpack(source):
    _, gpu = source.__dlpack_device__()
    with Device(gpu):
        stream = cuda.get_current_stream().ptr or 1
        return ndarray(source.__dlpack__(stream=stream, max_version=(1, 0), copy=None), gpu)


def _ufunc(ufunc):
    def call(*operands):
        if any(isinstance(x, np.ndarray) for x in operands):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        result = np.asarray(ufunc(*(x._here() if isinstance(x, ndarray) else x for x in operands)))
        if result.dtype == np.float32:
            result[abs(result) < np.finfo(np.float32).tiny] = 0
        return array(result)

    return call


for _name in (
    "absolute",
    "conjugate",
    "divide",
    "greater",
    "isnan",
    "maximum",
    "multiply",
    "negative",
    "power",
    "sqrt",
    "square",
):
    globals()[_name] = _ufunc(getattr(np, _name))
