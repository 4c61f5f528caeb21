"""What the evidence tells an author."""

from dataclasses import replace

import pytest
import torch

from kernels.cases import Case
from kernels.targets import H100, TARGETS
from runner.benchmark.timing import check_floor
from runner.correctness import error_map
from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from runner.results.verdict import Verdict, verdict
from runner.system.errors import Rejection
from tests.kernels import example, run_rungs, stopped_at

FUSION = """
import torch
def chain(x, weight, eps):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * weight
def inputs(dtype, rows, width):
    return torch.randn(rows, width, dtype=dtype), torch.randn(width, dtype=dtype), 1e-6
"""
SUPPLIED = (
    ('operator = "rms_norm"', 'operator = "my_fusion"'),
    (
        "[envelope]",
        '[reference]\nentry = "chain.py:chain"\ninputs = "chain.py:inputs"\n'
        "shapes = [{rows = 2, width = 64}]\n[envelope]",
    ),
)


def test_a_failure_is_shrunk_and_pictured():
    kernel = example("rms_norm/c", ("* weight[i];", "* weight[i] * (row == 1 && i >= 20 ? 2 : 1);"))
    failure = stopped_at(run_rungs(kernel)).failure
    assert "tokens=2, hidden=64" in failure.case
    assert "tokens=2, hidden=32" in failure.smallest
    assert "44 of 128 elements differ, all within [1:2, 20:64]" in failure.where
    assert failure.picture.splitlines()[1:3] == ["0 " + "·" * 64, "1 " + "·" * 20 + "█" * 44]


def test_a_large_tensor_is_pictured_in_few_marks():
    wrong = torch.zeros(100, 4, 160, dtype=torch.bool)
    wrong[:, 3], wrong[0, 0, 0] = True, True
    lines = error_map.draw("o", wrong).splitlines()
    assert lines[0] == "o: 100 down, 4 × 160 across; a mark is 9 × 10 elements"
    assert lines[1:3] == ["  0 ▒" + "·" * 47 + "█" * 16, "  9 " + "·" * 48 + "█" * 16]


@pytest.mark.slow
def test_a_collective_says_that_timing_needs_more_gpus():
    evidence = run_rungs(example("all_reduce/triton"), through="serving")
    assert "on 4 ranks joined by gloo" in evidence["parity"].summary
    assert (evidence["serving"].status, evidence["serving"].summary[:19]) == (Status.SKIPPED, "Timing needs 4 GPUs")


def test_a_fusion_is_timed_against_its_chain_and_is_never_eligible():
    evidence, target = (
        run_rungs(example("rms_norm/c", *SUPPLIED, files={"chain.py": FUSION}), through="serving"),
        TARGETS["tiny-cpu"],
    )
    assert [record.status for record in evidence.values()] == [Status.PASS] * 9 + [Status.SKIPPED] * 2
    assert "author supplied" in evidence["manifest"].summary
    assert len(evidence["microbenchmark"].operator_seconds.head) == 12
    assert verdict(evidence, target, target.first_head) is Verdict.INCOMPLETE


def test_a_fusion_that_is_slower_than_its_chain_is_rejected():
    slow = ("    hidden = x.shape[-1]", "    hidden = __import__('time').sleep(0.003) or x.shape[-1]")
    record = stopped_at(
        run_rungs(example("rms_norm/c", *SUPPLIED, slow, files={"chain.py": FUSION}), through="serving")
    )
    assert (record.rung, "slower than the baseline" in record.summary) == ("microbenchmark", True)


def test_a_variant_is_judged_by_the_models_own_formula():
    kernel = example("rms_norm/c", ("deterministic = true", "deterministic = true\nvariants.one_plus_weight = true"))
    tiny = TARGETS["tiny-cpu"]
    gemma_like = replace(tiny, model=replace(tiny.model, variants=kernel.manifest.envelope.variants))
    assert stopped_at(run_rungs(kernel)).summary.startswith("envelope.variants.one_plus_weight: is true")
    assert stopped_at({each.rung: each for each in run_ladder(kernel, gemma_like, through="parity")}).rung == "parity"


def test_a_time_below_the_physical_floor_is_refused():
    case, size = Case("any", {}, "bfloat16"), 4 * 16384 * 4096
    check_floor(case, size, 0, 89e-6, H100)
    check_floor(case, 2**21, 0, 0, H100)  # The cache holds it all.
    with pytest.raises(Rejection, match="faster than the memory allows"):
        check_floor(case, size, 0, 50e-6, H100)
    check_floor(case, 0, 2 * 8192**3, 1.38e-3, H100)
    with pytest.raises(Rejection, match="faster than the tensor cores allow"):
        check_floor(case, 0, 2 * 8192**3, 0.9e-3, H100)


def test_an_operator_that_works_in_place_may_say_so():
    kernel = example("kv_cache_append/triton", ("deterministic = true", 'mutates = ["k_cache", "v_cache"]'))
    assert run_rungs(kernel, through="parity")["parity"].status is Status.PASS
