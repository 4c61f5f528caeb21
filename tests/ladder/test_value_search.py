"""The search over an operator's domain finds faults that the fixed hard values miss, and passes right kernels."""

from dataclasses import replace

import pytest
import torch

from kernels import cases, operators, value_search
from kernels.domain import RECORDED
from kernels.envelope import Envelope
from kernels.families import attention
from kernels.faults import domain_controls
from kernels.planner import Planner
from kernels.targets import TARGETS
from runner.correctness.checker import Checker
from runner.correctness.oracle import Oracle
from runner.results.evidence import Status
from runner.system.errors import Rejection
from tests import fusions
from tests.kernels import example, run_rungs, stopped_at
from tests.ladder.test_findings import FUSION, SUPPLIED

EVERY_OPERATOR = [*operators.names(), *fusions.SAMPLE]


def searched(name, dtypes=("bfloat16",), seed=0, **dims):
    contract = operators.contract(name)
    envelope = Envelope(dtypes=dtypes, layouts=["rows"], hardware=["sm_90"], dims=dims)
    target = next(target for target in TARGETS.values() if contract.spec.served(target))
    planner = Planner(contract.spec, envelope, target, replace(cases.INTERPRETER, dtypes=dtypes, elements=2**20), seed)
    plans = planner.numerics(contract.hard), value_search.plan(planner, contract.domain)
    return Checker(Oracle(contract, "cpu", seed), envelope), *(list(filter(planner.can_judge, each)) for each in plans)


def first_failure(checker, plan, *kernels):
    for case in plan:
        for kernel in kernels:
            try:
                checker.check_values(case, checker.oracle.outputs(kernel, case))
            except Rejection as rejection:
                return rejection.failure.case
    return None


def given(name, argument, change):
    contract = operators.contract(name)
    return lambda *args: contract.plain(
        *(change(arg) if each == argument else arg for each, arg in zip(contract.spec.arguments, args, strict=True))
    )


def through_float16(x):
    return x.half().to(x.dtype)


@pytest.mark.parametrize("name", EVERY_OPERATOR)
def test_right_kernels_pass_at_every_magnitude_and_no_input_may_go_through_float16(name):
    checker, _, plan = searched(name)
    contract = checker.oracle.contract
    domain = contract.domain
    assert RECORDED in {case.values for case in plan}
    plan = [case for case in plan if case.exponents and case.dims["tokens"] in (7, 8)]
    assert first_failure(checker, plan, contract.plain, *contract.honest.values()) is None
    for argument in (*domain.inputs, *domain.inverses.values()):
        assert first_failure(checker, plan, given(name, argument, through_float16)), argument


@pytest.mark.parametrize("name", ["rms_norm", "output_projection", "attention_decode", "all_reduce"])
@pytest.mark.parametrize("tokens", [1, 8])
def test_the_domains_controls_are_caught_where_they_say(name, tokens):
    checker, _, plan = searched(name, tokens={"max": tokens})
    for control in domain_controls(checker.oracle.contract):
        assert first_failure(checker, filter(control.shows_in, plan), control.kernel), control.name


def masked_with(constant):
    attend = attention.Plain(0, softmax=lambda scores: scores.where(scores > -torch.inf, constant).softmax(-1))
    return lambda q, k, v, starts, ends, scale: torch.cat(
        [attend(q[a:b], k[c:d], v[c:d], scale) for a, b, c, d in zip(starts, starts[1:], ends, ends[1:], strict=False)]
    )


MISSED_BY_FIXED_VALUES = {
    **{f"a mask of {each:g}": ("attention_prefill", masked_with(each)) for each in (-1e4, -1e30)},
    "a product through float16": ("output_projection", given("output_projection", "x", through_float16)),
    "eps in float16": ("rms_norm", given("rms_norm", "eps", lambda eps: max(eps, 2**-24))),
    "logits above -1e30": ("moe_router", given("moe_router", "logits", lambda x: x.clamp(min=-1e30))),
    "a floor under the temperature": (
        "sampling",
        given("sampling", "temperature", lambda heat: heat.clamp(min=0.01) * heat.sign()),
    ),
    "a floor under top-p": ("sampling", given("sampling", "top_p", lambda top_p: top_p.clamp(min=0.01))),
    "top-k capped": (
        "sampling",
        given("sampling", "top_k", lambda top_k: top_k.where(top_k >= 8192, top_k.clamp(max=256))),
    ),
}


@pytest.mark.parametrize("fault", MISSED_BY_FIXED_VALUES)
def test_the_search_finds_what_the_fixed_values_miss(fault):
    name, kernel = MISSED_BY_FIXED_VALUES[fault]
    checker, fixed, plan = searched(name)
    assert first_failure(checker, fixed, kernel) is None
    assert first_failure(checker, plan, kernel)


@pytest.mark.parametrize("name", ["attention", "attention_decode", "attention_prefill"])
def test_large_float32_scores_may_be_summed_in_any_order_but_need_their_maximum_taken_off(name):
    checker, fixed, _ = searched(name, ["float32"])
    contract, plan = checker.oracle.contract, [case for case in fixed if "score" in case.values]
    assert first_failure(checker, plan, *contract.honest.values()) is None
    controls = {control.name: control.kernel for control in contract.controls}
    assert "large score" in first_failure(checker, plan, controls["no maximum taken off"])
    assert "very negative score" in first_failure(checker, plan, controls["maximum starts at zero"])


@pytest.mark.parametrize(("dtype", "seed"), [("float16", 14), ("float16", 135), ("bfloat16", 163)])
def test_a_norm_that_is_fused_with_the_mlp_may_round_in_its_own_places(dtype, seed):
    checker, fixed, drawn = searched("add_rms_norm+gated_mlp", [dtype], seed)
    contract = checker.oracle.contract
    assert first_failure(checker, [*fixed, *drawn], *contract.honest.values()) is None
    off_by = 1 + 4 * torch.finfo(getattr(torch, dtype)).eps
    assert first_failure(checker, fixed, given(contract.spec.name, "weight", lambda weight: weight * off_by))


def test_the_same_seed_plans_the_same_cases_and_another_plans_others():
    assert searched("gated_mlp")[2] == searched("gated_mlp")[2] != searched("gated_mlp", seed=1)[2]


def test_the_search_keeps_k_inside_the_envelope():
    checker, _, plan = searched("topk", k={"max": 6})
    assert max(case.scalars.get("k", 0) for case in plan) == 6
    assert all(case.is_inside(checker.envelope) for case in plan)


def test_the_recording_has_massive_activations():
    checker, _, plan = searched("rms_norm")
    x = checker.oracle.inputs(next(case for case in plan if case.values == RECORDED))["x"].abs()
    assert x.max() > 1000 * x.median()


@pytest.mark.slow
def test_an_operator_of_ones_own_is_searched_too():
    def run(*edits):
        return run_rungs(example("rms_norm/c", *SUPPLIED, *edits, files={"chain.py": FUSION}), through="numerics")

    assert run()["numerics"].status is Status.PASS
    failed = stopped_at(run(("* weight[i];", "* fminf(weight[i], 65504);")))
    assert failed.rung == "numerics"
    assert "input1 × 2^24" in failed.failure.case
