import itertools

import numpy as np
import pytest
from support.samples import every_format, exact_array

import sptensor as st

ON_VALUES = """
a * 3; 0.5 * a; a * np.float32(2); a * True; a / 4; -a; abs(a); a**2; a**3; abs(a).sqrt(); a > 1
a.maximum(0); np.isnan(a); np.multiply(a, 2, dtype="c16"); a + 0; a.real; a.imag; a.conj()
round(a.real / 4); a.__imul__(2); np.zeros_like(a)
"""


@every_format
@pytest.mark.parametrize("dtype", ["i1", "i4", "f4", "c8"])
@pytest.mark.parametrize("code", ON_VALUES.strip().replace("\n", "; ").split("; "))
def test_work_on_values_alone(gpu, code, dtype, format):
    a = exact_array((5, 6), 20, dtype, format).coalesce()
    got, expected = (eval(code, {"np": np, "a": x}) for x in (gpu.put(a), a))
    assert got.format == expected.format
    st.testing.assert_allclose(gpu.get(got), expected, 1e-6, check_dtype=True)


@pytest.mark.parametrize("dtype", ["i1", "f2"])
@pytest.mark.parametrize("axes", [c for n in range(5) for c in itertools.combinations(range(4), n)])
def test_sums_over_axes(gpu, axes, dtype):
    a = exact_array((3, 4), 40, dtype, tail=(2, 3))
    got, expected = gpu.put(a).sum(axes), a.sum(axes)
    assert st.issparse(got) == st.issparse(expected)
    st.testing.assert_equal(
        gpu.get(got), expected if st.issparse(expected) else np.asarray(expected)
    )


def test_a_long_sum_of_singles_does_not_stall(gpu):
    a = st.csr_array(np.array([[2**24] + [1] * 100], "f4"))
    gpu.assert_matches(gpu.put(a).sum(1, keepdims=True), np.array([[2**24 + 100]], "f4"))


WITHOUT_KERNELS = """
a + a.copy(); a * a; a == 0; a[0]; a[0, 0]; a.__setitem__(0, 1); list(a); a.item(0, 0); a.nonzero()
a.mean(); a.max(0); a.count_nonzero(); a.diagonal(); a.setdiag(1); a.reshape(-1); a.resize(1, 1)
st.vstack([a, a]); st.kron(a, a); st.tril(a); st.broadcast_to(a, (2, 2, 2)); np.where(a, a, 0)
np.clip(a, 0, 1); a.resize_as(a); a * a.toarray(); setattr(a, "indices", [0, 0])
"""


@pytest.mark.parametrize("code", WITHOUT_KERNELS.strip().replace("\n", "; ").split("; "))
def test_the_rest_names_to_device(gpu, code):
    with pytest.raises(NotImplementedError, match=r'to_device\("cpu"\)'):
        eval(code, {"np": np, "st": st, "a": gpu.put(st.eye_array(2))})


def test_mixed_devices(gpu):
    a = st.eye_array(2)
    there = gpu.put(a)
    for call in (lambda: a + there, lambda: there * np.ones(2), lambda: st.hstack([a, there])):
        with pytest.raises(ValueError, match="one device"):
            call()


def test_printing(gpu):
    a = st.eye_array(2)
    assert str(gpu.put(a)) == str(a).replace("cpu", gpu.name)
