"""FP8 by blocks, one rank's part of a model, and what a fusion takes from its chain."""

import json
from dataclasses import replace

import pytest
import torch

from kernels import operators
from kernels.cases import Case
from kernels.manifest import ManifestError
from kernels.model_config import ConfigError, read_config, write_config
from kernels.new_target import Choices, TargetError, new_target
from kernels.targets import H100, QWEN3_32B, TARGETS, dump_target, load_target
from runner.correctness.checker import Checker
from runner.correctness.oracle import Oracle
from runner.engine.transformers.operators import Operators
from runner.ladder.controls.matrix import try_operator
from tests.contracts.test_operators import SAMPLES
from tests.kernels import example, installed

BLOCKS = TARGETS["qwen3-32b-fp8-h100"]
FUSED = "add_rms_norm + quantize_fp8_groups"


def of_32b(degree, **changes):
    config = json.loads(write_config(QWEN3_32B, is_fp8=True, has_blocks=True)) | changes
    return new_target(
        Choices(name="mine", model=read_config(json.dumps(config)), hardware=H100, tensor_parallel=degree)
    )


def decode_shapes(name, target):
    return [tuple(shape.dims.values())[1:] for shape in operators.spec(name).step(target, target.workload.steps[0])]


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs the models' own config files")
def test_the_makers_config_gives_the_built_in_target():
    configured = read_config((SAMPLES / "Qwen3-32B-FP8.config.json").read_text(), "Qwen3-32B")
    assert new_target(Choices(name=BLOCKS.name, model=configured, hardware=H100)) == BLOCKS


def test_a_target_stored_before_blocks_still_quantises_per_token():
    stored = dump_target(TARGETS["qwen3-8b-fp8-h100"])
    target = load_target({key: stored[key] for key in stored.keys() - {"fp8_blocks", "tensor_parallel", "whole_model"}})
    served = {name for name in operators.names() if operators.spec(name).served(target)}
    assert served & {"quantize_fp8", "quantize_fp8_groups", "block_scaled_gemm"} == {"quantize_fp8"}


def test_the_degree_sets_each_ranks_shapes():
    target = load_target(dump_target(of_32b(4)))
    apart = [(5120, 2048), (5120, 256), (2048, 5120), (5120, 6400), (6400, 5120)]
    assert decode_shapes("block_scaled_gemm", target) == apart
    joined = [(5120, 2560), (2048, 5120), (5120, 12800), (6400, 5120)]
    assert decode_shapes("block_scaled_gemm", replace(target, engine="vllm")) == joined
    assert decode_shapes("lm_head", target) == [(5120, 37984)]
    assert decode_shapes("sampling", target) == [(151936,)]
    assert decode_shapes("rope", of_32b(16, intermediate_size=2048)) == [(4, 1, 128)]


@pytest.mark.parametrize(
    ("degree", "changes", "words"),
    [
        (3, {}, "must divide num_attention_heads"),
        (16, {}, "intermediate_size is 1600 on each rank"),
        (4, {"num_attention_heads": 48, "num_key_value_heads": 6}, "one must divide the other"),
        (1, {"quantization_config": {"quant_method": "fp8", "weight_block_size": [64, 64]}}, "weight_block_size"),
    ],
)
def test_what_cannot_be_split_is_refused_by_name(degree, changes, words):
    with pytest.raises((ConfigError, TargetError), match=words):
        of_32b(degree, **changes)


def test_the_product_gives_a_value_worked_out_by_hand():
    x, weight = (torch.full([rows, 256], code).to(torch.float8_e4m3fn) for rows, code in ((1, 2.0), (144, -3.0)))
    scales = torch.tensor([[1.0, 10.0]]).double(), torch.tensor([[1.0, 2.0], [4.0, 0.5]]).double()
    y = operators.contract("block_scaled_gemm").reference(x, scales[0], weight, scales[1], torch.float32)
    assert y[0, [0, 127, 128]].tolist() == [-768 * 21, -768 * 21, -768 * 9]


def first_head_is_right(name, dims, device, dtype="float32"):
    oracle, case, wheel = Oracle(operators.contract(name), device, 1), Case("served", dims, dtype), installed(BLOCKS)
    seats = Operators(BLOCKS, wheel.seats(), wheel.fp8)
    checker, inputs = Checker(oracle, example("rms_norm/c").manifest.envelope), dict(oracle.inputs(case))
    checker.check_values(case, oracle.outputs(getattr(seats, name), case))
    seats.lay_out(inputs)
    returned = getattr(seats, name)(*oracle.contract.arguments(case, inputs))
    return checker.check_values(case, returned if isinstance(returned, tuple) else [returned])


@pytest.mark.parametrize(
    ("name", "dims"),
    [
        ("quantize_fp8_groups", {"tokens": 5, "hidden": 640}),
        ("block_scaled_gemm", {"tokens": 5, "in_features": 640, "out_features": 256}),
        ("add_rms_norm+quantize_fp8_groups", {"tokens": 5, "hidden": 640}),
    ],
)
def test_the_first_head_meets_the_contract(name, dims):
    assert first_head_is_right(name, dims, "cpu") <= 1


@pytest.mark.parametrize("written", ['["Add_RMS_Norm", "quantize_fp8_groups"]', '"add_rms_norm+quantize_fp8_groups"'])
def test_a_chain_has_one_name_however_it_is_written(written):
    manifest = example("add_rms_norm/c-fp8-groups", (f'"{FUSED}"', written)).manifest
    assert manifest.operator == FUSED.replace(" ", "")
    assert manifest.spec.signature == "(x, residual, weight, eps) -> (q, scale, sum)"


def test_a_fusion_that_the_target_does_not_call_is_refused_with_those_that_do():
    with pytest.raises(ManifestError, match=r"never calls .* tiny-fp8-cpu"):
        example("add_rms_norm/c-fp8-groups").manifest.check_serves(TARGETS["tiny-cpu"])


@pytest.mark.parametrize("name", ["silu_mul+quantize_fp8", "add_rms_norm+qkv_projection"])
def test_a_fusions_cases_catch_the_faults_of_both_its_operators(name):
    envelope = example("rms_norm/c").manifest.envelope
    cells = try_operator(name, "cpu", 1, envelope, thorough=False)
    assert [cell for cell in cells if not cell.holds] == []
    for part in operators.fusions()[name]:
        own = {each.name for each in operators.contract(part).controls if each.rung == "parity"}
        assert own - {"scale off by 5%"} <= {cell.name for cell in cells}
