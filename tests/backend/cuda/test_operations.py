import itertools
import operator

import numpy as np
import pytest
from support.gpus import calls_of, every_gpu_dtype, skewed_index
from support.samples import BFLOAT16, every_format, exact_array, random_values, small_integers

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


UFUNCS = {
    x for x in vars(np).values() if isinstance(x, np.ufunc) and x.nin <= 2 and not x.signature
}


@every_gpu_dtype
@pytest.mark.filterwarnings("ignore")
def test_every_ufunc_that_keeps_zero(gpu, dtype):
    a = exact_array((9,), 6, dtype).coalesce()
    there, tried = gpu.put(a), 0
    for ufunc, number in itertools.product(UFUNCS - {np.spacing}, [0, 2, 0.5, False]):
        try:
            if np.any(ufunc(*(dtype.type(0), number)[: ufunc.nin])):
                continue  # The result is full, which takes other kernels.
            expected = ufunc(*(a, number)[: ufunc.nin])
        except (TypeError, ValueError):
            continue
        if ufunc is np.nextafter and expected.dtype == BFLOAT16:
            with pytest.raises(NotImplementedError, match="nextafter of bfloat16"):
                ufunc(there, number)
            continue
        got = ufunc(*(there, number)[: ufunc.nin])
        for x, y in zip(got, expected, strict=True) if ufunc.nout > 1 else [(got, expected)]:
            rtol = 1e-2 if y.dtype.itemsize == 2 else 1e-5
            st.testing.assert_allclose(gpu.get(x), y, rtol, check_dtype=True)
        tried += 1
    assert tried > 80


@pytest.mark.parametrize("dtype", [BFLOAT16, "f4", "c8"], ids=str)
@pytest.mark.parametrize(
    "code", ["a * 2", "a / 2", "a * 1e-8", "-a", "abs(a)", "a != 0", "a.conj()"]
)
def test_subnormals_survive_arithmetic(gpu, code, dtype):
    a = st.coo_array(np.array([2.0**-130, -(2.0**-126), 1e-31]).astype(dtype))
    got, expected = (eval(code, {"a": x}) for x in (gpu.put(a), a))
    assert st.array_equal(gpu.get(got), expected)


@pytest.mark.parametrize("digits", [-1, 0, 2])
def test_rounding_bfloat16(gpu, digits):
    a = st.coo_array((random_values(200, "f4") * 30).astype(BFLOAT16))
    gpu.assert_matches(round(gpu.put(a), digits), round(a, digits))


@pytest.mark.parametrize(
    ("dtype", "compare", "number"),
    [("i1", operator.gt, 300), ("u1", operator.le, -1), ("i8", operator.eq, 2**70)],
)
def test_comparing_with_a_number_that_the_dtype_cannot_hold(gpu, dtype, compare, number):
    a = exact_array((5, 6), 20, dtype).coalesce()
    gpu.assert_matches(compare(gpu.put(a), number), compare(a, number))


@every_gpu_dtype
@every_format
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_sums_of_long_rows(gpu, dtype, format, axis):
    coords = skewed_index(20_000, 50), np.arange(20_000)
    a = st.coo_array((small_integers(20_000, dtype), coords)).asformat(format)
    st.testing.assert_equal(gpu.get(gpu.put(a).sum(axis)), np.asarray(a.sum(axis)))


@pytest.mark.parametrize(
    ("format", "axis"), [("csr", None), ("coo", None), ("csr", 1), ("csc", 0), ("coo", 1)]
)
def test_sums_in_stored_order_need_no_sort(host_gpu, format, axis):
    a = host_gpu.put(exact_array((50, 60), 2000, "f4").coalesce().asformat(format))
    calls = calls_of(lambda: a.sum(axis))
    assert calls.count("fold") == 1
    assert not {"sort", "extremes", "select"} & {*calls}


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
