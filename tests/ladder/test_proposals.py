"""A kernel that is right on the served calls and wrong on others gets an envelope that holds."""

import pytest

from kernels.envelope_text import with_envelope
from kernels.submission import from_texts
from runner.results.evidence import Status
from tests.kernels import example, run_rungs, stopped_at, wrapped

pytestmark = pytest.mark.slow

NORM = "rms_norm/c"
CRASH = "import ctypes\ndef entry(x, w, eps):\n    len(w) % 8 and ctypes.string_at(0)\n    return right(x, w, eps)"


def failure_of(kernel, through="determinism"):
    record = stopped_at(run_rungs(kernel, through=through, proposes=True))
    assert record.status is Status.FAIL
    return record


def changes(kernel, through="determinism"):
    before = kernel.manifest.envelope.model_dump(mode="json", exclude_defaults=True)
    after = failure_of(kernel, through).proposal.envelope.model_dump(mode="json", exclude_defaults=True)
    return {key: value for key, value in after.items() if before.get(key) != value}


def test_several_faults_are_left_out_together_and_the_proposed_manifest_passes():
    kernel = wrapped(
        NORM,
        "def entry(x, w, eps):\n    assert x.numel()\n    return right(x, w, eps)",
        ("weight.contiguous()", "weight"),
        ("squares += x[i] * x[i];", "squares += i < 300 ? x[i] * x[i] : 0;"),
        ('"float32"', '"float32", "float16"'),
    )
    proposal = failure_of(kernel).proposal
    assert proposal.toml == (
        '[envelope]\ndtypes = ["float32"]\nlayouts = ["contiguous", "rows"]\nhardware = ["cpu"]\n'
        "deterministic = true\n\n[envelope.dims]\nhidden = { max = 300 }\ntokens = { min = 1 }\n"
    )
    files = {**kernel.files, "kernel.toml": with_envelope(kernel.files["kernel.toml"], proposal.envelope)}
    assert stopped_at(run_rungs(from_texts(files.items()), through="controls", seed=2)) is None


def test_a_kernel_that_crashes_on_a_tail_gets_a_multiple():
    assert changes(wrapped(NORM, CRASH), "boundaries") == {"dims": {"hidden": {"multiple_of": 8}}}


def test_a_fault_that_no_envelope_leaves_out_gets_no_proposal():
    both = example("rms_norm/c-eps-outside-root", ("weight.contiguous()", "weight"))
    assert failure_of(both).proposal is None


def test_a_fault_that_only_a_later_rung_finds_gets_no_proposal():
    floor = ("squares / hidden + eps", "squares / hidden + (squares / hidden > 1e-7f ? eps : 10 * eps)")
    record = failure_of(example(NORM, ("weight.contiguous()", "weight"), floor))
    assert (record.rung, record.proposal) == ("boundaries", None)
