"""Runs of neighbouring operators: their names, their signatures and their composed contracts."""

from dataclasses import replace

import pytest
import torch
from transformers import Qwen3Config
from transformers.models.qwen3 import modeling_qwen3 as qwen3

from kernels import operators
from kernels.cases import Case
from kernels.envelope import Envelope
from kernels.manifest import ManifestError
from kernels.targets import TARGETS, one_rank
from runner.correctness.checker import Checker
from runner.correctness.oracle import Oracle
from runner.ladder.controls.matrix import try_operator
from runner.system.errors import Rejection
from tests.fusions import LONGEST
from tests.kernels import example

WRITE = "rope+kv_cache_append"
IN_VLLM = TARGETS["qwen3-8b-vllm-h100"]
ENVELOPE = Envelope(dtypes=["bfloat16"], layouts=["contiguous", "rows"], hardware=["sm_90"])


def manifest_of(operator):
    return example("rope/triton-cache-write", ('"rope + kv_cache_append"', f'"{operator}"')).manifest


@pytest.mark.parametrize(
    ("name", "arguments", "outputs"),
    [
        ("rms_norm+qkv_projection", "x weight eps next_weight", ["y"]),
        ("add_rms_norm+gated_mlp", "x residual weight eps w_gate w_up w_down", ["y", "sum"]),
        ("silu_mul+quantize_fp8", "gate up", ["q", "scale"]),
        (WRITE, "q k positions cos_sin v k_cache v_cache slots", ["new q", "k_cache", "v_cache"]),
        ("qkv_projection+rope", "x w_q w_k w_v positions cos_sin", ["new q", "new k", "new v"]),
        ("output_projection+add_rms_norm", "x weight residual next_weight eps", ["y", "sum"]),
        (
            "add_rms_norm+gated_mlp+add_rms_norm",
            "x residual weight eps w_gate w_up w_down next_weight next_eps",
            ["y", "sum"],
        ),
        (
            "kv_cache_append+attention_decode",
            "q k v k_cache v_cache slots block_table seq_lens scale",
            ["o", "k_cache", "v_cache"],
        ),
    ],
)
def test_a_fusion_takes_what_no_part_gives_and_returns_what_no_part_takes(name, arguments, outputs):
    spec = operators.spec(name)
    assert (list(spec.arguments), list(spec.outputs)) == (arguments.split(), outputs)


def test_the_norms_and_the_rotation_are_one_operator_however_they_are_listed():
    assert manifest_of("QK_Norm + rope + kv_cache_append").operator == "qk_norm_rope+kv_cache_append"
    assert manifest_of("qk_norm+rope").operator == "qk_norm_rope"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("rope + topk", "In a fusion rope is followed by kv_cache_append, and topk follows no other seat"),
        ("kv_cache_append + rope", "followed by attention or attention_decode, and rope follows qk_norm or qkv_proj"),
        ("qk_norm + kv_cache_append", "qk_norm is followed by rope, and kv_cache_append follows qk_norm_rope or rope"),
        ("output_projection + add_rms_norm + qkv_projection", "is followed by gated_mlp, and not by qkv_projection"),
        ("rope + kv_cache_append + attention", "attention can be fused only with kv_cache_append"),
        ("rope + cache", "'cache' is not one of add_rms_norm, "),
        ("rope +", "'' is not one of"),
    ],
)
def test_what_is_no_run_is_refused_with_the_neighbours(name, words):
    with pytest.raises(ManifestError, match=words):
        manifest_of(name)


@pytest.mark.parametrize(
    ("name", "target", "why"),
    [
        ("qkv_projection+qk_norm_rope+kv_cache_append", TARGETS["qwen3-8b-h100"], "only for fusions of two operators"),
        ("kv_cache_append+attention", TARGETS["qwen3-8b-h100"], "it has no seat for attention"),
        (WRITE, TARGETS["qwen3-8b-fp8kv-vllm-h100"], "it has no seat for kv_cache_append"),
        (WRITE, replace(IN_VLLM, compiles=False), "vLLM runs eagerly"),
        ("qkv_projection+rope", IN_VLLM, "qk_norm comes before rope"),
        ("output_projection+add_rms_norm", one_rank(IN_VLLM, 2), "an all-reduce comes before"),
        ("output_projection+add_rms_norm", TARGETS["gemma-3-1b-vllm-h100"], "a norm comes before"),
        ("qkv_projection+qk_norm", TARGETS["qwen3.5-35b-a3b-vllm-h100"], "do not follow each other"),
    ],
)
def test_the_manifest_says_why_a_target_cannot_seat_a_run(name, target, why):
    with pytest.raises(ManifestError, match=f"never calls .*{why}"):
        manifest_of(name).check_serves(target)


def test_a_run_from_an_addition_misses_the_first_layer():
    def calls(name):
        return sorted(shape.calls for shape in operators.spec(name).served(IN_VLLM))

    assert calls(WRITE) == calls("gated_mlp+add_rms_norm") == [36, 36 * 127]
    assert calls(LONGEST) == [35, 35 * 127]


@torch.no_grad()
def test_the_longest_runs_reference_is_what_two_layers_of_transformers_qwen3_compute():
    dims = {"tokens": 5, "in_features": 32, "hidden": 24, "intermediate": 40}
    dims |= {"q_heads": 4, "kv_heads": 2, "head_dim": 8, "block_size": 3}
    case, contract = Case("any", dims, "float32"), operators.contract(LONGEST)
    given = (oracle := Oracle(contract, "cpu", 0)).inputs(case)
    config = Qwen3Config(hidden_size=24, intermediate_size=40, num_attention_heads=4, num_key_value_heads=2, head_dim=8)
    first, second = (qwen3.Qwen3DecoderLayer(config, index) for index in range(2))
    heads = second.self_attn
    weights = {
        "weight": first.self_attn.o_proj, "next_weight": first.post_attention_layernorm,
        "w_gate": first.mlp.gate_proj, "w_up": first.mlp.up_proj, "w_down": first.mlp.down_proj,
        "third_weight": second.input_layernorm, "w_q": heads.q_proj, "w_k": heads.k_proj, "w_v": heads.v_proj,
        "q_weight": heads.q_norm, "k_weight": heads.k_norm,
    }  # fmt: skip
    for name, module in weights.items():
        module.weight.copy_(given[name].view_as(module.weight))

    total = given["residual"] + first.self_attn.o_proj(given["x"])
    total = total + first.mlp(first.post_attention_layernorm(total))
    x = second.input_layernorm(total)
    q, k, v = (each(x).view(5, -1, 8) for each in (heads.q_proj, heads.k_proj, heads.v_proj))
    angles = (half.repeat(1, 2) for half in given["cos_sin"][given["positions"]].chunk(2, -1))
    q, k = qwen3.apply_rotary_pos_emb(heads.q_norm(q), heads.k_norm(k), *angles)
    caches = given["k_cache"].clone(), given["v_cache"].clone()
    for cache, new in zip(caches, (k, v), strict=True):
        cache.flatten(0, 1)[given["slots"]] = new

    assert 0 < Checker(oracle, ENVELOPE).check_values(case, (q, total, *caches)) < 0.5
    with pytest.raises(Rejection):
        Checker(oracle, ENVELOPE).check_values(case, (q * 1.001, total, *caches))


@pytest.mark.parametrize(("cache", "is_new"), [("k_cache", False), ("v_cache", False), ("v_cache", True)])
def test_only_the_keys_that_were_rotated_may_differ_in_a_last_bit(cache, is_new):
    spec, oracle = operators.spec(WRITE), Oracle(operators.contract(WRITE), "cpu", 0)
    case = Case("any", {dim: axis.small for dim, axis in spec.axes.items()}, "bfloat16")
    outputs = {name: each.clone() for name, each in zip(spec.outputs, oracle.plain(case), strict=True)}
    slot = int(oracle.inputs(case)["slots"][0])

    def check_with_a_bit_flipped(name, slot):
        outputs[name].flatten(0, 1).view(torch.int16)[slot, 0, 0] ^= 1
        Checker(oracle, ENVELOPE).check_values(case, list(outputs.values()))

    check_with_a_bit_flipped("k_cache", slot)
    with pytest.raises(Rejection) as rejection:
        check_with_a_bit_flipped(cache, slot if is_new else 0)
    assert rejection.value.failure.where.startswith(cache)


@pytest.mark.parametrize(
    "name",
    [
        WRITE,
        "output_projection+add_rms_norm",
        "qkv_projection+rope",
        "kv_cache_append+attention_decode",
        pytest.param(LONGEST, marks=pytest.mark.slow),
    ],
)
def test_a_runs_cases_catch_the_faults_of_all_its_parts_and_pass_what_is_right(name):
    cells = try_operator(name, "cpu", 1, ENVELOPE, thorough=False)
    assert [cell for cell in cells if not cell.holds] == []
    for part in operators.fusions()[name]:
        own = {each.name for each in operators.contract(part).controls if each.rung == "parity"}
        assert own <= {cell.name for cell in cells}
