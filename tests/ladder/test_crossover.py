"""Where a kernel's curve crosses the head's, and the envelope that is proposed."""

from dataclasses import replace

import pytest

from kernels import traffic
from kernels.targets import TARGETS
from runner.results import crossover
from runner.results.evidence import WorkloadRun
from runner.results.verdict import score
from tests.evidence import ratio
from tests.kernels import example

TARGET = TARGETS["qwen3-0.6b-batch64-h100"]
MANIFEST = example("attention_decode/triton-large-batches").manifest


def served(gain, target=TARGET):
    """Made-up evidence, from the gain on each workload."""

    def run(workload, must_exceed):
        facts = {"label": workload.label, "concurrency": workload.concurrency, "is_guard": workload != target.workload}
        return WorkloadRun(**facts, must_exceed=must_exceed, seconds=ratio(gain(workload)))

    outcome = score([run(target.workload, 1.01), *(run(guard, 0.99) for guard in target.guards)])
    return outcome.model_copy(update={"sweep": [run(each, 0) for each in traffic.sweep(target)]})


def test_slower_at_small_batches_gives_a_least_batch():
    outcome = served(lambda workload: {1: 0.56, 4: 0.8, 16: 1.2, 64: 2.33}[workload.concurrency])
    [found] = crossover.crossovers(outcome.sweep)
    assert found.concurrency == pytest.approx(8)
    proposal = crossover.propose(outcome, MANIFEST, TARGET)
    assert (proposal.lines, proposal.kept, proposal.given_up) == (["tokens = { min = 16 }"], 1, 1)


def test_slower_on_long_contexts_gives_a_limit_that_covers_the_engines_rounded_tables():
    outcome = served(lambda workload: 0.5 if workload.prompt_tokens > 1000 else 1.2)
    assert crossover.findings(outcome, MANIFEST, TARGET) == [
        "With context = { max = 256 } the baseline takes 100% of the calls in the guards that failed, "
        "and the kernel keeps 100% of those in the target's workload."
    ]


@pytest.mark.parametrize("gain", [1.2, 0.7], ids=["faster everywhere", "slower everywhere"])
def test_nothing_is_proposed_where_the_curves_do_not_cross(gain):
    assert crossover.findings(served(lambda workload: gain), MANIFEST, TARGET) == []


def test_nothing_is_proposed_for_a_guard_that_has_the_workloads_own_sizes():
    target = replace(TARGET, guards=(replace(TARGET.workload, output_tokens=127),))
    outcome = served(lambda workload: 0.5 if workload.output_tokens == 127 else 1.2, target)
    assert crossover.propose(outcome, MANIFEST, target) is None
