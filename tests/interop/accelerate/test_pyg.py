"""PyG gives under `accelerate` what it gives without it."""

import contextlib
import copy
import io
import pickle
import warnings

import pytest
from support.samples import run_python

import sptensor as st
from sptensor._core.runtime import threads
from sptensor._interop.accelerate import functions

torch = pytest.importorskip("torch")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pyg = pytest.importorskip("torch_geometric")
nn, utils = pyg.nn, pyg.utils

pytestmark = [
    pytest.mark.usefixtures("any_size"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

NODES, EDGES, WIDTH = 30, 200, 11


def graph(dtype=torch.float64, targets=NODES - 3):
    """Features with many ties and zeros, and edges with repeats, loops and unreached nodes."""
    torch.manual_seed(0)
    edge_index = torch.stack([torch.randint(NODES, (EDGES,)), torch.randint(targets, (EDGES,))])
    x = torch.randint(-2, 3, (NODES, WIDTH)).to(dtype).requires_grad_()
    return x, edge_index, torch.rand(EDGES, dtype=dtype, requires_grad=True)


def answered(acceleration):
    rows = [line.split() for line in acceleration.report().splitlines()]
    return {row[0].rpartition(".")[2] for row in rows if row[-1] == "sptensor"}


def outcome(call, leaves, order):
    """A call's result, its derivatives up to `order`, and the next random number."""
    torch.manual_seed(1)
    found = [out := call()]
    leaves = [x for x in leaves if x.requires_grad]
    for left in reversed(range(order)):
        terms = out * torch.randn_like(out)
        loss = (terms.sin() if left else terms).sum()
        grads = torch.autograd.grad(loss, leaves, create_graph=left > 0, materialize_grads=True)
        found += grads
        out = torch.cat([grad.flatten() for grad in grads])
    return found, found[0].stride(), torch.rand(())


def compare(call, *leaves, order=1):
    """Return the names of what we answered."""
    expected = outcome(call, leaves, order)
    with st.accelerate() as acceleration:
        actual = outcome(call, leaves, order)
    tolerance = {"rtol": 1e-4, "atol": 1e-4} if actual[0][0].dtype == torch.float32 else {}
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)
    return answered(acceleration)


WEIGHTED = {
    "GCN": lambda **k: nn.GCNConv(WIDTH, 5, **k),
    "GraphConv": lambda **k: nn.GraphConv(WIDTH, 5, **k),
    "SGConv": lambda **k: nn.SGConv(WIDTH, 5, K=2, **k),
    "APPNP": lambda **k: nn.APPNP(2, 0.1, dropout=0.3, **k),
    "LGConv": lambda **k: nn.LGConv(**k),
    "Cheb": lambda **k: nn.ChebConv(WIDTH, 5, 3, **k),
    "TAG": lambda **k: nn.TAGConv(WIDTH, 5, **k),
}
BIPARTITE = {
    "SAGE": lambda **k: nn.SAGEConv(WIDTH, 5, **k),
    "SAGE max": lambda **k: nn.SAGEConv(WIDTH, 5, "max", **k),
    "GraphConv min": lambda **k: nn.GraphConv(WIDTH, 5, "min", **k),
    "GIN": lambda **k: nn.GINConv(torch.nn.Linear(WIDTH, 5), **k),
    "GAT": lambda **k: nn.GATConv(WIDTH, 9, heads=3, dropout=0.4, **k),
    "GATv2": lambda **k: nn.GATv2Conv(WIDTH, 9, heads=3, dropout=0.4, **k),
}
LAYERS = WEIGHTED | BIPARTITE


@pytest.mark.usefixtures("any_threads")
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("dtype", "flow", "order"),
    [(torch.float32, "source_to_target", 1), (torch.float64, "target_to_source", 2)],
)
def test_layers(name, dtype, flow, order):
    x, edge_index, weights = graph(dtype)
    layer, more = LAYERS[name](flow=flow).to(dtype), [weights] * (name in WEIGHTED)
    leaves = x, *more, *layer.parameters()
    ours = compare(lambda: layer(x, edge_index, *more), *leaves, order=order)
    assert "propagate" in ours
    assert ("edge_updater" in ours) == (name == "GATv2")


@pytest.mark.parametrize("name", BIPARTITE)
@pytest.mark.parametrize("form", ["pair", "size", "strided", "EdgeIndex", "sorted"])
def test_forms_of_a_bipartite_graph(name, form):
    x, edge_index, _ = graph(targets=20)
    layer, pair, options = LAYERS[name]().double(), (x, x[:22]), {}
    if form == "size" and name != "GATv2":
        pair, options = (x, None), {"size": (NODES, 22)}
    elif form == "strided":
        edge_index = edge_index.T.contiguous().T
    elif form in ("EdgeIndex", "sorted"):
        edge_index = pyg.EdgeIndex(edge_index, sparse_size=(NODES, 22))
        edge_index = edge_index.sort_by("col")[0] if form == "sorted" else edge_index
    ours = compare(lambda: layer(pair, edge_index, **options), x)
    assert "propagate" in ours or (form, name) == ("sorted", "GraphConv min")


@pytest.mark.parametrize("name", ["GCN", "SAGE", "SAGE max"])
def test_a_batch_of_features(name):
    _, edge_index, _ = graph()
    x, layer = torch.randn(2, 3, NODES, WIDTH, requires_grad=True), LAYERS[name]()
    assert "propagate" in compare(lambda: layer(x, edge_index), x)


@pytest.mark.parametrize("kind", [nn.GATConv, nn.GATv2Conv])
@pytest.mark.parametrize("edge_dim", [None, 1])
def test_attention_weights_may_be_returned_and_changed(kind, edge_dim):
    x, edge_index, weights = graph()
    layer = kind(WIDTH, 4, heads=2, edge_dim=edge_dim).double()

    def call():
        features = weights if edge_dim else None
        return layer(x, edge_index, features, return_attention_weights=True)[1][1].mul_(2)

    assert {"softmax", "propagate"} <= compare(call, x, weights)


@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
def test_features_may_be_changed_in_place_afterwards(aggr):
    x, edge_index, weights = graph()
    layer = nn.SimpleConv(aggr)

    def call():
        hidden = x * 1
        return hidden.add_(layer(hidden, edge_index, None if aggr == "max" else weights))

    assert "propagate" in compare(call, x, weights)
    with st.accelerate():
        layer(features := x.detach().clone(), edge_index)
    assert features.resize_(9999).shape == (9999,)


@pytest.mark.parametrize("op", ["sum", "add", "mean", "min", "amax", "softmax"])
@pytest.mark.parametrize("shape", [(), (1,), (3, 7)])
@pytest.mark.parametrize("order", [1, 2])
def test_scatter_and_softmax(op, shape, order):
    index = graph()[1][1]
    values = torch.randint(-2, 3, (EDGES, *shape)).double()
    if order == 1:
        for group, special in enumerate([torch.nan, torch.inf, -torch.inf]):
            values[index == group] = values[(index == group + 3).nonzero()[0]] = special
    values.requires_grad_()
    if op == "softmax":
        assert compare(lambda: utils.softmax(values, index), values, order=order) == {"softmax"}
    else:
        ours = compare(lambda: utils.scatter(values, index, 0, NODES, op), values, order=order)
        assert ours == {"scatter"}


class Doubled(nn.SAGEConv):
    def message(self, x_j):
        return 2 * x_j


class Updated(nn.SAGEConv):
    def update(self, inputs):
        return inputs + 1


class Unchanged(nn.SAGEConv):
    pass


def test_subclasses_that_are_first_built_during_the_acceleration():
    x, edge_index, _ = graph(torch.float32)
    for kind in Doubled, Updated, Unchanged:
        ours = compare(lambda kind=kind: kind(WIDTH, 5)(x, edge_index), x)
        assert ours == ({"propagate"} if kind is Unchanged else {"_index_select", "scatter"})
    with st.accelerate() as acceleration:
        layer = nn.SSGConv(WIDTH, 5, 0.1)
        during = layer(x, edge_index)
    assert "propagate" in answered(acceleration)
    assert "sptensor" not in type(layer).propagate.__code__.co_filename
    torch.testing.assert_close(layer(x, edge_index), during)


def twice(*args):
    return 2 * args[-1]


def explain(layer, patch):
    layer.explain, layer._edge_mask = True, torch.rand(EDGES)


CHANGES = {
    "message": lambda layer, patch: patch.setattr(layer, "message", lambda x_j: -x_j),
    "class": lambda layer, patch: patch.setattr(type(layer), "message", lambda _, x_j: -x_j),
    "update": lambda layer, patch: patch.setattr(nn.MessagePassing, "update", twice),
    "aggregation": lambda layer, patch: patch.setattr(layer, "aggr_module", nn.StdAggregation()),
    "scatter": lambda layer, patch: patch.setattr(
        nn.aggr.base, "scatter", lambda *args: -utils.scatter(*args)
    ),
    "propagate hook": lambda layer, patch: layer.register_propagate_forward_hook(twice),
    "message hook": lambda layer, patch: layer.register_message_forward_hook(twice),
    "aggregate hook": lambda layer, patch: layer.register_aggregate_forward_hook(twice),
    "pre-hook": lambda layer, patch: layer.register_message_forward_pre_hook(
        lambda _, args: {"x_j": args[0]["x_j"] + 1}
    ),
    "module hook": lambda layer, patch: layer.aggr_module.register_forward_hook(twice),
    "explain": explain,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_layer_runs_its_own_steps(change, monkeypatch):
    x, edge_index, _ = graph()
    layer = LAYERS["SAGE"]().double()
    CHANGES[change](layer, monkeypatch)
    assert "propagate" not in compare(lambda: layer(x, edge_index), x)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("had_loops", [False, True])
def test_gcn_norm(flow, loops, had_loops):
    edge_index = graph()[1] if had_loops else utils.remove_self_loops(graph()[1])[0]
    arguments = edge_index, None, NODES, True, loops, flow
    expected = nn.conv.gcn_conv.gcn_norm(*arguments)
    with st.accelerate() as acceleration:
        torch.testing.assert_close(nn.conv.gcn_conv.gcn_norm(*arguments), expected)
    assert answered(acceleration) == {"gcn_norm"}


def test_int32_indices_are_left_alone():
    x, edge_index, _ = graph(torch.float32)
    assert not compare(lambda: nn.SimpleConv()(x, edge_index.int()), x, order=0)


def test_decomposed_layers_are_left_alone():
    x, edge_index, _ = graph(torch.float32)
    layer = nn.GCNConv(WIDTH, 6, decomposed_layers=2)
    assert "propagate" not in compare(lambda: layer(x, edge_index), x)


def with_index(edge_index, row, value):
    edge_index = edge_index.clone()
    edge_index[row, 7] = value
    return edge_index


@pytest.mark.parametrize("name", ["GCN", "SAGE max", "GAT", "GATv2"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda e: with_index(e, 0, -1),
        lambda e: with_index(e, 0, NODES),
        lambda e: with_index(e, 1, -1),
        lambda e: with_index(e, 1, 2**40),
        lambda e: e.float(),
        lambda e: e[0],
    ],
)
def test_errors_are_pygs(name, spoil):
    x, edge_index, _ = graph()
    layer = LAYERS[name]().double()
    with pytest.raises(Exception, match=r".") as expected:
        layer(x, spoil(edge_index))
    with st.accelerate(), pytest.raises(expected.type) as actual:
        layer(x, spoil(edge_index))
    assert str(actual.value) == str(expected.value)


def dual(layer, x, edge_index):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x), edge_index)).tangent


def autocast(layer, x, edge_index):
    with torch.autocast("cpu"):
        return layer(x, edge_index)


def saved(layer):
    torch.save(layer, file := io.BytesIO())
    assert b"sptensor" not in file.getvalue()
    return pickle.loads(pickle.dumps(copy.deepcopy(layer)))


class Model(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, edge_index):
        return self.layer(x, edge_index)


USES = {
    "compile": lambda f, x, e: torch.compile(f, backend="eager", fullgraph=True)(x, e),
    "script": lambda f, x, e: torch.jit.script(Model(f))(x, e),
    "trace": lambda f, x, e: torch.jit.trace(f, (x, e), check_trace=False)(x + 1, e),
    "grad": lambda f, x, e: torch.func.grad(lambda x: f(x, e).sin().sum())(x),
    "dual": dual,
    "autocast": autocast,
    "half": lambda f, x, e: f.bfloat16()(x.bfloat16(), e),
    "sparse": lambda f, x, e: f(x, utils.to_torch_csr_tensor(e, size=NODES)),
    "pickle": lambda f, x, e: saved(f)(x, e),
    "checkpoint": lambda f, x, e: torch.utils.checkpoint.checkpoint(f, x, e, use_reentrant=False),
    "batched gradients": lambda f, x, e: torch.autograd.functional.jacobian(
        lambda x: f(x, e)[0], x, vectorize=True
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["SAGE max", "GCN", "GATv2"])
@pytest.mark.parametrize("use", USES)
def test_other_ways_to_run_a_layer(use, name):
    if (use, name) == ("script", "GATv2"):
        pytest.skip("PyG 2.8.1 cannot script it")
    x, edge_index, _ = graph(torch.float32)
    options = {"add_self_loops": False} if name != "SAGE max" else {}
    layer = LAYERS[name](**options).eval()
    expected = USES[use](copy.deepcopy(layer), x, edge_index) if use != "compile" else None
    with st.accelerate() as acceleration:
        actual = USES[use](layer, x, edge_index)
    expected = layer(x, edge_index) if expected is None else expected
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    if use in ("compile", "script", "trace", "grad", "dual", "half"):
        assert not answered(acceleration)


def test_compiling_before_during_and_after():
    x, edge_index, _ = graph(torch.float32)
    layer = LAYERS["SAGE"]()
    expected = layer(x, edge_index)
    for context in contextlib.nullcontext, st.accelerate, contextlib.nullcontext:
        torch.compiler.reset()
        with context():
            torch.testing.assert_close(USES["compile"](layer, x, edge_index), expected)


def test_traces_record_only_pyg():
    x, edge_index, _ = graph(torch.float32)

    def traces():
        with warnings.catch_warnings(record=True, action="always") as caught:
            steps = torch.jit.trace(LAYERS["SAGE"](), (x, edge_index)).graph.nodes()
        symbolic = torch.fx.symbolic_trace(lambda x, index: utils.scatter(x, index, 0, NODES))
        warned = [w for w in caught if w.category is torch.jit.TracerWarning]
        return [step.kind() for step in steps], symbolic.code, len(warned)

    expected = traces()
    with st.accelerate():
        assert traces() == expected


def test_a_checkpoint_outlives_acceleration():
    x, edge_index, _ = graph()
    layer = LAYERS["GATv2"]().double().eval()
    with st.accelerate():
        out = USES["checkpoint"](layer, x, edge_index)
    actual, expected = (torch.autograd.grad(y.sum(), x) for y in (out, layer(x, edge_index)))
    torch.testing.assert_close(actual, expected)


def test_a_heterogeneous_model():
    x, edge_index, _ = graph(torch.float32)
    kinds = ["a", "b"], [("a", "to", "b"), ("b", "to", "a")]
    inputs = dict.fromkeys(kinds[0], x), dict.fromkeys(kinds[1], edge_index)
    ours = compare(lambda: nn.to_hetero(nn.GraphSAGE(WIDTH, 4, 2), kinds)(*inputs)["a"], x)
    assert ours == {"propagate"}


@pytest.mark.parametrize("is_reported", [False, True])
def test_an_unknown_version_is_left_alone(is_reported, monkeypatch):
    monkeypatch.setattr(pyg, "__version__", "2.9.0")
    monkeypatch.setattr(functions, "counts_the_rest", is_reported)
    x, edge_index, _ = graph(torch.float32)
    with st.accelerate() as acceleration:
        LAYERS["SAGE"]()(x, edge_index)
    assert not answered(acceleration)
    assert ("PyG: this version" in acceleration.report()) == is_reported


def test_it_needs_no_scipy_and_imports_no_pytorch():
    done = run_python("""
        import sys
        sys.modules["scipy"] = None
        import sptensor
        acceleration = sptensor.accelerate()
        assert "torch" not in sys.modules
        import torch
        from torch_geometric.nn import GCNConv
        GCNConv(4, 64)(torch.ones(99, 4), torch.randint(99, (2, 9999)))
        print(acceleration.report())
    """)
    assert done.returncode == 0, done.stderr
    assert any("GCNConv.propagate" in x and x.endswith("sptensor") for x in done.stdout.split("\n"))


def test_bits_do_not_depend_on_the_threads():
    x, edge_index, _ = graph(torch.float32)
    layer, found = LAYERS["GATv2"](), []
    grain = threads.set_grain(1)
    try:
        for count in 1, 3:
            st.set_num_threads(count)
            with st.accelerate():
                found.append(outcome(lambda: layer(x, edge_index), [x], 1))
    finally:
        st.set_num_threads(None)
        threads.set_grain(grain)
    torch.testing.assert_close(*found, rtol=0, atol=0)
