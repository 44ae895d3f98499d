"""What the GPU tests run on: a real GPU, or the host build that SPTENSOR_HOST_KERNELS names."""

import importlib.util
import os
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import sptensor as st
from sptensor._backend.cuda import runtime
from support import host_cupy
from support.samples import COMPLEX32, DTYPES, assert_same_bits, wide

HOST_KERNELS = os.environ.get("SPTENSOR_HOST_KERNELS")
# The entries of the binding that take arrays.
LAUNCHES = [
    *("add_atomically", "cast", "compare_neighbours", "dot_rows", "extremes", "flatten", "fold"),
    *("mark_nonzero", "search", "select", "sort", "take", "unflatten"),
]

every_gpu_dtype = pytest.mark.parametrize(
    "dtype", [dtype for dtype in DTYPES if dtype not in COMPLEX32], ids=str
)


def _checking(kernel):
    """Check that each launch uses the current stream, and arrays on the current device."""

    def launch(stream, *args):
        host_cupy.state.calls.append(kernel.__name__)
        assert stream == host_cupy.cuda.get_current_stream().ptr
        for arg in args:
            array = getattr(arg, "array", arg)
            if isinstance(array, host_cupy.ndarray):
                assert array.device.id == host_cupy.state.device
        return kernel(stream, *args)

    return launch


def _require(function, gpu):
    if gpu is not None and gpu >= host_cupy.DEVICES:
        raise RuntimeError(f"{function}: the stand-in has no such CUDA device")


def install_host_build():
    name = "sptensor._backend.cuda.binding"
    built = importlib.util.module_from_spec(
        spec := importlib.util.spec_from_file_location(name, HOST_KERNELS)
    )
    spec.loader.exec_module(built)
    binding = ModuleType(name)
    for key, value in vars(built).items():
        launches = key in LAUNCHES
        if not key.startswith("_"):
            setattr(binding, key, _checking(value) if launches else value)
    host_cupy.take_ufuncs_from_cupy()
    sys.modules.update({name: binding, "cupy": host_cupy, "cupyx": None})
    runtime.require = _require


def calls_of(function):
    """Return the names of the kernels, allocations and imports that the host build sees."""
    host_cupy.state.calls = []
    function()
    return host_cupy.state.calls


def disguise_tensors(torch, gpu, monkeypatch):
    """Make PyTorch's CPU tensors pass for tensors on the stand-in GPU."""
    for name, value in {
        "is_cuda": True,
        "is_cpu": False,
        "__dlpack_device__": lambda self: (2, gpu.number),
    }.items():
        monkeypatch.setattr(torch.Tensor, name, value, raising=False)
    stream = SimpleNamespace(cuda_stream=0, synchronize=lambda: None)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)

    def from_dlpack(array):
        lent = SimpleNamespace(__array_interface__=array._host.__array_interface__, owner=array)
        return torch.from_numpy(np.asarray(lent))

    monkeypatch.setattr(torch, "from_dlpack", from_dlpack)
    return stream


class Gpu:
    """The last GPU. Where there are several, that is not the current one."""

    def __init__(self):
        self.cupy = importlib.import_module("cupy")
        self.number = (host_cupy.DEVICES if HOST_KERNELS else st.cuda.device_count()) - 1
        self.name = f"cuda:{self.number}"

    def current(self):
        return self.cupy.cuda.Device(self.number)

    def put(self, x):
        """Copy a dense or sparse array, or a tuple of them, to the GPU."""
        if isinstance(x, tuple):
            return tuple(map(self.put, x))
        if st.issparse(x):
            return x.to_device(self.name)
        x = np.asarray(x)
        with self.current():
            return self.cupy.array(x.reshape(-1), blocking=True).reshape(x.shape)

    def get(self, x):
        if st.issparse(x):
            assert x.device == self.name
            return x.to_device("cpu")
        assert isinstance(x, self.cupy.ndarray)
        assert x.device.id == self.number
        with self.current():
            return x.get()

    def assert_matches(self, got, expected):
        """A result on the GPU has the bits of the CPU's, apart from NaN signs and payloads."""
        if not st.issparse(expected):
            assert_same_bits(_with_plain_nans(self.get(got)), _with_plain_nans(expected))
            return
        assert (type(got), got.shape) == (type(expected), expected.shape)
        assert got.has_canonical_format == expected.has_canonical_format
        got.check_format()
        pairs = zip(_stored(got), _stored(expected), strict=True)
        for part, wanted in pairs:
            self.assert_matches(part, wanted)


def _stored(a):
    return (a.data, *a.coords) if a.format == "coo" else (a.data, a.indices, a.indptr)


def _with_plain_nans(array):
    array = np.array(array, order="C")
    kind = wide(array.dtype).kind
    if kind in "fc":
        parts = array.reshape(-1).view(array.real.dtype) if kind == "c" else array
        parts[np.isnan(parts)] = np.nan
    return array


def skewed_index(count, size, seed=0):
    """One row takes about half, another an eighth, and some rows stay empty."""
    rng = np.random.default_rng(seed)
    index, luck = rng.integers(0, size // 2, count) * 2, rng.random(count)
    return np.where(luck < 0.5, 3, np.where(luck < 0.625, size - 1, index))


class Lent:
    """A foreign array that supports only DLPack, and records the streams passed to it."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, **options):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream, **options)
