"""Whether sptensor can use a GPU. `show_config` says why, if it cannot."""

from sptensor._backend.cuda import runtime as _runtime

__all__ = ["device_count", "is_available"]


def device_count() -> int:
    """Return the number of GPUs that sptensor can use.

    Returns
    -------
    int
        0 if the CUDA build, the driver, a device or CuPy is missing. `sptensor.show_config` says
        which.

    Examples
    --------
    >>> devices = ["cpu"] + [f"cuda:{k}" for k in range(device_count())]
    """
    try:
        return _runtime.gpu_count()
    except RuntimeError:
        return 0


def is_available() -> bool:
    """Return whether ``device="cuda"`` will work.

    Returns
    -------
    bool
        Whether `device_count` is at least 1. If not, `sptensor.show_config` says why.

    Examples
    --------
    >>> device = "cuda" if is_available() else "cpu"
    """
    return device_count() > 0
