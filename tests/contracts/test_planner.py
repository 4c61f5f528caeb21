"""An envelope that fits one model must still get cases in the interpreter."""

import pytest

from kernels import cases, operators
from kernels.envelope import Envelope
from kernels.planner import Planner
from kernels.targets import TARGETS


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("qk_norm", {"kv_heads": 8, "head_dim": 128}),
        ("attention_decode", {"q_heads": 32, "kv_heads": 8, "head_dim": 128, "block_size": 32}),
        ("attention_prefill", {"kv_heads": 8}),
        ("lm_head", {"hidden": 4096}),
    ],
)
def test_every_rung_has_cases_inside_a_narrow_envelope_and_none_outside(name, sizes):
    dims = {dim: {"one_of": [size]} for dim, size in sizes.items()}
    envelope = Envelope(dtypes=["bfloat16", "float16"], layouts=["strided"], hardware=["sm_90"], dims=dims)
    contract = operators.contract(name)
    planner = Planner(contract.spec, envelope, TARGETS["qwen3-8b-h100"], cases.INTERPRETER, 0)

    def sides(plan):
        return {envelope.covers(case.dims, "float16") for case in plan if planner.can_judge(case)}

    assert sides(planner.parity()) == sides(planner.numerics(contract.hard)) == {True}
    assert sides(planner.boundaries(contract.edge_sizes(planner.target))) == {True}
    assert all(case.dims.get("q_heads", 2) > case.dims.get("kv_heads", 1) for case in planner.parity())
