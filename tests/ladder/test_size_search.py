"""The search over sizes rejects kernels that are wrong only far out, and records how far a right one was checked."""

from dataclasses import replace

import pytest

from kernels.size_budget import GPU, budget_for
from kernels.size_search import SizeSearch
from kernels.spec import Axis
from kernels.stretch import Stretch
from kernels.targets import TARGETS
from runner.correctness import size_search
from runner.ladder.controls.matrix import try_operator
from runner.ladder.engines import engine_for
from runner.results.controls import Result
from runner.results.evidence import Outcome, Status
from runner.system.errors import Rejection
from tests.kernels import example, run_rungs, wrapped

SHORT_K = "in range(k):", "in range(tl.minimum(k, 16)):"
NEEDS_A_WORKSPACE = """
def entry(x, *rest):
    x.new_empty(2**34 * (x.numel() > 2**20))
    return right(x, *rest)
"""


def as_on_a_gpu(search):
    """A GPU's plan, scaled down: engines stop at 100 tokens of 128, so only more than that passes the wrap."""
    spec = replace(search.planner.spec, axes={"tokens": Axis(6, 100, 100, 4), "hidden": Axis(72, 128, 128, 128)})
    return SizeSearch(replace(search.planner, spec=spec), replace(GPU, wraps=(2**15,), draws=0))


def searched(kernel, change=lambda search: search):
    """The search alone, without the fixed cases that come before it."""
    target = TARGETS[kernel.manifest.claim.target]
    run = engine_for(target, kernel).run(kernel, target, 1, lambda doing: None)
    try:
        search = SizeSearch(run.load_planner(), budget_for(run.load_planner().device_limits))
        return size_search.extend(Outcome(status=Status.PASS, summary=""), run.load_candidate(), change(search))
    finally:
        run.close()


def failure_of(*args):
    with pytest.raises(Rejection) as rejection:
        searched(*args)
    return rejection.value.failure


@pytest.mark.slow
def test_a_capped_k_is_rejected_with_the_limit_that_would_hold_and_passes_within_it():
    assert "k = { max = 16 }" in failure_of(example("moe_router/triton", SHORT_K)).problem
    limited = example("moe_router/triton", SHORT_K, ("[envelope.dims]", "[envelope.dims]\nk = { max = 16 }"))
    assert searched(limited).checked.sizes["k"] == 16


@pytest.mark.slow
def test_a_dropped_tail_of_a_long_context_is_rejected():
    capped = "tl.load(seq_lens + request)", "tl.minimum(tl.load(seq_lens + request), 16384)"
    assert "context = { max = 16384 }" in failure_of(example("attention_decode/triton", capped)).problem


@pytest.mark.slow
def test_an_experts_offset_in_32_bits_is_rejected():
    narrow = "tl.program_id(0).to(tl.int64)", "tl.program_id(0)"
    failure = failure_of(example("moe_grouped_gemm/triton", narrow))
    assert failure.case.startswith("a large experts × out_features × in_features")
    assert "experts = { max = " in failure.problem


def test_pages_that_wrap_at_2_to_the_32_are_rejected():
    failure = failure_of(example("kv_cache_append/triton-32-bit-pages"))
    assert failure.case.startswith("a large blocks × ")
    assert "must be mended" in failure.problem


def test_an_unsigned_row_offset_in_c_is_rejected():
    kernel = example("rope/c-in-place", ("x + token * by_token", "x + (uint32_t)(token * by_token)"))
    assert failure_of(kernel).case.startswith("a row past 2^32 elements")


def test_a_wrong_row_is_reported_by_its_place_in_the_huge_call():
    failure = failure_of(example("rms_norm/c", ("row < rows;", "row < rows && row < 100000;")))
    assert int(failure.where.removeprefix("y[").partition(",")[0]) >= 100_000
    assert "tokens = { max = 65536 }" in failure.problem


def test_a_changed_input_is_seen_in_a_huge_call():
    spoiling = "def entry(x, *a):\n    y = right(x, *a)\n    x[100_000:100_001] = 0\n    return y"
    assert "The call changed x" in failure_of(wrapped("rms_norm/c", spoiling)).problem


def test_raising_inside_the_envelope_is_rejected():
    refusing = "def entry(x, *a):\n    assert len(x) <= 2**17\n    return right(x, *a)"
    assert "tokens = { max = 131072 }" in failure_of(wrapped("rms_norm/c", refusing)).problem


def test_a_workspace_that_does_not_fit_is_no_rejection_but_shortens_the_range():
    outcome = searched(wrapped("rms_norm/c", NEEDS_A_WORKSPACE))
    assert "free memory" in outcome.unjudged[0]
    assert 2**19 <= outcome.checked.products["tokens*hidden"] <= 2**20


def test_beyond_the_sizes_that_engines_use_a_kernel_may_raise_but_not_be_wrong():
    refusing = wrapped("rms_norm/c", "def entry(x, *a):\n    assert len(x) <= 200\n    return right(x, *a)")
    assert searched(refusing, as_on_a_gpu).checked.sizes["tokens"] == 128
    stopping = example("rms_norm/c", ("row < rows;", "row < rows && row < 200;"))
    assert "tokens = { max = 128 } and hidden = { max = 128 }" in failure_of(stopping, as_on_a_gpu).problem


def test_sampling_only_the_first_rows_lets_a_control_survive(monkeypatch):
    monkeypatch.setattr(Stretch, "samples", lambda self, draw: [{"tokens": list(range(self.case.core["tokens"]))}])
    cells = try_operator("rms_norm", "cpu", 0, example("rms_norm/c").manifest.envelope, thorough=False)
    assert {cell.name for cell in cells if cell.result is Result.SURVIVED} == {
        "offsets into x wrap",
        "offsets into the output y wrap",
    }


@pytest.mark.slow
def test_the_evidence_states_the_range():
    evidence = run_rungs(example("rope/c-in-place"), first="boundaries", through="boundaries")["boundaries"]
    assert evidence.status is Status.PASS
    assert evidence.checked.sizes["positions"] == 2**20
    assert evidence.checked.extents["q"] > 2**32


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_far_size_is_tried_in_a_dtype_that_is_not_the_targets(dtype):
    def kernel(rows):
        entry = f"""
def entry(x, weight, eps):
    y = right(x.float(), weight.float(), eps).to(x.dtype)
    if x.dtype == torch.{dtype}:
        y[{rows}:] = 0
    return y
"""
        envelope = 'dtypes = ["float32"]', 'dtypes = ["float32", "float16", "bfloat16"]'
        return wrapped("rms_norm/c", entry, envelope, ('["contiguous", "strided"]', '["contiguous"]'))

    assert searched(kernel(2**24)).checked.sizes["tokens"] > 300_000
    failure = failure_of(kernel(300_000))
    assert f", {dtype})" in failure.case
    assert f"leave {dtype} out" in failure.problem
