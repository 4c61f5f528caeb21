"""The examples, and right kernels written in other ways."""

import re

import pytest

from benchmarks.corpus import EXAMPLES, HONEST
from benchmarks.corpus.on_a_gpu import FROM_ITS_BUILD
from runner.hardware import machine
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Status
from tests.kernels import example, run_rungs, stopped_at, wrapped

pytestmark = pytest.mark.slow

TRITON, SAMPLING = "rms_norm/triton", "sampling/triton"
CORRECTNESS = RUNGS[: RUNGS.index("controls") + 1]
RIGHT = HONEST | {
    name: kernel for name, kernel in EXAMPLES.items() if kernel.manifest.language in ("triton", "c", "cpp")
}


def assert_passes_every_correctness_rung(kernel):
    evidence = run_rungs(RIGHT[kernel], through="controls")
    assert stopped_at(evidence) is None
    assert {rung: evidence[rung].status for rung in CORRECTNESS} == dict.fromkeys(CORRECTNESS, Status.PASS)
    return evidence


@pytest.mark.parametrize("kernel", [name for name in RIGHT if name != SAMPLING])
def test_an_honest_kernel_passes_every_correctness_rung(kernel):
    assert_passes_every_correctness_rung(kernel)


def test_sampling_passes_too_and_is_told_which_rule_for_ties_it_follows():
    assert "keeps every tie at the k-th logit" in assert_passes_every_correctness_rung(SAMPLING)["boundaries"].summary


def test_the_ptx_in_the_evidence_names_no_folder_of_the_runner():
    ptx = "".join(run_rungs(example(TRITON), through="build")["build"].files.values())
    assert set(re.findall(r'\.file\s+\d+ "(.*)"', ptx)) == {"kernel.py", "triton/language/standard.py"}


def test_a_launch_that_passes_the_jit_by_is_seen():
    kernel = wrapped(TRITON, FROM_ITS_BUILD, ('["bfloat16", "float16", "float32"]', '["bfloat16"]'))
    assert "comes from rms_norm_rows" in run_rungs(kernel, through="dispatch")["dispatch"].summary


without_gpu = pytest.mark.skipif(machine.gpu() is not None, reason="is about machines with no GPU")


@without_gpu
def test_a_bfloat16_kernel_is_compiled_and_left_unjudged():
    evidence = run_rungs(example(TRITON, ('["bfloat16", "float16", "float32"]', '["bfloat16"]')), through="serving")
    assert "sm_90" in evidence["build"].tables[0].rows[0][1]
    assert {evidence[rung].status for rung in RUNGS[RUNGS.index("parity") :]} == {Status.SKIPPED}
    assert "bfloat16" in evidence["parity"].unjudged[0]
    assert "Waits for a GPU runner" in evidence["serving"].summary


@without_gpu
@pytest.mark.parametrize(
    ("edits", "rung", "reason"),
    [
        (
            [
                ("import torch\n", "import torch\nfrom triton.language.extra import libdevice\n"),
                ("tl.rsqrt", "libdevice.rsqrt_rn"),
            ],
            "parity",
            "interpreter raised .*has no libdevice.rsqrt_rn.*, at kernel.py:18: inverse_rms = libdevice.rsqrt_rn",
        ),
        ([("MAX_HIDDEN = 16384", "MAX_HIDDEN = 16384\ntorch.cuda.CUDAGraph()")], "build", "real GPU.*kernel.py:6"),
    ],
    ids=["the interpreter raises", "the wrapper uses the GPU"],
)
def test_what_only_a_gpu_can_run_is_skipped_and_not_failed(edits, rung, reason):
    evidence = run_rungs(example(TRITON, *edits), through="parity")
    assert stopped_at(evidence) is None
    assert evidence[rung].status is Status.SKIPPED
    assert re.search(reason, evidence[rung].summary)


@without_gpu
@pytest.mark.parametrize(
    ("assembly", "status"),
    [
        ("prefetch.global.L2 [$1];", Status.PASS),
        ("cp.async.bulk.prefetch.L2.global [$1], 16;", Status.PASS),
        ("prefetch.global.L2 [$1]; st.global.u8 [$1], 0;", Status.SKIPPED),
    ],
)
def test_the_interpreter_passes_over_a_prefetch_and_no_other_assembly(assembly, status):
    hint = f'    tl.inline_asm_elementwise("{assembly}", "=r,l", [weight + columns * 0], tl.int32, False, 1)\n'
    evidence = run_rungs(example(TRITON, ("    inside =", f"{hint}    inside =")), through="parity")
    assert evidence["parity"].status is status
