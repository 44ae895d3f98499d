"""The choice of device."""

from sptensor._core.checks import device_name


def require_cpu(function: str, device: object) -> None:
    name = "cpu" if device is None else device_name(device)
    if name.startswith("cuda"):
        raise RuntimeError(f"{function}: cannot use {name}, as sptensor was built without CUDA")
    if name != "cpu":
        raise ValueError(f"{function}: 'device' is {device!r}, but must be 'cpu' or a CUDA device")
