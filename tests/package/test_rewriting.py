"""The wheel's rewriting of a marked graph, on a layer written as vLLM's are. It needs no vLLM."""

import importlib
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext
from torch.nn import functional

from kernels import operators as catalog
from kernels.checked import CheckedRange
from kernels.heads import Checks, Head
from kernels.submission import Submission
from kernels.targets import TARGETS, VLLM
from runner.export.wheel import package_of
from tests import fusions
from tests.kernels import in_pytorch
from tests.package.torch_kernels import append, norm, rotate, stand_in

EPS, HEAD = 1e-6, 8
OPERATORS = (
    "rms_norm", "add_rms_norm", "qk_norm", "rope", "qk_norm_rope", "qkv_projection", "silu_mul", "gated_mlp",
    "add_rms_norm+gated_mlp", "rms_norm+gated_mlp",
)  # fmt: skip
RUNS = [
    *(name for name in fusions.SAMPLE if catalog.spec(name).seats[VLLM].sites and "quantize" not in name),
    "rms_norm+qkv_projection+rope+kv_cache_append",
    "add_rms_norm+gated_mlp+add_rms_norm+qkv_projection+qk_norm",
    "qkv_projection+rope",
    fusions.LONGEST,
]
RUNS = [name for name in RUNS if name not in OPERATORS]
BLOCK = 4


def from_its_contract(fusion):
    code = f"from kernels.operators import contract\ndef kernel(*args): return contract({fusion!r}).plain(*args)"
    return in_pytorch(fusion, {"kernel.py": code}, "kernel", layouts=["strided"])


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A process can register the ops only once, so one wheel has all the kernels, and each test picks some."""
    site = tmp_path_factory.mktemp("site")
    head = Head.first(TARGETS["tiny-vllm-cpu"])
    for kernel in (*(Submission(stand_in(name)) for name in OPERATORS), *map(from_its_contract, RUNS)):
        head = head.accepting(kernel, Checks(range=CheckedRange()))
    package = package_of(head)
    package.install(site)
    sys.path.insert(0, str(site))
    yield importlib.import_module(f"{package.module}.vllm.rewriting")
    sys.path.remove(str(site))


def layer(ops, x, residual, weight, q_weight, k_weight, w_qkv, w_gate_up, w_down, positions, table):
    def marked(site, tensors, outputs, eps=0.0):
        return ops.end(ops.begin(site, tensors, eps, "{}"), outputs) if ops else outputs

    [qkv] = marked("qkv_projection", [x, w_qkv], [x @ w_qkv.T])
    q, k, v = (each.unflatten(1, (-1, HEAD)) for each in qkv.split([2 * HEAD, HEAD, HEAD], 1))
    [q], [k] = (marked("rms_norm", [each, w], [norm(each, w, EPS)], EPS) for each, w in ((q, q_weight), (k, k_weight)))
    q, k = marked("rope", [q, k, positions, table], [rotate(each, positions, table) for each in (q, k)])
    total = x + residual
    y, total = marked("add_rms_norm", [x, residual, weight], [norm(total, weight, EPS), total], EPS)
    [both] = marked("gate_up_projection", [y, w_gate_up], [y @ w_gate_up.T])
    gate, up = both[:, :24], both[:, 24:]
    [y] = marked("silu_mul", [gate, up], [functional.silu(gate) * up])
    return q, k, v, total, *marked("down_projection", [y, w_down], [y @ w_down.T])


def arguments():
    torch.manual_seed(0)
    shapes = [(3, 16), (3, 16), (16,), (HEAD,), (HEAD,), (4 * HEAD, 16), (48, 16), (16, 24)]
    return [*map(torch.randn, shapes), torch.tensor([4, 0, 9]), torch.randn(10, HEAD)]


def rewritten(wheel, operators, tokens, layer=layer, arguments=arguments, **checked):
    """As under vLLM, only the number of tokens varies."""
    kernels = [replace(each) for each in importlib.import_module("..head", wheel.__package__).KERNELS]
    for each in kernels:
        each.checked = each.checked._replace(**checked)
    seats = wheel.Seats([each for each in kernels if each.operator in operators])
    mode, fakes = FakeTensorMode(shape_env=ShapeEnv()), []
    for each in arguments():
        sizes = [DimDynamic.DUCK if size == 3 else DimDynamic.STATIC for size in each.shape]
        fakes.append(mode.from_tensor(each, symbolic_context=StatelessSymbolicContext(sizes)))
    with mode:
        module = make_fx(lambda *inputs: layer(wheel.ops, *inputs))(*fakes)
        wheel.rewrite(module.graph, seats, tokens)
    module.recompile()
    return module, mode, fakes


@pytest.mark.parametrize(
    ("operators", "calls"),
    [
        (["add_rms_norm", "silu_mul", "qkv_projection"], ["qkv_projection", "add_rms_norm", "silu_mul"]),
        (["rms_norm"], ["rms_norm"] * 3),
        (["rms_norm", "qk_norm", "rope"], ["qk_norm", "rope", "rms_norm"]),
        (["qk_norm", "rope", "qk_norm_rope"], ["qk_norm_rope"]),
        (["silu_mul", "gated_mlp"], ["gated_mlp"]),
        (["add_rms_norm", "gated_mlp", "add_rms_norm+gated_mlp"], ["add_rms_norm_gated_mlp"]),
        (["rms_norm+gated_mlp"], ["rms_norm_gated_mlp"]),
        (["rms_norm+gated_mlp", "add_rms_norm"], ["add_rms_norm"]),
    ],
)
def test_the_widest_kernel_takes_each_call_and_the_layer_computes_the_same(wheel, capsys, operators, calls):
    module, *_ = rewritten(wheel, operators, range(1, 5))
    given = arguments()
    results = module(*given)
    assert sorted(line.split()[1] for line in capsys.readouterr().out.splitlines()) == sorted(calls)
    torch.testing.assert_close(results, layer(None, *arguments()), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(given, arguments(), rtol=0, atol=0)


def test_a_range_that_passes_the_envelope_keeps_the_engines_own_graph(wheel):
    module, mode, fakes = rewritten(wheel, OPERATORS, range(1, 10))
    with mode:
        stock = make_fx(lambda *inputs: layer(None, *inputs))(*fakes)
    stock.graph.eliminate_dead_code()
    assert [node.target for node in module.graph.nodes] == [node.target for node in stock.graph.nodes]


@pytest.mark.parametrize(
    "checked",
    [
        {"sizes": {"tokens": 4}},
        {"products": {"tokens*intermediate": 4 * 24}},
        {"extents": {"gate": 3 * 48 + 24}},  # It is the left half of each row.
    ],
)
def test_a_range_that_passes_what_was_checked_keeps_the_engines_own_graph(wheel, checked):
    for last, is_seated in ((4, True), (5, False)):
        module, *_ = rewritten(wheel, ["silu_mul"], range(1, last + 1), **checked)
        assert any(node.target is wheel.ops.call for node in module.graph.nodes) is is_seated


def test_a_stride_that_grows_with_the_tokens_is_read_without_fixing_their_number(wheel):
    """vLLM keeps the scales of FP8 in columns."""
    shapes, sizes = ShapeEnv(), StatelessSymbolicContext([DimDynamic.STATIC, DimDynamic.DYNAMIC])
    node = torch.fx.Graph().placeholder("scales")
    node.meta["val"] = FakeTensorMode(shape_env=shapes).from_tensor(torch.empty(5, 3), symbolic_context=sizes).T
    guards = list(shapes.guards)
    assert (wheel._example(node, 100)[:2], shapes.guards) == (((100, 5), (1, 100)), guards)


def between_attentions(ops, x, residual, positions, table, handle, *weights, has_qk_norm=True):
    """All that a piece of vLLM's graph computes, from one layer's attention to the next one's."""

    def marked(site, tensors, outputs, eps=0.0):
        return ops.end(ops.begin(site, tensors, eps, "{}"), outputs) if ops else outputs

    def product(site, x, weight):
        return marked(site, [x, weight], [x @ weight.T])[0]

    def add_and_norm(x, residual, weight, eps):
        return marked("add_rms_norm", [x, residual, weight], [norm(x + residual, weight, eps), x + residual], eps)

    w_o, before_mlp, w_gate_up, w_down, before_qkv, w_qkv, *of_heads = weights
    x, residual = add_and_norm(product("output_projection", x, w_o), residual, before_mlp, 0.1)
    both = product("gate_up_projection", x, w_gate_up)
    gate, up = both[:, :24], both[:, 24:]
    [x] = marked("silu_mul", [gate, up], [functional.silu(gate) * up])
    x, residual = add_and_norm(product("down_projection", x, w_down), residual, before_qkv, 0.7)
    q, k, v = (each.unflatten(1, (-1, HEAD)) for each in product("qkv_projection", x, w_qkv).split([32, 16, 16], 1))
    if has_qk_norm:
        [q], [k] = (marked("rms_norm", [y, w], [norm(y, w, 0.3)], 0.3) for y, w in zip((q, k), of_heads, strict=True))
    q, k = marked("rope", [q, k, positions, table], [rotate(each, positions, table) for each in (q, k)])
    return q, residual, *marked("kv_cache_append", [k, v, handle], [torch.stack([k, v])])


def seat_run(wheel, monkeypatch, names, slots, block_size=BLOCK, has_qk_norm=True):
    """Run the rewritten piece, and check its results and the cache. Return the calls that each kernel took."""
    cache, expected = (torch.ones(3, 2, block_size, 2 * HEAD) for _ in range(2))
    halves, slots = wheel.cache_write.attention.halves, torch.tensor(slots)

    def write(layer, k, v, cache, slots):
        append(k[: len(slots)], v[: len(slots)], *halves(cache), slots)

    impl = SimpleNamespace(do_kv_cache_update=write)
    attention = SimpleNamespace(layer_name="0", num_kv_heads=2, head_size=HEAD, impl=impl, _k_scale=torch.ones(1))
    context = SimpleNamespace(get_attention_context=lambda name: (None, attention, cache, slots))
    monkeypatch.setitem(sys.modules, "vllm.model_executor.layers.attention.attention", context)
    monkeypatch.setattr(wheel.cache_write, "block_size", lambda: BLOCK)
    wheel.cache_write.give_handle(attention)

    def inputs():
        torch.manual_seed(0)
        shapes = [(16, 32), (16,), (48, 16), (16, 24), (16,), (64, 16), (HEAD,), (HEAD,)]
        flowing = torch.randn(3, 32), torch.randn(3, 16), torch.tensor([4, 0, 9]), torch.randn(10, HEAD)
        return [*flowing, attention.headroom_handle, *(torch.randn(shape) / 2 for shape in shapes)]

    def piece(ops, *given):
        return between_attentions(ops, *given, has_qk_norm=has_qk_norm)

    module, *_ = rewritten(wheel, names, range(1, 5), piece, inputs)
    before = wheel.ops.SEATS.calls.copy()
    *results, unwritten = module(*inputs())
    *right, new = piece(None, *inputs())
    if unwritten.numel():
        write(None, *unwritten, cache, slots)
    write(None, *new, expected, slots)
    torch.testing.assert_close([*results, cache], [*right, expected], rtol=1e-4, atol=1e-4)
    return wheel.ops.SEATS.calls - before


@pytest.mark.parametrize("fusion", RUNS)
def test_a_run_is_found_and_given_its_contracts_arguments(wheel, monkeypatch, fusion):
    has_qk_norm = "qkv_projection+rope" not in fusion
    assert seat_run(wheel, monkeypatch, [fusion], [7, -1, 0], has_qk_norm=has_qk_norm) == {fusion: 1}


@pytest.mark.parametrize(
    ("names", "seated"),
    [
        (["qkv_projection+rope"], []),  # The norms of q and k lie between.
        (["rope+kv_cache_append", "qk_norm_rope+kv_cache_append", "rope"], ["qk_norm_rope+kv_cache_append"]),
        (["rope+kv_cache_append", "qk_norm"], ["rope+kv_cache_append", "qk_norm"]),
        (["add_rms_norm+gated_mlp", "gated_mlp+add_rms_norm"], ["gated_mlp+add_rms_norm"]),
        (["output_projection+add_rms_norm", "gated_mlp+add_rms_norm"],) * 2,
    ],
)
def test_of_overlapping_runs_the_longer_or_the_later_is_seated(wheel, monkeypatch, names, seated):
    assert seat_run(wheel, monkeypatch, names, [1, 2, 3]) == dict.fromkeys(seated, 1)


def test_rows_that_vllm_has_no_slots_for_are_padding(wheel, monkeypatch):
    assert seat_run(wheel, monkeypatch, ["rope+kv_cache_append"], [5, 2]) == {"rope+kv_cache_append": 1}


def test_a_cache_past_what_was_checked_is_written_by_vllm_from_a_stand_in(wheel, monkeypatch):
    [kernel] = wheel.ops.SEATS.kernels["rope+kv_cache_append"]
    monkeypatch.setattr(kernel, "checked", kernel.checked._replace(sizes={"block_size": BLOCK}))
    with pytest.warns(UserWarning, match="checked up to block_size = 4, and the call has 5"):
        assert seat_run(wheel, monkeypatch, [kernel.operator], [14, -1, 0], block_size=5) == {kernel.operator: 1}


@pytest.mark.parametrize("is_narrow", [False, True])
def test_a_graphs_views_reach_a_kernel_only_if_its_envelope_takes_them(wheel, monkeypatch, is_narrow):
    names, received = ["rms_norm", "rope", "silu_mul", "qkv_projection"], []
    module, *_ = rewritten(wheel, names, range(1, 5))
    for name in names:
        [kernel] = wheel.ops.SEATS.kernels[name]
        kernel = replace(kernel, layouts=["contiguous"], aligned=True) if is_narrow else replace(kernel)
        kernel.run = lambda function, args, out: received.extend(args) or function(*args)
        monkeypatch.setitem(wheel.ops.SEATS.kernels, name, [kernel])
    shifted = [torch.cat([each.flatten()[:1], each.flatten()])[1:].view_as(each) for each in arguments()]
    torch.testing.assert_close(module(*shifted), layer(None, *arguments()), rtol=1e-4, atol=1e-4)
    tensors = [each for each in received if isinstance(each, torch.Tensor)]
    assert all(each.is_contiguous() for each in tensors) is is_narrow
    assert all(each.data_ptr() % 16 == 0 for each in tensors) is is_narrow
