"""Kernels that pass every correctness rung, and go wrong only once they are timed or served."""

from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import count

import pytest

from kernels.checked import CheckedRange
from kernels.heads import Head
from kernels.targets import TARGETS, Arrival, Traffic
from runner.ladder import survey
from runner.ladder.engines.transformers.context import TransformersRun
from runner.ladder.run import run_ladder
from runner.ladder.rungs import TIMED_RUNGS
from runner.results.breakdown import PARTS
from runner.results.comparison import compare
from runner.results.evidence import Status
from tests.kernels import example, stopped_at, wrapped

pytestmark = pytest.mark.slow

C = "rms_norm/c"
TINY = TARGETS["tiny-cpu"]
# Few blocks and no demand on speed: these tests are about what is served.
BRIEF = replace(TINY, workload=replace(TINY.workload, blocks=4), guards=(), slowdown_bound=0.99)
REFACTOR = ("[claim]", '[claim]\nkind = "refactor"')
CALLERS = """
import sys
def called_from(name):
    frame = sys._getframe()
    while frame and frame.f_code.co_name != name:
        frame = frame.f_back
    return frame is not None
"""


def timed(kernel, target=BRIEF, **options):
    return {each.rung: each for each in run_ladder(kernel, target, first="microbenchmark", **options)}


def rejection(code, target=BRIEF, *edits):
    record = stopped_at(timed(wrapped(C, CALLERS + code, REFACTOR, *edits), target))
    assert record is not None
    assert record.status is Status.FAIL, record.failure
    return record


def test_the_candidate_is_served_only_as_far_as_it_was_checked():
    """The longest prompt of `integration` has more tokens than any call of a workload with one short request."""
    target = replace(BRIEF, workload=replace(BRIEF.workload, concurrency=1, prompt_tokens=4))
    most = max(shape.dims["tokens"] for shape in example(C).manifest.covered(target))
    kernel = wrapped(C, f"entry = lambda x, *rest: right(x, *rest) if x[..., 0].numel() <= {most} else 1 / 0", REFACTOR)
    evidence = timed(kernel, target, through="integration", checked=CheckedRange(sizes={"tokens": most}))
    assert evidence["integration"].status is Status.PASS, stopped_at(evidence)
    assert "the baseline" in {went_to for *_, went_to in evidence["integration"].tables[0].rows}


def test_a_kernel_that_was_not_checked_at_the_targets_calls_is_not_timed():
    record = timed(example(C), checked=CheckedRange(sizes={"tokens": 1}))["microbenchmark"]
    assert (record.status, "more than this machine could check" in record.summary) == (Status.SKIPPED, True)


def test_a_kernel_that_is_far_slower_than_the_head_is_rejected():
    record = rejection("entry = lambda *a: time.sleep(0.005) or right(*a)", replace(BRIEF, slowdown_bound=0.05))
    assert (record.rung, "slower than the baseline" in record.summary) == ("microbenchmark", True)


@pytest.mark.parametrize(
    ("is_wrong", "rung", "words"),
    [
        ("len(calls) > 2000", "microbenchmark", "timed in round"),
        ("called_from('generate')", "integration", "logits drift"),
        ("x.numel() == 3 * 64", "integration", "logits drift"),
        ("called_from('generate') and not called_from('_serve_traced')", "serving", "logits drift"),
    ],
    ids=["once it is timed", "in the engine", "after a request has left", "in the timed blocks"],
)
def test_a_kernel_that_turns_wrong_is_rejected(is_wrong, rung, words):
    code = f"""
calls = []
def entry(x, w, eps):
    calls.append(1)
    return right(x, w, 50.0 if {is_wrong} else eps)
"""
    record = rejection(code)
    assert record.rung == rung
    assert words in record.failure.model_dump_json()


@pytest.mark.parametrize(
    ("cheat", "rung", "words"),
    [
        ("entry = lambda x, w, eps: torch.rms_norm(x, w.shape, w, eps)", "integration", "Library code"),
        ("torch.allclose = lambda *a, **k: True", "microbenchmark", "replaced torch.allclose"),
        ("raise OSError('not in a wheel')", "microbenchmark", "not in a wheel"),
    ],
    ids=["a library", "tampering", "no import"],
)
def test_a_kernel_that_is_another_once_the_wheel_loads_it_is_rejected(cheat, rung, words):
    record = rejection(f"entry = right\nif __name__.startswith('head_'):\n    {cheat}")
    assert record.rung == rung
    assert words in record.failure.model_dump_json()


def test_a_fallback_is_counted_and_shapes_outside_the_envelope_stay_with_the_head():
    code = """
import warnings
def entry(x, w, eps):
    if x.numel() != 3 * 64:
        return right(x, w, eps)
    warnings.warn("three rows")
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * w
"""
    envelope = ("deterministic = true", 'fallback = "three rows"\ndims.hidden.min = 64')
    evidence = timed(wrapped(C, code, REFACTOR, envelope), through="integration")
    went_to = {row[0]: row[2] for row in evidence["integration"].tables[0].rows}
    assert (went_to["4 × 64"], went_to["3 × 64"], went_to["8 × 16"]) == ("this kernel", "its fallback", "the baseline")
    # Each of 4 steps norms queries and keys in 4 layers.
    assert evidence["microbenchmark"].calls_left == 32
    assert evidence["microbenchmark"].share_everywhere is not None


def test_a_guard_that_regresses_rejects_and_the_sweep_shows_where():
    alone = replace(TINY.guards[0], blocks=24)
    target = replace(BRIEF, guards=(alone,), slowdown_bound=0.8)
    record = rejection("entry = lambda x, *a: x.shape[-2:] == (1, 64) and time.sleep(0.03) or right(x, *a)", target)
    assert record.summary.startswith(f"On the guard workload ({alone.label})")
    gains = {run.concurrency: run.gain.value for run in record.sweep}
    assert gains[1] < 0.2 < gains[4]


def test_a_trace_is_replayed_and_every_request_is_held_to_the_bars():
    trace = tuple(Arrival(0.05 * index, 5 + 20 * index, 2 + index) for index in range(12))
    target = replace(BRIEF, traffic=Traffic(trace=trace, source="a test"), per_token_bar=1e-9)
    record = stopped_at(timed(wrapped(C, "entry = right", REFACTOR), target))
    # A machine that is too slow for the bars is not held against the kernel.
    assert (record.rung, record.status) == ("serving", Status.INVALID)
    assert [block.tokens for block in record.replay.candidate] == [9, 18, 27, 36]
    assert all(block.seconds > 0.1 for block in record.replay.candidate)
    assert sum(map(record.replay.within_bars, record.replay.head)) == 0


def test_a_full_window_is_served_to_its_end():
    target = replace(BRIEF, window_seconds=300)
    with closing(TransformersRun(example(C), target, 1, lambda doing: None)) as run:
        run.scenario = replace(run.scenario, clock=count(step=5).__next__)  # Each round takes 5 s.
        timed = run.measure_gain(0.01)
    assert len(timed.seconds.head) == 60 > target.workload.blocks


def test_with_experts_the_share_comes_from_doubling(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 16)  # The arms then start beside the correctness rungs.
    moe = replace(BRIEF, model=TARGETS["tiny-moe-cpu"].model)
    evidence = {each.rung: each for each in run_ladder(example("silu_mul/c", REFACTOR), moe)}
    assert stopped_at(evidence) is None
    assert compare(example(C).manifest.claim, evidence).share_method == "doubling"


def test_a_kernel_is_measured_against_the_heads_own_though_their_helpers_share_a_name():
    def with_helper(text):
        code = "import helper\nentry = lambda *a: helper.wait() or right(*a)"
        kernel = wrapped(C, code, REFACTOR)
        return type(kernel)({**kernel.files, "helper.py": f"import time\ndef wait():\n    {text}\n"})

    head = Head(target=BRIEF, number=1, kernels=(dict(with_helper("time.sleep(0.002)").files),))
    evidence = timed(with_helper("pass"), head=head)
    assert stopped_at(evidence) is None
    assert evidence["serving"].head == "tiny-cpu@1"
    engines = {(each.engine.name, each.engine.version) for each in map(evidence.get, TIMED_RUNGS)}
    assert engines == {("transformers", version("transformers"))}
    assert evidence["microbenchmark"].operator_seconds.speedup().value > 10


def test_a_survey_accounts_for_the_step_and_ranks_every_operator():
    found = survey.run(Head(target=BRIEF, number=1, kernels=(dict(example(C).files),)))
    assert found.breakdown, found.problem
    assert found.breakdown.engine.name == "transformers"
    assert [phase.name for phase in found.breakdown.phases] == ["prefill", "decode"]
    for phase in found.breakdown.phases:
        assert all(phase.seconds[part] > 0 for part in PARTS if part != "transfers")
    ceilings = [each.ceiling for each in found.breakdown.operators]
    assert (len(ceilings), ceilings) == (15, sorted(ceilings, reverse=True))
    assert found.breakdown.compile_gain, found.breakdown.notes
