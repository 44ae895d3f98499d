"""A stand-in for CuPy 14 in the host's memory, for the host build of the GPU kernels.

It offers only what sptensor uses, and refuses what CuPy refuses or gets wrong: NumPy arrays as
operands, arrays of another device than the current one, complex32, a ufunc loop that the
installed CuPy lacks, and float32 subnormals in a ufunc. New memory holds garbage, and lies between
guards that `check_guards` inspects.
"""

import ast
import ctypes
import itertools
import math
import operator
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

__version__ = "14.0.0"
DEVICES = 2

_GUARD, _GARBAGE = 512, 0xA5
_addresses = itertools.count(0x1000, 0x10)
state = SimpleNamespace(device=0, blocks=[], allocations_left=math.inf, allocator=None, calls=[])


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


@contextmanager
def _using_allocator(allocator):
    before, state.allocator = state.allocator, allocator
    try:
        yield
    finally:
        state.allocator = before


_streams = [[Stream(null=True)] for _ in range(DEVICES)]
cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    UnownedMemory=lambda ptr, size, owner, device_id: SimpleNamespace(
        ptr=ptr, size=size, _owner=owner, device_id=device_id
    ),
    MemoryPointer=lambda mem, offset: SimpleNamespace(mem=mem, offset=offset),
    using_allocator=_using_allocator,
    get_current_stream=lambda: _streams[state.device][-1],
    runtime=SimpleNamespace(getDevice=lambda: state.device),
)


def _basic(key):
    parts = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(part, int | slice) or part is ... or part is None for part in parts):
        raise NotImplementedError("the stand-in has only basic indexing")
    return parts if ... in parts else (*parts, ...)  # CuPy gives arrays, never scalars.


class ndarray:
    __slots__ = ("__weakref__", "_gpu", "_host", "_mem")

    def __init__(self, shape, dtype, memptr, strides=None):
        mem = self._mem = memptr.mem
        block = (ctypes.c_char * mem.size).from_address(mem.ptr)
        block.owner = mem._owner
        self._host, self._gpu = (
            np.ndarray(shape, dtype, block, memptr.offset, strides),
            mem.device_id,
        )

    def _viewed_as(self, host):
        return _around(host, self._gpu, self._mem)

    shape, strides, dtype, ndim, size, itemsize, nbytes = (
        property(operator.attrgetter(f"_host.{name}"))
        for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes")
    )

    @property
    def device(self):
        return Device(self._gpu)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data if self.size else 0, mem=self._mem)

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
        return self._viewed_as(self._host[_basic(key)])

    def __setitem__(self, key, value):
        if not isinstance(value, ndarray) or value.dtype != self.dtype:
            raise ValueError("the stand-in assigns only its own arrays, of the same dtype")
        self._here()[_basic(key)] = value._here()

    def __dlpack_device__(self):
        return 2, self._gpu

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return self._host

    def view(self, dtype=None):
        return self._viewed_as(self._host.view(dtype or self.dtype))

    def transpose(self, *axes):
        return self._viewed_as(self._host.transpose(*axes))

    def reshape(self, *shape):
        result = self._host.reshape(*shape)
        if self.size and not np.may_share_memory(result, self._host):
            return self.copy().reshape(*shape)
        return self._viewed_as(result)

    def copy(self, order="C"):
        assert order == "C"
        return array(self._here())

    def round(self, decimals=0):
        if self.dtype.name == "bfloat16":
            raise TypeError("Wrong type of arguments for cupy_round")
        return array(self._here().round(decimals))

    def set(self, source):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        self._here()[...] = source

    def get(self):
        return self._host.copy()


def _around(host, gpu, mem=None):
    array = object.__new__(ndarray)
    array._host, array._gpu, array._mem = host, gpu, mem
    return array


def empty(shape, dtype):
    state.calls.append("allocate")
    dtype = np.dtype(dtype)
    if dtype.name == "complex32" or dtype.kind in "OSU" or not dtype.isnative:
        raise ValueError(f"Unsupported dtype {dtype}")
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * dtype.itemsize
    state.allocations_left -= 1
    if size > 1 << 30 or state.allocations_left < 0:
        raise OutOfMemoryError(f"Out of memory allocating {size} bytes")
    if state.allocator:
        out = ndarray(shape, dtype, state.allocator(size))
        out._host.reshape(-1).view(np.uint8).fill(_GARBAGE)
        return out
    block = np.full(size + 3 * _GUARD, _GARBAGE, np.uint8)
    start = _GUARD + -block.ctypes.data % _GUARD
    state.blocks.append((block[:start], block[start + size :]))
    return _around(block[start : start + size].view(dtype).reshape(shape), state.device)


def check_guards():
    """Fail if anything wrote outside an array's bounds since the last call."""
    blocks, state.blocks, state.calls = state.blocks, [], []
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
    return source._viewed_as(np.broadcast_to(source._host, shape))


def from_dlpack(source):
    state.calls.append("from_dlpack")
    _, gpu = source.__dlpack_device__()
    with Device(gpu):
        stream = cuda.get_current_stream().ptr or 1
        return _around(source.__dlpack__(stream=stream, max_version=(1, 0), copy=None), gpu)


def _ufunc(ufunc, loops):
    def call(*operands):
        if any(isinstance(x, np.ndarray) for x in operands):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        given = [x._here() if isinstance(x, ndarray) else x for x in operands]
        # CuPy takes the first loop to which every operand casts safely.
        fitting = [
            loop.split("->")
            for loop in loops
            if not {*loop} & {*"EV"} and all(map(np.can_cast, [x.dtype for x in given], loop))
        ]
        if not fitting:
            raise TypeError(f"Wrong type of arguments for cupy_{ufunc.__name__}")
        inputs, outputs = fitting[0]
        with np.errstate(all="ignore"):
            results = ufunc(*(x.astype(code) for x, code in zip(given, inputs, strict=True)))
        results = [*map(np.array, results if ufunc.nout > 1 else [results], outputs)]
        for result in results:
            if result.dtype == np.float32:
                result[abs(result) < np.finfo(np.float32).tiny] *= 0
        return tuple(map(array, results)) if ufunc.nout > 1 else array(results[0])

    return call


def take_ufuncs_from_cupy():
    """Offer the loops of the real CuPy, whose tables load without a GPU."""
    code = (
        "import cupy; print({k: v.types for k, v in vars(cupy).items() if type(v) is cupy.ufunc})"
    )
    loops = ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], text=True))
    for ufunc in vars(np).values():
        if isinstance(ufunc, np.ufunc) and ufunc.__name__ in loops:
            globals()[ufunc.__name__] = _ufunc(ufunc, loops[ufunc.__name__])
