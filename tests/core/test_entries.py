"""Kernels fail closed. Real calls are recorded, and then replayed with one buffer spoiled."""

import ast
import contextlib
import itertools
import os
import re
import sys
from collections import defaultdict
from functools import partial
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import BuiltinFunctionType, MethodDescriptorType

import numpy as np
import pytest
from support import kernel_calls
from support.samples import DTYPES, run_python

import sptensor as st
from sptensor import _core
from sptensor._backend.cpu import products
from sptensor._core.kernels import blocks, spgemm
from sptensor._core.runtime import threads, tier
from sptensor._ops.products import messages
from sptensor._ops.products.pattern import Pattern

# Modules, classes and entries that touch no array's memory, or only through NumPy's own calls.
TAKE_NO_BUFFER = """
    buffers checks cpu dtypes foreign_csr foreign_lil interceptor memoryviews pages storage threads
    columns numpy_loops.Loop numpy_loops.find_loop parser.whole_number parser.Block.parse
    merge_path.set_chunk_size spgemm.Work.count spgemm.Work.overflows
    dense_semiring.Work.count dense_semiring.Work.overflows
    builders.get_item builders.set_item builders.Builder.__init__ builders.HashTable.__init__
    builders.HashTable.find builders.HashTable.entries scalars.store scalars.store_all
    minimum_degree.CompressedGraph.arrays minimum_degree.CompressedGraph.minimum_degree
    glance.Glance.sums_to_zero
    symbolic.Analysis numeric.Factors.final_places numeric.Factors.triangle
"""
# Buffers whose dtype the others do not settle.
ANY_DTYPE = """
    argminmax.arg_reduce_segments:values blocks.gather:csr.0 builders.RowLists.__init__:data
    builders.SortedRows.__init__:data compress.count_nonzero:values printer.Printer.__init__:values
    radix_sort.sort_buckets:items scalars.load:array transpose.try_transpose:data
    csr.try_small_to_dense:data survey.Survey.__init__:data band.Band.__init__:data
    glance.Glance.__init__:data glance.checksum:array
"""
# Axes for which a shorter length is just another call, with less to do or fewer tasks.
ANY_LENGTH = """
    algorithms.shortest_paths:sources[1]
    binning.partition:buffers[0] binning.partition:buffers[1] binning.partition:index[0]
    scatter.fill:out[0] scatter.scatter:cuts[0] scatter.scatter:out[0] scatter.scatter:out[1]
    scatter.scatter_bins:buffers[0] scatter.scatter_bins:buffers[1] scatter.scatter_bins:pieces[0]
    scatter.scatter_bins:starts[0] selection.ranked:ranks[1]
    dense_semiring.Work.__init__:cuts[0]
    builders.Builder.take:positions[0] builders.RowLists.flatten:numbers[0]
    builders.SortedRows.flatten:numbers[0] csr.RowLengths.__init__:major[0]
    guarded.csr_times_vector:x[0] guarded.csc_times_vector:partials[0]
    guarded.csc_times_vector:partials[1]
    densify.diagonal:out[0] indices.fill_indptr:indptr[0] indices.fill_indptr:rows[0]
    printer.Printer.fill:out[0] printer.Printer.fill:scratch[0]
    radix_sort.histogram:coords.0[0] radix_sort.histogram:counts[0] radix_sort.prefix_sum:counts[0]
    radix_sort.sort_buckets:firsts[0] scatter_product.scatter_product:out[0]
    scatter_product.add_partials:out[1] scatter_product.add_partials:partials[2]
    spmm.is_scattered:indptr[0] structured.dia_times_dense:data[1]
    structured.dia_times_dense:dense[0] structured.dia_times_dense:out[0]
    densify.diagonal:indptr[0] triangular.substitute:x[1]
    grouped.reduce:out[1] ungroup.place:out[1] ungroup.repeat:values[1]
    edges.along_edges:out[0] edges.along_edges:x[0]
    glance.Glance.__init__:indptr[0] glance.checksum:array[0]
"""
# Axes that are only read, at the indices in another buffer. Checking all of those would cost as
# much as the kernel, so they are validated once, when an array is made. No output belongs here.
TRUSTED_LENGTH = """
    csr.RowLengths.__init__:indptr[0] csr.find_entries:indptr[0] gather.gather:values[0]
    messages.reduce_messages:dense[0] messages.sample_heads:left[0] messages.sample_heads:right[0]
    mttkrp.mttkrp:matrices.0[0] mttkrp.mttkrp:matrices.1[0]
    mttkrp.sample:matrices.0[0] mttkrp.sample:matrices.1[0] mttkrp.sample:matrices.2[0]
    sddmm.sddmm:left[0] sddmm.sddmm:right[0] spmm.spmm:dense[0]
"""


def compiled_modules():
    """Yield each module of the tier in use, and its stub."""
    root = Path(_core.__file__).parent
    for path in sorted(root.rglob(f"*{EXTENSION_SUFFIXES[0]}")):
        name, folders = path.name.partition(".")[0], path.relative_to(root).parts[:-1]
        if len(folders) < 2:
            module = import_module(".".join([_core.__name__, *folders, name]))
            yield name, module, path.with_name(f"{name}.pyi")
        elif folders[1] == "baseline":
            sources = "direct" if name == "numeric" else "kernels/simd"
            yield name, getattr(tier, name), root / sources / f"{name}.pyi"


def parameters(stub, *names):
    """Compiled functions have no signatures, so these come from the stub."""
    node = ast.parse(stub.read_text())
    for name in names:
        node = next((x for x in node.body if getattr(x, "name", None) == name), None)
        if node is None:
            return None
    return [x.arg for x in node.args.args if x.arg != "self"]


def find_entries():
    """Return the functions and classes by name, and the parameters of each entry."""
    callables, entries, exempt = {}, {}, set(TAKE_NO_BUFFER.split())
    for prefix, module, stub in compiled_modules():
        for name, value in vars(module).items():
            label = f"{prefix}.{name}"
            home = getattr(value, "__module__", None) or ""
            if {prefix, label} & exempt or not re.fullmatch(rf"sptensor\..*\.{prefix}", home):
                continue
            if isinstance(value, BuiltinFunctionType):
                callables[label], entries[label] = value, parameters(stub, name)
            elif isinstance(value, type):
                methods = [k for k, v in vars(value).items() if type(v) is MethodDescriptorType]
                methods = [k for k in methods if not k.startswith("__")]
                if "__init__" in vars(value) or parameters(stub, name, "__init__"):
                    callables[label] = value
                    methods.append("__init__")
                for method in methods:
                    if f"{label}.{method}" not in exempt:
                        entries[f"{label}.{method}"] = parameters(stub, name, method)
    return callables, entries


CALLABLES, ENTRIES = find_entries()


def mapped(change, value, path=()):
    """Apply change(path, array) to each array in nested arguments."""
    if isinstance(value, memoryview | bytearray):
        value = np.frombuffer(value, np.uint8)
    if isinstance(value, np.ndarray):
        return change(path, value)
    if isinstance(value, dict):
        return {key: mapped(change, item, (*path, key)) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [mapped(change, item, (*path, k)) for k, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    return value


def buffers_of(value):
    found = {}
    mapped(found.__setitem__, value)
    return found


def copied(value):
    return mapped(lambda _, array: np.array(array, order="C"), value)


def recording(calls, target, name, earlier=None):
    """Wrap a function, class or method. Each call adds its history of (name, args, options)."""

    def call(*args, **options):
        history = [] if earlier is None else earlier
        history.append((name, *copied((args, options))))
        calls.append(history.copy())
        result = target(*args, **options)
        return RecordingObject(calls, result, history) if isinstance(target, type) else result

    return call


class RecordingObject:
    def __init__(self, calls, target, history):
        self.calls, self.target, self.history = calls, target, history

    def __getattr__(self, name):
        value = getattr(self.target, name)
        return recording(self.calls, value, name, self.history) if callable(value) else value


def entry_of(history):
    """Name the entry of the last call. A method goes by the class that defines it."""
    first, last = history[0][0], history[-1][0]
    if not isinstance(CALLABLES[first], type):
        return first
    if len(history) == 1:
        return f"{first}.__init__"
    return f"{first.partition('.')[0]}.{getattr(CALLABLES[first], last).__qualname__}"


@pytest.fixture(scope="module")
def recorded():
    """For each entry, one call of each form that the operations make."""
    calls, forms = [], defaultdict(dict)
    recorders = {id(value): recording(calls, value, name) for name, value in CALLABLES.items()}
    kernel_calls.reach_every_kernel()  # This imports what is loaded lazily.
    modules = [x for name, x in sys.modules.items() if name.startswith("sptensor.")]
    with pytest.MonkeyPatch.context() as patch:
        for module in modules:
            for name, value in list(vars(module).items()):
                if id(value) in recorders:
                    patch.setattr(module, name, recorders[id(value)])
        grain = threads.set_grain(1)
        st.set_num_threads(3)
        try:
            kernel_calls.reach_every_kernel()
        finally:
            st.set_num_threads(None)
            threads.set_grain(grain)
    for history in calls:
        buffers = buffers_of(history[-1])
        if buffers and all(array.size for array in buffers.values()):
            form = tuple((path, array.ndim) for path, array in buffers.items())
            forms[entry_of(history)].setdefault(form, history)
    return forms


def replay(history, path=None, spoil=None):
    """Return the last call's result, and its buffers afterwards."""
    *earlier, last = copied(history)
    last = mapped(lambda at, array: spoil(array) if at == path else array, last)
    made = None
    for name, args, options in [*earlier, last]:
        result = (CALLABLES[name] if made is None else getattr(made, name))(*args, **options)
        made = result if made is None else made
    return result, buffers_of(last)


def of_unknown_dtype(array):
    return array.view(f"V{array.itemsize}")


def of_other_dtype(array):
    # It is wider, so that a kernel which fails to notice stays within its memory.
    with np.errstate(all="ignore"):  # An output starts with any bits.
        return array.astype("c16" if array.dtype != "c16" else "c8")


def shortened(axis, array):
    memory = np.zeros_like(array)
    short = array[(slice(None),) * axis + (slice(-1),)]
    view = memory.reshape(-1)[: short.size].reshape(short.shape)
    view[...] = short
    return view


def strided(array):
    view = np.zeros((*array.shape, 2), array.dtype)[..., 0]
    view[...] = array
    return view


def unaligned(array):
    view = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), 1)
    view[...] = array
    return view


def read_only(array):
    array.flags.writeable = False
    return array


def bits(buffers):
    return [array.tobytes() for array in buffers.values()]


def outcome(entry, result, buffers):
    """The bits that a call leaves, but for its scratch, which depends on what each thread took."""
    scratch = "buffers", "scratch"
    kept = {path: x for path, x in buffers.items() if parameter(entry, path) not in scratch}
    return bits(buffers_of(result)) + bits(kept)


def parameter(entry, path):
    return ENTRIES[entry][path[1]] if path[0] == 1 else path[1]


def is_refused(entry, history, path, spoil, expected=None):
    """Whether the call raises, declines as a fast path may, or leaves the `expected` buffers."""
    with contextlib.suppress(TypeError, ValueError, BufferError):
        result, buffers = replay(history, path, spoil)
        if ".try_" in entry and (result is None or result is False):
            return True
        return expected is not None and outcome(entry, result, buffers) == expected
    return True


@pytest.mark.parametrize("entry", ENTRIES)
def test_each_spoiled_buffer_is_refused(entry, recorded):
    assert recorded[entry], "call it in support/kernel_calls.py, or add it to TAKE_NO_BUFFER"
    accepted = set()
    for history in recorded[entry].values():
        result, after = replay(history)
        expected = outcome(entry, result, after)
        for path, array in buffers_of(history[-1]).items():
            name = f"{entry}:{parameter(entry, path)}"
            name += "".join(f".{k}" for k in path[2:])
            spoilers = {"unknown dtype": of_unknown_dtype}
            if name not in ANY_DTYPE.split():
                spoilers["other dtype"] = of_other_dtype
            for axis in range(array.ndim if len(history) > 1 or len(after) > 1 else 0):
                if f"{name}[{axis}]" not in (ANY_LENGTH + TRUSTED_LENGTH).split():
                    spoilers[f"short axis {axis}"] = partial(shortened, axis)
            if array.tobytes() != after[path].tobytes():
                spoilers["read-only"] = read_only
            if array.dtype.alignment > 1:
                spoilers["unaligned"] = unaligned
            for how, spoil in spoilers.items():
                if not is_refused(entry, history, path, spoil):
                    accepted.add(f"{name} {how}")
            # Some kernels follow the strides of a vector.
            if array.size > 1 and not is_refused(entry, history, path, strided, expected):
                accepted.add(f"{name} strided")
    assert not accepted, ", ".join(sorted(accepted))


def guarded(size, dtype):
    """Return a vector, and the zeros that follow it in memory."""
    memory = np.zeros(size + 999, dtype)
    return memory[:size], memory[size:]


@pytest.mark.parametrize("run", [1, 100])
@pytest.mark.parametrize("cursors", [[0, 101], [200, 100], [-1, 100]])
def test_partition_stays_within_its_output(run, cursors):
    index = np.arange(200) // run % 2
    (keys, _), (items, beyond) = guarded(200, "u4"), guarded(200, "f8")
    with pytest.raises(ValueError, match="a cursor within the keys"):
        tier.radix_sort.partition(keys, items, np.array([cursors]), [index], [1], 0, 0, index + 1.0)
    assert not beyond.any()


@pytest.mark.parametrize(
    ("firsts", "rows", "has_runs"),
    [([0, 3], 4, True), ([0, 5], 4, True), ([0, 9, 4], 4, False), ([0, 4], 2, False)],
)
def test_unpacking_stays_within_its_output(firsts, rows, has_runs):
    keys, starts, total = np.array([1, 5, 9, 13], "u4"), np.array([0, 4]), firsts[-1]
    columns, indptr, runs = (guarded(size, "i4") for size in (total, rows + 1, total + 1))
    outputs = [None, columns[0]], indptr[0], runs[0] if has_runs else None
    with pytest.raises(ValueError, match="a kernel needs"):
        tier.radix_sort.unpack_keys(*outputs, keys, starts, np.array(firsts), [2, 2], 0, 4, None)
    assert not any(beyond.any() for _, beyond in (columns, indptr, runs))


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("target", [-1, 2])
def test_a_table_of_totals_refuses_an_index_outside_it(width, target):
    out, values = np.zeros((1, 2, width), "i8"), np.ones((1, 1, width), "i4")
    with pytest.raises(ValueError, match="a row of the result for each index"):
        tier.totals.by_table(out, values, np.array([target]))


def test_blocks_that_were_not_counted_are_refused():
    a, (data, beyond) = st.csr_array(np.ones((2, 6))), guarded(4, "f8")
    bsr = data.reshape(1, 2, 2), np.zeros(1, "i4"), np.array([0, 1])
    with pytest.raises(ValueError, match="the blocks that were counted"):
        blocks.gather((a.data, a.indices, a.indptr), bsr, (2, 2))
    assert not beyond.any()


def test_a_hash_table_too_small_for_a_row_is_refused():
    row = np.ones(50), np.arange(50), np.array([0, 50])
    job = spgemm.Work((np.ones(1), np.array([0]), np.array([0, 1])), row, (1, 1, 99))
    with pytest.raises(ValueError, match="room for each row"):
        job.count(1, 1, True, True)


@pytest.mark.parametrize(
    "call",
    [
        lambda a, x: products.times_dense("f", a, x[1:]),
        lambda a, x: products.csr_times_dense(np.empty((4, 2)), a, x[1:]),
        lambda a, x: products.sddmm("f", a, x[1:], x.T, x.dtype),
        lambda a, x: products.sddmm("f", a, x, x[1:].T, x.dtype),
        lambda a, x: messages.times_dense("f", Pattern(a, {}, (0, 1)), a.data, x[1:, None]),
        lambda a, x: messages.sample("f", Pattern(a, {}, (0, 1)), x[1:, None], x[:, None]),
        lambda a, x: messages.sample("f", Pattern(a, {}, (0, 1)), x[:, None], x[1:, None]),
    ],
)
def test_a_dense_operand_with_too_few_rows_is_refused(call):
    with pytest.raises(ValueError, match="a length of 3, but needs 4"):
        call(st.csr_array(np.ones((4, 4)))._storage, np.ones((4, 2)))


@pytest.mark.parametrize("op", ["sum", "max", "nanmax", "squares"])
def test_a_reduction_is_right_or_refused_for_each_pair_of_dtypes(op):
    answered = 0
    for total, dtype in itertools.product(DTYPES, DTYPES):
        memory, values = np.zeros(64, total), np.array([1, 0, 1]).astype(dtype)
        with contextlib.suppress(TypeError):
            tier.axis_reduce.by_segment(op, memory[:1], values, np.array([0, 3]), memory[1:2])
            assert memory.tolist() == [1 if "max" in op else 2] + [0] * 63
            answered += 1
    assert answered >= len(DTYPES)


@pytest.mark.parametrize(
    "entry",
    [
        "messages.reduce_messages",
        "messages.sample_heads",
        "messages.select_messages",
        "mttkrp.mttkrp",
        "mttkrp.sample",
        "scatter_product.add_partials",
        "scatter_product.scatter_product",
        "spgemm.Work.__init__",
        "structured.bsr_times_dense",
        "structured.dia_times_dense",
        "sweep.sweep",
    ],
)
def test_a_kernel_with_no_loop_for_half_types_refuses_them(entry, recorded):
    history = next(iter(recorded[entry].values()))
    with np.errstate(all="ignore"):  # An output may hold anything.
        halved = mapped(lambda _, x: x.astype("f2") if x.dtype.kind == "f" else x, history)
    with pytest.raises(TypeError, match="a kernel was given dtype float16"):
        replay(halved)


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="it pads every frame")
@pytest.mark.parametrize("count", [1, 3])
def test_every_kernel_fits_in_the_default_stack_of_musl(count):
    done = run_python(f"""
        import runpy, threading
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import sptensor as st

        def work():
            runpy.run_path({kernel_calls.__file__!r})["reach_every_kernel"]()
            # Each pass of the radix sort splits only a few of these keys from the rest.
            rng = np.random.default_rng(0)
            for size in 150, 50_000:
                keys = rng.permutation(np.append(2 ** np.arange(62), rng.integers(0, 4, size)))
                merged = st.coo_array((np.ones(len(keys), "c16"), [keys])).coalesce()
                distinct, counts = np.unique(keys, return_counts=True)
                assert np.array_equal(merged.coords[0], distinct)
                assert np.array_equal(merged.data, counts)

        st.set_num_threads({count})
        threading.stack_size(128 << 10)
        ThreadPoolExecutor().submit(work).result()
    """)
    assert done.returncode == 0, done.stderr
