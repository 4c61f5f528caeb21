"""The case that a fix brings."""

import pytest

from kernels.fixes import FixCase
from kernels.heads import Head
from kernels.manifest import ManifestError
from kernels.targets import TARGETS
from runner.ladder.run import run_ladder
from runner.results.evidence import Status
from tests.kernels import DROPS_ONE, as_a_fix, example

TINY, SILU = TARGETS["tiny-cpu"], "silu_mul/c"
FAILING, HARMLESS = "dims = { tokens = 2, intermediate = 4999 }", "dims = { tokens = 2, intermediate = 4998 }"


def boundaries(kernel, *seated, **options):
    head = Head(target=TINY, number=len(seated), kernels=[each.files for each in seated], **options)
    return next(iter(run_ladder(kernel, TINY, head=head, first="boundaries", through="boundaries", seed=1)))


@pytest.mark.parametrize(
    ("fix", "head", "words"),
    [
        ([as_a_fix(HARMLESS)], [DROPS_ONE], "does not fail on the baseline: the kernel in tiny-cpu@1 is right"),
        ([as_a_fix(FAILING)], None, "left to PyTorch"),
        ([as_a_fix(FAILING), DROPS_ONE], [DROPS_ONE], "was not written"),
        ([as_a_fix(FAILING, 'values = "huge"')], [DROPS_ONE], "values is one of: ordinary; tiny"),
    ],
    ids=["the head is right", "the head has no kernel", "it fixes nothing", "unknown values"],
)
def test_a_fix_is_rejected_unless_its_case_tells_it_from_the_head(fix, head, words):
    record = boundaries(example(SILU, *fix), *([example(SILU, *head)] if head else []))
    assert (record.status, words in record.summary) == (Status.FAIL, True), record.summary


def test_a_fix_with_no_case_still_passes_and_an_unsound_accepted_case_rejects_nobody():
    unsound = FixCase(name="odd", dims={"tokens": 2, "intermediate": 8}, dtype="float32", values="gone")
    record = boundaries(example(SILU, ("[claim]", '[claim]\nkind = "fix"')), cases={"silu_mul": [unsound]})
    assert (record.status, "brings no case" in record.summary) == (Status.PASS, True)
    assert "the case of the fix “odd”" in record.unjudged[-1]


@pytest.mark.parametrize(
    ("name", "lines", "key"),
    [
        (SILU, ["dims = { tokens = 2 }"], "case.dims"),
        (SILU, ["dims = { tokens = 2, intermediate = 0 }"], "case.dims.intermediate"),
        (SILU, ["dims = { tokens = 2000000000, intermediate = 8 }"], "case.dims"),
        (SILU, ["dims = { tokens = 500000, intermediate = 500000 }"], "case.dims"),
        (SILU, [FAILING, "scalars = { eps = 0.1 }"], "case.scalars.eps"),
        (SILU, [FAILING, 'arrangements = { gate = "far_blocks" }'], "case.arrangements.gate"),
        (SILU, [FAILING, 'arrangements = { gate = "left_half" }'], "case.arrangements"),
        (SILU, [FAILING, 'code = "import os"'], "case.code"),
        ("rms_norm/c", ["dims = { tokens = 2, hidden = 8 }", "scalars = { eps = -1.0 }"], "case.scalars.eps"),
        ("rms_norm/triton", ["dims = { tokens = 2, hidden = 20000 }"], "case"),
        ("rope/triton", ["dims = { tokens = 1, q_heads = 3, kv_heads = 2, head_dim = 8 }"], "case.dims.q_heads"),
    ],
)
def test_an_impossible_case_is_refused_by_its_key(name, lines, key):
    kernel = example(name, *[('kind = "refactor"\n', "")] * ("rope" in name), as_a_fix(*lines))
    with pytest.raises(ManifestError) as refusal:
        kernel.manifest.check_serves(TARGETS[kernel.manifest.claim.target])
    assert list(refusal.value.problems) == [key]
