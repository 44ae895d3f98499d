"""Running PyTorch Geometric's message passing on our kernels.

`detours.py` takes over its functions, and imports neither it nor PyTorch. The handlers, in
`layers.py` and `functions.py`, are imported at their first call. They are built from the
differentiable steps in `torch_steps.py`, and remember nothing between calls.
"""
