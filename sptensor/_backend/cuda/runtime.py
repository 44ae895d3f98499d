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
def gpu_count() -> int:
    """Return the number of usable GPUs, or raise a RuntimeError that says why there are none."""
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


def require(function: str, gpu: int | None) -> None:
    """Raise RuntimeError unless this GPU is usable. None stands for any GPU."""
    try:
        count = gpu_count()
        if gpu is not None and gpu >= count:
            raise RuntimeError(f"there is no such device: the last CUDA device is cuda:{count - 1}")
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
