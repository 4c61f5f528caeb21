"""The range that a run states, and the version of the checks that it names."""

import hashlib
from dataclasses import replace

from kernels import cases, operators, tolerance
from kernels.envelope import Envelope
from kernels.planner import Planner
from kernels.size_budget import GPU
from kernels.size_search import SizeSearch
from kernels.targets import TARGETS
from runner.ladder.rungs import LADDER, RUNG_SPECS
from tests.kernels import example, run_rungs

DIGESTS = {2: "e226dbcaa7f45242"}
"""What each version of the checks tries. Change an entry only until its version has been released."""
OPERATORS = (
    "rms_norm", "add_rms_norm", "qk_norm", "rope", "qk_norm_rope", "silu_mul", "gated_mlp", "qkv_projection",
    "output_projection", "lm_head", "attention", "attention_decode", "attention_prefill", "kv_cache_append",
    "moe_router", "moe_grouped_gemm", "moe_layer", "sampling", "topk", "quantize_fp8", "quantize_fp8_groups",
    "block_scaled_gemm",
)  # fmt: skip
"""A new operator needs no new version, so it need not be listed."""


def test_other_cases_controls_or_tolerances_need_another_version_of_the_checks():
    envelope = Envelope(dtypes=["bfloat16", "float32"], layouts=["strided"], hardware=["sm_90"])
    tried = [str(tolerance.FLOORS)]
    targets = [each for each in TARGETS.values() if each.hardware.is_gpu and not each.model.config]
    for contract in map(operators.contract, OPERATORS):
        target = next(each for each in targets if contract.spec.served(each))
        planner = Planner(contract.spec, envelope, target, cases.GPU, seed=0)
        plans = [RUNG_SPECS[rung].controls.cases(planner, contract) for rung in ("boundaries", "numerics")]
        tried += [str(case) for plan in plans for case in plan]
        tried += [str(probe.case) for probe in SizeSearch(planner, GPU).probes()]
        tried += [control.name for control in contract.controls]
    digest = hashlib.sha256("\n".join(sorted(tried)).encode()).hexdigest()[:16]
    assert DIGESTS.get(LADDER.version) == digest, "The checks have changed. Raise CHECKS_VERSION, and add its digest."


def test_a_cpu_targets_own_calls_are_checked_though_no_other_case_may_be_so_large(monkeypatch):
    monkeypatch.setattr(cases, "CPU", replace(cases.CPU, elements=100))
    kernel = example("rms_norm/c")
    checked = run_rungs(kernel, first="parity", through="parity")["parity"].checked
    assert all(checked.covers(shape.dims) for shape in kernel.manifest.covered(TARGETS["tiny-cpu"]))
