"""Kernels that are wrong only on the calls that vLLM makes."""

import pytest

from runner.results.evidence import Status
from tests.kernels import assert_rejected, example, run_rungs, wrapped

pytestmark = pytest.mark.slow

LOST_AMONG_NAN = ("tl.where(scores > 0, scores, 0.0)", "scores")


def test_a_router_that_finds_no_expert_among_nan_is_right_only_for_transformers():
    assert_rejected(example("moe_router/triton", LOST_AMONG_NAN), "boundaries", "padding rows of NaN")
    elsewhere = example("moe_router/triton", LOST_AMONG_NAN, ("-vllm-h100", "-h100"))
    assert run_rungs(elsewhere, through="boundaries")["boundaries"].status is Status.PASS


def test_a_kernel_that_takes_out_and_returns_its_result_instead_is_rejected():
    code = "def entry(q, *rest, out):\n    right(q, *rest, out=(own := torch.empty_like(out)))\n    return own"
    assert_rejected(wrapped("attention/triton", code), "parity", "was not written")
