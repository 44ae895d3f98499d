"""Running SciPy's own methods and functions on our kernels.

`table.py` lists the methods, and `functions.py` the functions. Each has a handler with SciPy's
parameters, which gives SciPy's result or raises `Declined` before it has changed anything that
SciPy's code would not change too.
"""
