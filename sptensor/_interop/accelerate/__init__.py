"""Running the methods of SciPy's own classes on our kernels.

`table.py` lists the methods. Each has a handler with SciPy's parameters, which gives SciPy's result
or raises `Declined` before it has changed anything that SciPy's method would not change too.
"""
