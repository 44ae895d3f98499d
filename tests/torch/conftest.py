import pytest
from support.gpus import disguise_tensors

ON_GPU = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("real_gpu", "host_gpu")]


@pytest.fixture(params=["cpu", *ON_GPU])
def place(request, monkeypatch):
    """The device of the tensors, and that of our arrays."""
    if request.param == "cpu":
        return "cpu", "cpu"
    torch, gpu = pytest.importorskip("torch"), request.getfixturevalue("gpu")
    if request.param == "host_gpu":
        disguise_tensors(torch, gpu, monkeypatch)
        return "cpu", gpu.name
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    return gpu.name, gpu.name


@pytest.fixture
def device(place):
    return place[0]
