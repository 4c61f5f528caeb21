"""The verifier's own test must hold for any envelope, and must be able to fail."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest
import torch

from kernels import operators, tolerance
from kernels.contract import Control
from kernels.domain import Domain
from kernels.envelope import Envelope
from kernels.targets import TARGETS
from runner.ladder.controls.matrix import try_operator
from runner.results import controls as records
from runner.results.controls import Result
from runner.system.errors import CannotJudge

SHIPPED = records.shipped()


def broken(name, **envelope):
    spec = operators.spec(name)
    layout = "rows" if spec.block_index or "slots" in spec.arguments else "contiguous"  # As vLLM's caches and pools.
    envelope = Envelope(**{"dtypes": ["bfloat16"], "layouts": [layout], "hardware": ["sm_90"]} | envelope)
    return {cell.name: cell.result for cell in try_operator(name, "cpu", 0, envelope, thorough=False) if not cell.holds}


@pytest.mark.slow
@pytest.mark.parametrize("name", operators.names())
def test_the_matrix_holds_and_the_shipped_one_has_the_same_cells(name):
    cells = try_operator(name, "cpu", 0)
    assert [cell for cell in cells if not cell.holds] == []
    assert [(cell.name, cell.result) for cell in cells] == [
        (cell.name, cell.result) for cell in SHIPPED.operators[name]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", operators.names())
def test_no_control_survives_in_a_narrow_envelope(name):
    draw, spec = random.Random(name), operators.spec(name)
    served, judged = next(filter(None, map(spec.served, TARGETS.values())))[0].dims, 0
    while judged < 2:
        limits = {dim: draw.choice([{}, {"one_of": [size]}, {"max": size}, {"min": 2}]) for dim, size in served.items()}
        with suppress(CannotJudge):
            assert broken(name, dims=limits) == {}, limits
            judged += 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "variants"),
    [
        ("add_rms_norm", {"one_plus_weight": True}),
        ("qk_norm_rope", {"one_plus_weight": True, "rope_interleaved": True}),
        ("rope", {"rotary_fraction": 0.5}),
        ("gelu_mul", {"exact_gelu": True}),
        ("w4a16_gemm", {"weight_group": 32, "symmetric_weights": True}),
        ("attention", {"sliding_window": 16}),
        ("attention_decode", {"sliding_window": 16}),
        ("attention_prefill", {"sliding_window": 16}),
    ],
)
def test_the_controls_hold_for_a_variant(name, variants):
    assert broken(name, variants=variants) == {}


def test_a_loose_tolerance_lets_a_control_survive(monkeypatch):
    monkeypatch.setitem(tolerance.FLOORS, torch.bfloat16, 0.1)
    assert broken("rms_norm")["scale off by 5%"] is Result.SURVIVED


@pytest.fixture
def change_contract(monkeypatch):
    contract = operators.contract("rms_norm")
    return lambda change: monkeypatch.setattr(operators, "contract", lambda *_: replace(contract, **change(contract)))


def test_a_missing_kind_of_hard_values_lets_a_control_survive(change_contract):
    hard = {name: make for name, make in operators.contract("rms_norm").hard.items() if name != "tiny"}
    change_contract(lambda contract: {"hard": hard, "domain": Domain(inputs=(), distributions={})})
    assert broken("rms_norm")["eps ten times too large"] is Result.SURVIVED


def test_a_control_is_not_helped_by_another_rungs_cases(change_contract):
    moved = {"rung": "parity", "shows_in": lambda case: True}
    change_contract(lambda contract: {"controls": tuple(replace(each, **moved) for each in contract.controls)})
    assert broken("rms_norm", layouts=["rows"])["strides assumed"] is Result.SURVIVED


def test_a_control_that_raises_is_not_counted_as_caught(change_contract):
    change_contract(lambda contract: {"controls": (Control("raises", "parity", lambda *_: 1 / 0),)})
    assert broken("rms_norm") == {"raises": Result.NOT_APPLIED}


def test_an_honest_kernel_that_is_rejected_breaks_the_matrix(change_contract):
    change_contract(lambda contract: {"honest": {"too coarse": lambda *args: 1.1 * contract.plain(*args)}})
    assert broken("rms_norm") == {"too coarse": Result.REJECTED}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "layout"), [("silu_mul", "contiguous"), ("kv_cache_append", "rows")])
def test_the_controls_hold_for_an_aligned_kernel(name, layout):
    assert broken(name, layouts=[layout], aligned=True) == {}
