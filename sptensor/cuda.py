"""Whether sptensor can use a GPU. `show_config` says why, if it cannot."""

from sptensor._backend.cuda import runtime as _runtime

__all__ = ["device_count", "is_available"]


def device_count() -> int:
    """Return the number of GPUs, or 0 if the CUDA build, the driver or CuPy is missing."""
    try:
        return _runtime.gpu_count()
    except RuntimeError:
        return 0


def is_available() -> bool:
    """Return whether ``device="cuda"`` will work."""
    return device_count() > 0
