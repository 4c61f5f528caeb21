"""The served model in this process, held against transformers' own forward pass."""

import random
from dataclasses import replace

import pytest
import torch

from kernels import operators, traffic
from kernels.envelope import Envelope
from kernels.targets import CPU, TARGETS, TINY, Arrival, one_rank
from kernels.traffic import Room, Served
from runner.benchmark.calls import served_calls
from runner.benchmark.scenario import Scenario
from runner.correctness.fidelity import Teacher
from runner.engine import model
from runner.engine.transformers.batching import Engine
from runner.engine.transformers.decoder import Decoder
from runner.engine.transformers.seating import Seat, doubling, removal, within
from runner.engine.transformers.seats import Seats
from runner.engine.transformers.weights import Weights
from runner.sandbox.wire import Calls
from runner.system.errors import Rejection

DENSE, MOE = TARGETS["tiny-cpu"], TARGETS["tiny-moe-cpu"]
FP8, BLOCKS = replace(DENSE, fp8_activations=True), TARGETS["tiny-fp8-cpu"]
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA = replace(
    DENSE, model=replace(TINY, family="llama", rope_scaling=LLAMA3 | {"original_max_position_embeddings": 32})
)
BLOCKS_MOE = replace(BLOCKS, model=replace(BLOCKS.model, family="qwen3_moe", experts=4, experts_per_token=2))
REPEATING = replace(DENSE, hardware=replace(CPU, memory_bytes=2_800_000))
SINGLE_GPU = [
    spec.name for spec in map(operators.spec, operators.names()) if spec.has_seat(DENSE) and not spec.transport
]


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def target_of(name):
    return next(target for target in (DENSE, MOE, FP8, BLOCKS) if operators.spec(name).served(target))


@torch.no_grad()
def serve(target, *seated, arrivals=None, device="cpu", **limits):
    """`seated` are pairs of an operator and what makes its kernel from its seat. The last one's calls are counted."""
    room, seats, seat = Room.of(target), Seats(target), None
    for name, make in seated:
        seat = Seat(seats, operators.spec(name), None, target.dtype, compiles=False)
        seat.kernel = make(seat)
    weights = Weights(model.build(target, device, None), target, room.context)
    engine = Engine(weights, Decoder(weights, target, seats, room.requests, compiles=False), room, seat, compiles=False)
    scenario = Scenario(target.model.vocab, random.Random(0), print)
    if arrivals is None:
        arrivals, limits = traffic.ragged(target.workload, scenario.draw), {"at_once": 4, "step_tokens": 46}
    requests = scenario.requests(arrivals)
    events = {event.request: event for event in engine.generate(requests, **limits)}
    return [Served(each.prompt, *events[index][1:]) for index, each in enumerate(requests)], engine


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


def test_dwindling_requests_pass_through_every_small_size_of_batch():
    plain = operators.contract("lm_head").plain
    _, engine = serve(DENSE, ("lm_head", lambda seat: plain), arrivals=traffic.dwindling())
    assert {dict(sizes)["tokens"]: count for sizes, count in engine.calls.items()} == {4: 3, 3: 3, 2: 3, 1: 3}


def test_weights_that_do_not_fit_repeat_and_every_layer_is_still_served():
    layers = model.build(REPEATING, "cpu", None).model.layers
    assert (len(layers), len(set(layers))) == (4, 2)


@pytest.mark.parametrize(("target", "most"), [(FP8, 0.05), (BLOCKS, 0.05), (replace(DENSE, dtype="bfloat16"), 0.02)])
def test_narrow_formats_stay_near_the_teacher(target, most):
    served, _ = serve(target)
    assert 1e-4 < compare(target, served, served).error < most


@pytest.mark.parametrize("name", [*SINGLE_GPU, *operators.fusions()])
def test_every_operator_has_a_seat_that_takes_its_contract(name):
    target, plain = target_of(name), operators.contract(name).plain
    served, engine = serve(target, (name, lambda seat: plain))
    assert engine.calls.total() > 0
    assert compare(target, serve(target)[0], served).tokens > 200


@pytest.mark.parametrize("name", SINGLE_GPU)
def test_a_wrong_result_in_any_seat_loses_fidelity(name):
    target, plain = target_of(name), operators.contract(name).plain

    def wrong(first, *rest):
        return plain(first.roll(1, -1), *rest)

    with pytest.raises(Rejection, match=r"drift|would not have chosen"):
        compare(target, serve(target)[0], serve(target, (name, lambda seat: wrong))[0])


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, target_of(name)) for name in (*SINGLE_GPU, *operators.fusions())),
        *((name, one_rank(DENSE, 4)) for name in ("qkv_projection", "gated_mlp", "lm_head", "sampling")),
        *((name, BLOCKS_MOE) for name in ("block_scaled_gemm", "quantize_fp8_groups", "rms_norm+quantize_fp8_groups")),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_the_engine_makes_the_calls_that_the_spec_says(name, target):
    spec = operators.spec(name)
    _, engine = serve(target, (name, removal), arrivals=traffic.block(target.workload))
    counted = [Calls(dims=dict(sizes), count=count, traces=[]) for sizes, count in engine.calls.items()]

    def by_shape(calls):
        totals = {}
        for dims, count in calls:
            sizes = tuple(size for dim, size in dims.items() if dim != "context")
            totals[sizes] = totals.get(sizes, 0) + count
        return totals

    made = by_shape((call.case.dims, call.count) for call in served_calls(spec, target, counted))
    assert made == by_shape((shape.dims, shape.calls) for shape in spec.served(target))


@pytest.mark.parametrize("name", [name for name in SINGLE_GPU if operators.spec(name).fuses])
def test_a_fusion_displaces_the_seats_inside_it(name):
    block, plain = traffic.block(DENSE.workload), operators.contract(name).plain
    for part in operators.spec(name).fuses:
        alone = serve(DENSE, (part, doubling), arrivals=block)[1].calls.total()
        assert serve(DENSE, (name, lambda seat: plain), (part, doubling), arrivals=block)[1].calls.total() < alone


def test_a_fusion_with_the_norm_takes_every_norm_until_a_kernel_sits_at_the_add():
    block, fusion = traffic.block(BLOCKS.workload), ("rms_norm+quantize_fp8_groups", doubling)
    steps, layers = BLOCKS.workload.output_tokens, BLOCKS.model.layers
    assert serve(BLOCKS, fusion, arrivals=block)[1].calls.total() == 2 * layers * steps
    add = ("add_rms_norm", lambda seat: operators.contract("add_rms_norm").plain)
    assert serve(BLOCKS, add, fusion, arrivals=block)[1].calls.total() == steps


def test_doubling_changes_no_value():
    assert serve(MOE, ("moe_router", doubling))[0] == serve(MOE)[0]


def test_a_kernel_gets_only_layouts_that_it_declared_and_the_very_tensors_that_it_overwrites():
    seat = Seat(Seats(DENSE), operators.spec("silu_mul"), None, "float32", compiles=False)
    gate, up = torch.randn(4, 16).chunk(2, 1)

    def given(**envelope):
        return within(lambda *args: args, seat, Envelope(dtypes=["float32"], hardware=["cpu"], **envelope))(gate, up)

    assert all(each.is_contiguous() for each in given(layouts=["contiguous"]))
    assert given(layouts=["rows"])[0] is gate
    assert given(layouts=["strided"], mutates=["gate"])[0] is gate


def destroying(name, copied):
    """Seats a right kernel that ruins all that it may overwrite. `copied` is told if it was given copies."""
    spec, plain = operators.spec(name), operators.contract(name).plain
    places = [spec.arguments.index(each) for each in spec.mutable]
    envelope = Envelope(dtypes=["float32"], hardware=["cpu"], layouts=["strided"], mutates=spec.mutable)
    originals = {}

    def kernel(*args):
        result = plain(*args)
        for place in places:
            copied.add(args[place] is not originals[place])
            args[place].neg_()
        return result

    def make(seat):
        seated = within(kernel, seat, envelope)
        return lambda *args: originals.update(enumerate(args)) or seated(*args)

    return name, make


@pytest.mark.parametrize(
    "name", [name for name in SINGLE_GPU if operators.spec(name).mutable and not operators.spec(name).is_in_place]
)
def test_a_kernel_in_place_gets_a_copy_only_where_the_model_reads_its_input_again(name):
    target, copied = target_of(name), set()
    served, _ = serve(target, destroying(name, copied))
    assert compare(target, served, served).error < 1e-5
    assert copied == {"rms_norm": {True, False}, "topk": {True}, "sampling": {True}}.get(name, {False})


def test_doubling_a_kernel_in_place_changes_no_value():
    served, _ = serve(MOE, destroying("rope", set()), ("rope", doubling))
    assert compare(MOE, served, served).error < 1e-5


def test_more_requests_than_the_cache_holds_wait_their_turn():
    served, _ = serve(DENSE, arrivals=[Arrival(0, 100, 40), Arrival(0, 3, 1)] * 6)
    assert [len(each.tokens) for each in served] == [40, 1] * 6
    assert compare(DENSE, served, served).error < 1e-5
