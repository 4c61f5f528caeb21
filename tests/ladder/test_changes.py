"""A change passes a check only if each of its kernels does."""

import pytest

from benchmarks import decode
from kernels.fixes import FixCase
from kernels.heads import Head
from kernels.targets import TARGETS
from runner.ladder.changes import joined
from runner.results.checked import checks_of
from runner.results.evidence import Outcome, Status
from runner.results.unchecked import why_unchecked
from tests.kernels import DROPS_ONE, as_one_change, example, run_rungs, stopped_at

TINY = TARGETS["tiny-vllm-cpu"]


def change(*edits):
    return as_one_change(example("rms_norm/c"), example("silu_mul/c", *edits), target=TINY.name)


def test_each_kernel_is_checked_and_gets_a_range_of_its_own():
    evidence = run_rungs(change(), through="parity")
    assert evidence["parity"].status is Status.PASS, stopped_at(evidence)
    assert [row[:2] for row in evidence["parity"].tables[0].rows] == [["rms_norm", "pass"], ["silu_mul", "pass"]]
    parts = checks_of(evidence.values()).range.parts
    assert ("hidden" in parts["rms_norm"].sizes, "intermediate" in parts["silu_mul"].sizes) == (True, True)


def test_a_wrong_second_kernel_rejects_the_change_and_is_named():
    record = stopped_at(run_rungs(change(("i < count;", "i < count - 1;")), through="parity", proposes=True))
    assert (record.status, record.summary.partition(":")[0], record.proposal) == (Status.FAIL, "silu_mul", None)


@pytest.mark.slow
def test_the_case_of_an_accepted_fix_reaches_the_kernel_for_its_operator():
    case = FixCase(name="whole chunks", dims={"tokens": 2, "intermediate": 4999}, dtype="float32")
    head = Head(target=TINY, cases={"silu_mul": [case]})
    record = run_rungs(change(DROPS_ONE), first="boundaries", through="boundaries", head=head)["boundaries"]
    assert (record.status, record.cases) == (Status.FAIL, [case.digest])
    assert "whole chunks" in record.failure.case


def test_a_target_of_another_engine_is_refused_at_once():
    record = stopped_at(run_rungs(as_one_change(example("rms_norm/c"), example("silu_mul/c"))))
    assert (record.rung, record.status) == ("manifest", Status.FAIL)


def test_a_kernel_that_could_not_be_judged_keeps_the_change_from_passing():
    right = Outcome(status=Status.PASS, summary="Right.", compared=9, unjudged=["races"])
    waiting = Outcome(status=Status.SKIPPED, summary="Waits for a GPU runner.")
    outcome = joined({"rms_norm": right, "silu_mul": waiting})
    assert (outcome.status, outcome.summary) == (Status.SKIPPED, "silu_mul: Waits for a GPU runner.")
    assert outcome.unjudged == ["rms_norm: races"]
    assert "silu_mul: Waits" in why_unchecked({"parity": outcome})
    assert joined({"silu_mul": waiting, "rope": Outcome(status=Status.FAIL, summary="Wrong.")}).status is Status.FAIL


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3-8b-vllm-h200", "qwen3-30b-a3b-vllm-h100"])
def test_the_decode_changes_compile_and_match_the_reference(name):
    evidence = run_rungs(decode.change_for(TARGETS[name]), through="parity")
    assert evidence["parity"].status is Status.PASS, stopped_at(evidence)
