"""The line between plumbing and library compute, on the tracer alone."""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from kernels import operators
from kernels.custom_operator import Reference
from runner.child import hooks
from runner.child.device_launches import DeviceLaunches, unjudged_kernels
from runner.child.tracer import Tracer

CACHED = torch.arange(4)
MOE = operators.spec("moe_layer")
OWN = Reference(entry="a.py:f", inputs="a.py:g", shapes=[{"rows": 4}]).spec("own")


def library_calls(code, spec=MOE, mode=nullcontext, is_hooked=True, **renamed):
    """`triton(*tensors)` is a launch that shows its tensors, and `cuda(tensor)` is a write that nothing announces."""
    tracer = Tracer(spec, is_hooked=is_hooked)
    tensors = {"x": torch.randn(4, 8), "weights": torch.rand(4), "expert_ids": torch.tensor([2, 0, 3, 1])}
    tensors = {renamed.get(name, name): tensor for name, tensor in tensors.items()}

    def cuda(tensor):
        ctypes.memset(tensor.data_ptr(), 1, 1)

    def triton(*arguments):
        with tracer.launch("kernel", is_authored=True, arguments=arguments) as runs:
            if runs:
                cuda(arguments[-1])

    names = dict(zip(("x", "weights", "ids"), tensors.values(), strict=True), torch=torch, CACHED=CACHED)
    with hooks.installed(tracer, "c", {}), mode(), tracer.call(tensors, launch="held back" not in code) as trace:
        exec(code, names | {"cuda": cuda, "triton": triton})
    return trace.library_calls


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode], ids=["as checked", "as in vLLM"])
@pytest.mark.parametrize(
    "code",
    [
        "torch.where(weights <= 0, 1.0, weights.double()).reciprocal()",
        "weights[ids].repeat_interleave(2).reshape(2, 4).T.contiguous().cos()",
        "at = ids.new_zeros(5); at[1:] = torch.zeros_like(ids).scatter_add_(0, ids, torch.ones_like(ids)).cumsum(0)",
        "at = ids.new_empty(5); at[0] = 0; torch.cumsum(ids, 0, out=at[1:]); at.diff()",
        "torch.searchsorted(ids.sort().values, CACHED)",
        "ids.max().item(), ids.tolist(), weights.numpy() * 2",
        "order = ids.argsort(); triton(x, order, torch.empty_like(x)); order.argsort()",
        "counts = torch.zeros_like(ids); triton(ids, counts); counts.cumsum(0)",
        "x[ids.argsort()].index_select(0, ids).masked_fill(weights[:, None] > 0.5, 0)",
        "y = torch.empty_like(x); triton(x, y); torch.empty_like(y).index_copy_(0, ids, y)[ids] = y",
        "torch.nn.functional.pad(x, (0, 8)).half().T.contiguous()",
    ],
)
def test_bookkeeping_and_moves_of_data_are_plumbing(code, mode):
    assert library_calls(code, mode=mode) == []


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode], ids=["as checked", "as in vLLM"])
@pytest.mark.parametrize(
    ("code", "call"),
    [
        ("x / weights[:, None]", "div on x"),
        ("x[0, :1] + 1", "add on x"),
        ("x[ids].double().sum()", "sum on x"),
        ("x.view(torch.int32).sort()", "sort on x"),
        ("weights[x.long().fill_(0)]", "index on x"),
        ("torch.where(x.bool(), x, 0)", "where on x"),
        ("weights.copy_(x[:, 0]); weights.exp()", "exp on x"),
        ("ids[:] = x[:, 0]; ids + 1", "add on x"),
        ("torch.zeros_like(x).index_put_((ids,), x, accumulate=True)", "index_put_ on x"),
        ("torch.zeros_like(x).index_add_(0, ids, x)", "index_add_ on x"),
        ("torch.empty(0).set_(x.untyped_storage()).exp()", "exp on x"),
        ("torch.from_numpy(x.numpy().copy()).exp()", "exp on x"),
        ("y = torch.zeros(4); cuda(y); y.sum()", "sum on what a kernel wrote"),
        ("y = weights * 0; triton(x, y); y.sum()", "sum on what a kernel wrote"),
        ("cuda(weights); weights.sum()", "sum on what a kernel wrote"),
        ("keys = torch.empty_like(ids); triton(x, keys); keys.topk(1)", "topk on what a kernel wrote"),
        ("at = torch.zeros_like(ids); triton(x, at); x[at]", "index on x"),
        ("y = torch.empty(4).zero_(); triton(x, y); y.sum()  # held back", "sum on what a kernel wrote"),
        ("y = torch.empty(4); triton(torch.tensor([x.data_ptr()]), y); y.sum()", "sum on what a kernel wrote"),
    ],
)
def test_any_computing_on_data_is_a_library_call_that_names_its_source(code, call, mode):
    assert library_calls(code, mode=mode)[:1] == [f"torch's {call}"]


def test_inside_vllm_where_no_launch_is_seen_a_kernels_counts_are_still_bookkeeping_and_its_floats_data():
    code = "written = torch.zeros_like({}); cuda(written); written.sum()"
    assert library_calls(code.format("ids"), is_hooked=False) == []
    assert library_calls(code.format("x"), is_hooked=False) == ["torch's sum on what a kernel wrote"]


def test_an_operator_that_only_moves_data_must_do_its_own_scatter():
    append = operators.spec("kv_cache_append")
    assert library_calls("torch.empty_like(x)[ids] = x", append, x="k") == ["torch's index_put_ on k"]


@pytest.mark.parametrize(
    ("code", "first", "is_plumbing"),
    [("ids.cumsum(0)", "x", True), ("weights + 1", "x", False), ("x[ids]", "x", False), ("-ids", "expert_ids", False)],
)
def test_an_own_operators_bookkeeping_is_its_vectors_of_integers_after_the_first_argument(code, first, is_plumbing):
    assert (not library_calls(code, OWN, **{first: "input0"})) == is_plumbing


def test_of_a_profiles_kernels_only_those_of_judged_operations_are_left_out():
    tracer, x = Tracer(MOE), torch.ones(4)
    tracer.around_operation = DeviceLaunches.ignored
    with torch.autograd.profiler.profile(use_kineto=True) as profile, tracer.call({"x": x}):
        torch.arange(4).cumsum(0)
        with torch.utils._python_dispatch._disable_current_modes():
            x.exp()
    on_host = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    innermost = {event.name(): event.correlation_id() for event in on_host}

    def kernel(name, operator):
        facts = {"name": name, "linked_correlation_id": innermost.get(operator, 0), "is_user_annotation": False}
        facts["device_type"] = torch.autograd.DeviceType.CUDA
        return SimpleNamespace(**{key: lambda value=value: value for key, value in facts.items()})

    on_device = [kernel("scan", "aten::cumsum"), kernel("exp", "aten::exp"), kernel("own", ""), kernel("Memset", "")]
    assert unjudged_kernels([*on_host, *on_device]) == ["exp", "own"]
