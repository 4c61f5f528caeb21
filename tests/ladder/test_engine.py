"""The served model in this process, patched by heads' wheels, and held against its plain forward pass."""

import random
import sys
from dataclasses import replace

import pytest
import torch

from kernels import operators, traffic
from kernels.targets import CPU, TARGETS, TINY, Arrival, one_rank
from kernels.traffic import EngineCapacity, Served
from runner.benchmark.calls import served_calls
from runner.benchmark.scenario import Scenario
from runner.correctness.fidelity import Teacher
from runner.engine import model
from runner.engine.transformers import stock
from runner.engine.transformers.ablations import Doubling, Removal
from runner.engine.transformers.batching import Engine
from runner.engine.transformers.operators import Operators
from runner.sandbox.messages import CallCount
from runner.system.errors import Rejection
from tests import fusions
from tests.families import tiny_target
from tests.kernels import in_pytorch, installed

DENSE, MOE = TARGETS["tiny-cpu"], TARGETS["tiny-moe-cpu"]
FP8, BLOCKS = replace(DENSE, fp8_activations=True), TARGETS["tiny-fp8-cpu"]
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA = replace(
    DENSE, model=replace(TINY, family="llama", rope_scaling=LLAMA3 | {"original_max_position_embeddings": 32})
)
BLOCKS_MOE = replace(BLOCKS, model=replace(BLOCKS.model, family="qwen3_moe", experts=4, experts_per_token=2))
GEMMA = tiny_target("gemma3_text", "transformers")
REPEATING = replace(DENSE, hardware=replace(CPU, memory_bytes=2_800_000))
SINGLE_GPU = [
    spec.name for spec in map(operators.spec, operators.names()) if spec.has_seat(DENSE) and not spec.transport
]
FIRST_HEADS = {}


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def target_of(name):
    return next(target for target in (DENSE, MOE, FP8, BLOCKS, GEMMA) if operators.spec(name).served(target))


def plain(name, body="return plain(*args)", **envelope):
    """The contract's own PyTorch as a kernel. `seen` collects whatever the body adds to it."""
    code = f"""
from kernels import operators
from kernels.variants import Variants
plain, seen = operators.contract({name!r}, Variants(**{envelope.get("variants", {})})).plain, []
def kernel(*args):
    seen.append(args)
    {body}
"""
    return in_pytorch(name, {"kernel.py": code}, entry="kernel", **{"layouts": ["strided"]} | envelope)


def seen_by(wheel, number=-1):
    """The arguments of each call that one of its kernels took."""
    return sys.modules[wheel.kernels[number]._load_for(torch.device("cpu")).__module__].seen


@torch.no_grad()
def serve(target, *kernels, ablation=None, arrivals=None, device="cpu", **limits):
    """`ablation` is a kind and an operator, whose calls the engine counts."""
    wheel, served = installed(target, *kernels), model.build(target, device, None)
    stock.prepare(served, target, wheel.fp8)
    served, seats = stock.copy_modules(served), None
    if ablation:
        head = Operators(target, wheel.seats(), wheel.fp8, joins_qkv=True)
        wheel.patch_with(served, seats := ablation[0](head, operators.spec(ablation[1]), None))
    else:
        wheel.patch(served)
    engine = Engine(served, EngineCapacity.of(target), ranks=target.tensor_parallel, compiles=False)
    engine.call_counter, engine.wheel = seats and seats.call_counter, wheel
    scenario = Scenario(target.model.vocab, random.Random(0), print)
    if arrivals is None:
        arrivals, limits = traffic.ragged(target.workload, scenario.draw), {"at_once": 4, "step_tokens": 46}
    requests = scenario.requests(arrivals)
    events = {event.request: event for event in engine.generate(requests, **limits)}
    return [Served(each.prompt, *events[index][1:]) for index, each in enumerate(requests)], engine


def first_head(target):
    if (key := repr(target)) not in FIRST_HEADS:
        FIRST_HEADS[key] = serve(target)[0]
    return FIRST_HEADS[key]


def compare(target, head, candidate):
    return Teacher(model.build(target, "cpu", None)).compare(head, candidate)


@pytest.mark.parametrize(
    "target",
    [DENSE, MOE, LLAMA, REPEATING, one_rank(DENSE, 4)],
    ids=["dense", "moe", "llama3", "repeating layers", "one rank"],
)
def test_the_first_head_computes_what_transformers_does_as_requests_join_and_leave(target):
    served, _ = serve(target)
    assert max(len(each.tokens) for each in served) == 80
    assert compare(target, served, served).error < 1e-5


def test_draining_requests_pass_through_every_small_size_of_batch():
    _, engine = serve(DENSE, ablation=(Doubling, "lm_head"), arrivals=traffic.draining())
    assert {dict(sizes)["tokens"]: count for sizes, count in engine.calls.items()} == {4: 3, 3: 3, 2: 3, 1: 3}


def test_weights_that_do_not_fit_repeat_and_every_layer_is_still_served():
    layers = model.build(REPEATING, "cpu", None).model.layers
    assert (len(layers), len(set(layers))) == (4, 2)


@pytest.mark.parametrize(("target", "most"), [(FP8, 0.05), (BLOCKS, 0.05), (replace(DENSE, dtype="bfloat16"), 0.02)])
def test_narrow_formats_stay_near_the_teacher(target, most):
    served, _ = serve(target)
    assert 1e-4 < compare(target, served, served).error < most


def test_the_first_heads_wheel_leaves_every_module_as_transformers_made_it():
    served = model.build(DENSE, "cpu", None)
    installed(DENSE).patch(served)
    assert not any({"forward", "init_continuous_batching"} & set(vars(each)) for each in served.modules())


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*falls back")
@pytest.mark.parametrize("name", [*SINGLE_GPU, *fusions.IN_TRANSFORMERS])
def test_every_operator_has_a_seat_that_takes_its_contract(name):
    target = target_of(name)
    served, engine = serve(target, plain(name))
    assert seen_by(engine.wheel)
    assert compare(target, first_head(target), served).tokens > 200


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SINGLE_GPU, *fusions.IN_TRANSFORMERS])
def test_a_wrong_result_in_any_seat_loses_fidelity(name):
    target, wrong = target_of(name), plain(name, "return plain(args[0].roll(1, -1), *args[1:])")
    with pytest.raises(Rejection, match=r"drift|would not have chosen"):
        compare(target, first_head(target), serve(target, wrong)[0])


@pytest.mark.parametrize("name", ["attention_decode", "attention_prefill", "kv_cache_append", "sampling", "topk"])
def test_outside_its_envelope_the_engines_own_code_serves(name):
    with pytest.warns(UserWarning, match="outside its envelope"):
        served, engine = serve(DENSE, plain(name, dims={"tokens": {"one_of": [3, 46]}}))
    assert {len(args[0]) for args in seen_by(engine.wheel)} <= {3, 46}
    assert compare(DENSE, served, served).error < 1e-5


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, target_of(name)) for name in (*SINGLE_GPU, *fusions.IN_TRANSFORMERS)),
        *((name, one_rank(DENSE, 4)) for name in ("qkv_projection", "gated_mlp", "lm_head", "sampling")),
        *((name, BLOCKS_MOE) for name in ("block_scaled_gemm", "quantize_fp8_groups", "rms_norm+quantize_fp8_groups")),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_engine_makes_the_calls_that_the_spec_says(name, target):
    spec = operators.spec(name)
    _, engine = serve(target, ablation=(Removal, name), arrivals=traffic.block(target.workload))
    counted = [CallCount(dims=dict(sizes), count=count, traces=[]) for sizes, count in engine.calls.items()]

    def by_shape(calls):
        totals = {}
        for dims, count in calls:
            sizes = tuple(size for dim, size in dims.items() if dim != "context")
            totals[sizes] = totals.get(sizes, 0) + count
        return totals

    made = by_shape((call.case.dims, call.count) for call in served_calls(spec, target, counted))
    expected = by_shape((shape.dims, shape.calls) for shape in spec.served(target))
    if name == "add_rms_norm":  # The model's last add is in one module, and its norm in another.
        adds = 2 * target.model.layers
        expected = {sizes: calls * (adds - 1) // adds for sizes, calls in expected.items()}
    assert made == expected


def calls_to(name, target, *kernels):
    return serve(target, *kernels, ablation=(Doubling, name), arrivals=traffic.block(target.workload))[1].calls.total()


@pytest.mark.parametrize("name", [name for name in SINGLE_GPU if operators.spec(name).fuses])
def test_a_fusion_displaces_the_seats_inside_it(name):
    for part in operators.spec(name).fuses:
        assert calls_to(part, DENSE, plain(name)) < calls_to(part, DENSE)


def test_a_fusion_with_the_norm_takes_every_norm_until_a_kernel_sits_at_the_add():
    fusion, steps = "rms_norm+quantize_fp8_groups", BLOCKS.workload.output_tokens
    assert calls_to(fusion, BLOCKS) == 2 * BLOCKS.model.layers * steps
    assert calls_to(fusion, BLOCKS, plain("add_rms_norm")) == steps


@pytest.mark.parametrize("name", [*SINGLE_GPU, *fusions.IN_TRANSFORMERS])
def test_what_is_timed_alone_as_the_head_can_take_the_place_of_the_models_own_code(name):
    target = target_of(name)
    served, engine = serve(target, ablation=(Doubling, name), arrivals=traffic.draining())
    assert engine.calls.total() > 0
    assert compare(target, served, served).error < (0.06 if target.fp8_activations else 1e-5)


def destroying(name):
    """A right kernel that ruins all that it may overwrite."""
    spec = operators.spec(name)
    places = [spec.arguments.index(each) for each in spec.mutable if each not in spec.written]
    return plain(name, f"y = plain(*args); [args[place].neg_() for place in {places}]; return y", mutates=spec.mutable)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        name
        for name in (*SINGLE_GPU, *fusions.IN_TRANSFORMERS)
        if operators.spec(name).mutable and not operators.spec(name).is_in_place
    ],
)
def test_a_kernel_in_place_spoils_nothing_that_the_model_reads_again(name):
    target = target_of(name)
    assert compare(target, first_head(target), serve(target, destroying(name))[0]).tokens > 200


def test_doubling_a_kernel_in_place_changes_no_value():
    served, _ = serve(MOE, destroying("rope"), ablation=(Doubling, "rope"))
    assert compare(MOE, served, served).error < 1e-5


def test_engines_that_share_weights_do_not_move_them():
    wheel, served = installed(DENSE, plain("qkv_projection")), model.build(DENSE, "cpu", None)
    stock.prepare(served, DENSE, wheel.fp8)
    addresses = [each.data_ptr() for each in served.parameters()]
    for _ in range(2):
        wheel.patch(copy_modules := stock.copy_modules(served))
        assert [each.data_ptr() for each in copy_modules.parameters()] == addresses


def test_more_requests_than_the_cache_holds_wait_their_turn():
    served, _ = serve(DENSE, arrivals=[Arrival(0, 100, 40), Arrival(0, 3, 1)] * 6)
    assert [len(each.tokens) for each in served] == [40, 1] * 6
    assert compare(DENSE, served, served).error < 1e-5


@pytest.mark.parametrize("is_narrow", [False, True])
def test_the_models_views_reach_a_kernel_only_if_its_envelope_takes_them(is_narrow):
    names = [name for name in SINGLE_GPU if operators.spec(name).served(DENSE) and name != "gated_mlp"]
    envelope = {"layouts": ["contiguous"], "aligned": True} if is_narrow else {}
    _, engine = serve(DENSE, *(plain(name, **envelope) for name in names))
    calls = [args for number in range(len(names)) for args in seen_by(engine.wheel, number)]
    tensors = [each for args in calls for each in args if isinstance(each, torch.Tensor)]
    assert all(each.is_contiguous() and each.data_ptr() % 16 == 0 for each in tensors) is is_narrow
    assert len(calls) > 100
