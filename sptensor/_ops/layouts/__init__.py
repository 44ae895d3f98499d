"""The formats that most kernels do not read: BSR, DIA, DOK and LIL, and their conversions."""
