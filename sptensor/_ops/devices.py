"""The choice of device."""

from sptensor._core.checks import device_name
from sptensor._core.storage import Storage
from sptensor._typing import Array


def require_cpu(function: str, device: object) -> None:
    name = "cpu" if device is None else device_name(device)
    if name.startswith("cuda"):
        raise RuntimeError(f"{function}: cannot use {name}, as sptensor was built without CUDA")
    if name != "cpu":
        raise ValueError(f"{function}: 'device' is {device!r}, but must be 'cpu' or a CUDA device")


def cpu_only(function: str, storage: Storage) -> None:
    if storage.on_gpu:
        raise NotImplementedError(
            f'{function}: there is no GPU kernel for this; call to_device("cpu") first'
        )


def exposed(index: Array) -> Array:
    """Return a stored index array as users get it, who must not be able to change it."""
    return index.view()
