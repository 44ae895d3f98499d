import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from support.samples import (
    assert_holds,
    assert_same_bits,
    dense_of,
    every_dtype,
    every_format,
    positions,
    random_array,
)

import sptensor as st


@every_format
@every_dtype
@pytest.mark.parametrize("protocol", [2, 5, None])
def test_round_trip(format, dtype, protocol):
    a = random_array((4, 5), 30, dtype, format)
    b = copy.deepcopy(a) if protocol is None else pickle.loads(pickle.dumps(a, protocol))
    assert (type(b), b.shape, b.data.flags.writeable) == (type(a), a.shape, True)
    assert_same_bits(b.data, a.data)
    np.testing.assert_array_equal(positions(b), positions(a))
    assert not np.shares_memory(a.data, b.data)


@every_format
@every_dtype
def test_protocol_5_hands_over_every_buffer_without_a_copy(format, dtype):
    a, buffers = random_array((40, 50), 2000, dtype, format), []
    stream = pickle.dumps(a, 5, buffer_callback=buffers.append)
    assert len(stream) < 600
    assert sum(buffer.raw().nbytes for buffer in buffers) == a.nbytes
    assert np.shares_memory(pickle.loads(stream, buffers=buffers).data, a.data)

    received = [bytearray(buffer) for buffer in buffers]
    b = pickle.loads(stream, buffers=received)
    for indices in received[1:]:
        indices[:] = b"\xff" * len(indices)  # The validated ones must be the array's own.
    assert_holds(b, dense_of(a))
    assert_holds(pickle.loads(stream, buffers=[bytes(x) for x in buffers]), dense_of(a))


@pytest.mark.parametrize(("shape", "tail"), [((), ()), ((), (2,)), ((3,), (2, 2))])
def test_round_trip_keeps_the_dense_tail(shape, tail):
    a = random_array(shape, 4, tail=tail)
    b = pickle.loads(pickle.dumps(a))
    assert (b.nnz, b.sparse_ndim) == (4, len(shape))
    assert_holds(b, dense_of(a))


@pytest.mark.parametrize("index", [[2, 0, 2], [0, 1, 2], [2, 1, 0]])
def test_plans_round_trip(index):
    plans = st.ScatterPlan(index, 4), st.AssemblyPlan([index], (4,))
    scatter, assembly = pickle.loads(pickle.dumps(plans))
    expected = np.bincount(index, [1, 2, 4], 4).tolist()
    assert st.sparse_to_dense(scatter, [1, 2, 4]).tolist() == expected
    assert assembly.assemble([1, 2, 4]).toarray().tolist() == expected


def test_only_public_names_are_pickled():
    arrays = [st.asarray([[1]], format=format) for format in ("coo", "csr", "csc")]
    text = pickle.dumps([*arrays, st.ScatterPlan([0]), st.AssemblyPlan([[0]], (1,))], 0)
    assert text.count(b"sptensor") == text.count(b"csptensor\n") == 5


def test_buffers_of_half_types_need_no_private_name():
    stream = pickle.dumps(st.coo_array([1, 0], dtype="bfloat16"), 5)
    assert stream.count(b"sptensor") == 1
    assert b"sptensor." not in stream


def test_a_damaged_pickle_is_refused():
    data = pickle.dumps(st.coo_array(([1], ([0x01020304],))))
    with pytest.raises(ValueError, match="holds 2130838276 at position 0"):
        pickle.loads(data.replace(b"\4\3\2\1", b"\4\3\2\x7f"))


def test_pickles_of_the_first_release_open():
    stored = pickle.loads((Path(__file__).parents[1] / "fixtures" / "0.1.0.pickle").read_bytes())
    dense = np.array([[0, 1.5, 0], [2, 0, 3]])
    for name, dtype in {"coo": "f8", "csr": "bfloat16", "csc": "c8", "tail": "f2"}.items():
        assert_holds(stored[name], dense.astype(dtype))
    assert_holds(stored["assembly"].assemble([1, 1.5, 2, 2]), dense)
    assert st.sparse_to_dense(stored["scatter"], [1, 2, 4]).tolist() == [2, 0, 5, 0]


class Tagged(st.csr_array):
    def __init__(self, x, tag):
        super().__init__(x)
        self.tag = tag


class Slotted(st.coo_array):
    __slots__ = ("tag",)

    def __init__(self, x, tag):
        super().__init__(x)
        self.tag = tag


class OwnState(Tagged):
    def __getstate__(self):
        return self.tag[0]

    def __setstate__(self, state):
        self.tag = [state]


CLONES = [
    copy.copy,
    copy.deepcopy,
    *(
        lambda a, protocol=protocol: pickle.loads(pickle.dumps(a, protocol))
        for protocol in (0, 4, 5)
    ),
]


@pytest.mark.parametrize("clone", CLONES)
@pytest.mark.parametrize("cls", [Tagged, Slotted, OwnState])
def test_a_subclass_keeps_its_class_and_attributes(cls, clone):
    b = clone(cls([[0, 1.5]], ["mine"]))
    assert (type(b), b.tag) == (cls, ["mine"])
    assert_holds(b, np.array([[0, 1.5]]))


@every_format
@pytest.mark.parametrize("clone", CLONES)
def test_ones_own_attributes_can_be_set_and_are_kept(format, clone):
    a = st.eye_array(2, format=format)
    a.genes, a.maxprint = ["x", "y"], 3
    b = clone(a)
    assert (b.genes, b.maxprint, b.genes is a.genes) == (a.genes, 3, clone is copy.copy)
    with pytest.raises(AttributeError, match="call asformat"):
        a.format = "csc"


def test_pickles_with_attributes_open():
    stored = (Path(__file__).parents[1] / "fixtures" / "attributes.pickle").read_bytes()
    a = pickle.loads(stored)
    assert (a.genes, a.maxprint, a.indices.tolist()) == (["x", "y", "z"], 3, [1, 2, 0])
    assert_holds(a, np.array([[0, 1.5, 0], [2, 0, 3]], "bfloat16"))
