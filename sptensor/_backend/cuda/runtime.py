"""Whether a GPU can be used, and if not, what is missing."""

from functools import cache
from importlib import import_module
from types import ModuleType


def _binding() -> ModuleType:
    try:
        return import_module("sptensor._backend.cuda.binding")
    except ModuleNotFoundError:
        raise RuntimeError("sptensor was built without CUDA") from None
    except ImportError as error:
        raise RuntimeError(f"sptensor's CUDA build does not load: {error}") from None


def _check_cupy() -> None:
    advice = "install sptensor[cuda]"
    try:
        version = import_module("cupy").__version__
    except Exception as error:
        raise RuntimeError(
            f"CuPy, which CUDA needs, cannot be imported ({error}); {advice}"
        ) from None
    if int(version.split(".")[0]) < 14:
        raise RuntimeError(f"CUDA needs CuPy 14 or later, but it is {version}; {advice}")


@cache
def _probe(gpu: int) -> None:
    """Run one kernel of ours and one of CuPy's, since either may fail to compile for this GPU."""
    binding, arrays = _binding(), import_module("sptensor._backend.cuda.arrays")
    try:
        with arrays.Device(gpu):
            binding.probe(arrays.stream())
    except (RuntimeError, MemoryError) as error:
        raise RuntimeError(
            f"this build, for {binding.BUILT_FOR}, cannot run a kernel on the GPU ({error}); "
            "see the build option gpu_architectures"
        ) from None
    try:
        with arrays.Device(gpu):
            arrays.copy_array(arrays.scratch(4)[::2])
    except Exception as error:
        raise RuntimeError(
            f"CuPy cannot compile a kernel ({error}); install sptensor[cuda]"
        ) from None


@cache
def _device_count() -> int:
    binding = _binding()
    needed, driver = binding.versions()
    if driver is None:
        raise RuntimeError("no CUDA driver is installed")
    try:
        count = binding.device_count()
    except RuntimeError as error:
        raise RuntimeError(
            f"the CUDA {driver} driver does not work with this CUDA {needed} build ({error})"
        ) from None
    if not count:
        raise RuntimeError("the CUDA driver finds no device")
    _check_cupy()
    return count


def gpu_count(gpu: int | None = None) -> int:
    """Return the number of GPUs, or raise a RuntimeError that says why this one is not usable.

    Only that one, by default the current one, is tried: a trial takes memory on it for good.
    """
    count = _device_count()
    if gpu is None:
        gpu = import_module("sptensor._backend.cuda.arrays").current_gpu()
    elif gpu >= count:
        raise RuntimeError(f"there is no such device: the last CUDA device is cuda:{count - 1}")
    _probe(gpu)
    return count


def require(function: str, gpu: int | None) -> None:
    """Raise RuntimeError unless this GPU is usable. None stands for the current one."""
    try:
        gpu_count(gpu)
    except RuntimeError as error:
        name = "cuda" if gpu is None else f"cuda:{gpu}"
        raise RuntimeError(f"{function}: cannot use {name}, as {error}") from None


def describe_build() -> str:
    try:
        binding = _binding()
        return f"{binding.versions()[0]}, for {binding.BUILT_FOR}"
    except RuntimeError as error:
        return f"no: {error}"


def describe_gpus() -> str:
    try:
        return str(gpu_count())
    except RuntimeError as error:
        return f"0, as {error}"
