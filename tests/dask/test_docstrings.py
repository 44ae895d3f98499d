"""The examples in the docstrings of sptensor.dask."""

import doctest

import numpy as np
import pytest

pytest.importorskip("dask.array")

import sptensor.dask as sd


@pytest.mark.parametrize("name", sd.__all__)
def test_docstring_example(name):
    names = {"np": np, **vars(sd)}
    example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0
