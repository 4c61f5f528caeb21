"""Finding what a seat changes in two profiles, and which operator each of vLLM's kernels computes."""

from dataclasses import replace

import pytest

from kernels.targets import QWEN3_8B, QWEN3_30B_A3B, TARGETS, Workload
from runner.benchmark.attribution import operators_of
from runner.benchmark.regions import Kernel, Region, Step, before_draining, kernel_times, profiled, regions


def replay(*kernels, gap=1, launch=lambda index: 0):
    """Each is a name and its microseconds."""
    clock, found = 0, []
    for index, (name, microseconds) in enumerate(kernels):
        found.append(Kernel(name, clock, clock + microseconds, launch(index)))
        clock += microseconds + gap
    return Step(phase="decode", kernels=found)


def test_a_region_takes_in_its_gaps_and_the_neighbours_that_the_seat_split_off():
    head = replay(*[("gemm", 50), ("triton_red_fused_norm_rope_1", 3), ("attend", 9)] * 2)
    candidate = replay(*[("gemm", 50), ("copy", 2), ("mine", 1), ("triton_poi_fused_rope_7", 2), ("attend", 9)] * 2)
    one = Region(("triton_red_fused_norm_rope",), ("copy", "mine", "triton_poi_fused_rope"), 3 + 2, 5 + 4)
    assert regions(head, candidate, {"mine"}) == [one, one]


def test_inductors_numbers_and_the_time_of_other_kernels_make_no_region():
    head, candidate = replay(("triton_poi_fused_1", 3), ("gemm", 50)), replay(("triton_poi_fused_4", 4), ("gemm", 60))
    assert regions(head, candidate, {"mine"}) == []


def test_a_kernel_is_told_from_an_accepted_one_of_its_name():
    head, candidate = (replay(("gemm", 50), ("void ns::mine<8>(float*)", each), ("gemm", 50)) for each in (6, 2))
    [region] = regions(head, candidate, {"mine"})
    assert (region.head_us, region.candidate_us) == (8, 4)


def test_a_blocks_kernels_are_those_of_its_prefill_and_of_its_mean_decode_step_repeated():
    def step(phase, start, gemm):
        early = Kernel("early", start + gemm - 3, start + gemm + 2, 0)
        beside = Kernel("beside", start + 1, start + 5, 0, stream=7)
        return Step(phase=phase, kernels=[Kernel("gemm", start, start + gemm, 0), beside, early])

    steps = [step("prefill", 0, 500), step("decode", 1000, 10), step("decode", 2000, 20)]
    found = [(each.name, each.calls, each.working_us) for each in kernel_times(steps, 100)]
    assert found == [("gemm", 101, 500 + 100 * 15), ("early", 101, 101 * 2), ("beside", 101, 101 * 4)]


def test_the_hosts_gaps_are_left_out():
    head, candidate = (replay(("a", 5), (name, 3), ("b", 5), gap=40, launch=int) for name in ("theirs", "mine"))
    assert regions(head, candidate, {"mine"}) == [Region(("theirs",), ("mine",), 3, 3)]


def test_a_kernel_that_is_launched_early_is_not_charged_for_its_wait():
    early = Step(phase="decode", kernels=[Kernel("a", 0, 50, 0), Kernel("mine", 5, 52, 0), Kernel("b", 51, 60, 0)])
    [region] = regions(replay(("a", 50), ("theirs", 2), ("b", 8)), early, {"mine"})
    assert (region.head_us, region.candidate_us) == (4, 2)


_ATTENTION = {
    "triton_per_fused_fused_add_rms_norm_2": "add_rms_norm",
    "nvjet_qkv": "qkv_projection",
    "triton_red_fused_3": "qk_norm_rope",
    "triton_poi_fused_4": "qk_norm_rope",
    "reshape_and_cache_flash_kernel": "kv_cache_append",
    "flash::FlashAttnFwdSm90": "attention_decode",
    "nvjet_out": "output_projection",
    "triton_per_fused_fused_add_rms_norm_0": "add_rms_norm",
}
_DENSE = dict.fromkeys(["nvjet_up", "triton_poi_fused_mul_silu_1", "nvjet_down", "splitKreduce_kernel"], "gated_mlp")
_EXPERTS = dict.fromkeys(["nvjet_gate", "topkGating"], "moe_router")
_EXPERTS |= dict.fromkeys(["moe_align_block_size", "fused_moe_kernel", "act_and_mul_kernel<silu>", "sum"], "moe_layer")


@pytest.mark.parametrize(("model", "mlp"), [(QWEN3_8B, _DENSE), (QWEN3_30B_A3B, _EXPERTS)])
def test_products_are_named_by_their_place_in_the_layer(model, mlp):
    end = {
        "triton_fused_add_rms_norm_9": "add_rms_norm",
        "nvjet_head": "lm_head",
        "_gumbel": "sampling",
        "x": "sampling",
    }
    step = [("flash::prepare_varlen", "flash::prepare_varlen"), *[*_ATTENTION.items(), *mlp.items()] * 2, *end.items()]
    found = operators_of([name for name, _ in step], "decode", replace(TARGETS["qwen3-8b-vllm-h100"], model=model))
    assert [operator for operator, span in found for _ in step[span]] == [operator for _, operator in step]


def test_a_kernel_that_no_contract_covers_keeps_its_name():
    step = {
        "nvjet_tst_64x8": "nvjet_tst_64x8",
        "void cutlass::device_kernel<flash::FlashAttnFwdSm90<int>>(Params)": "attention_extended",
        "_matmul_ogs_NNT_bf16xbf16xmxfp4": "_matmul_ogs_NNT_bf16xbf16xmxfp4",
        "void at::native::reduce_kernel<512, 1>(Op)": "at::native::reduce_kernel",
        "nvjet_head": "lm_head",
    }
    found = operators_of(list(step), "decode", TARGETS["gpt-oss-20b-vllm-h100"])
    assert [operator for operator, _ in found] == list(step.values())


def test_a_profile_of_long_prompts_reaches_decode_steps_of_the_whole_batch():
    assert profiled(Workload(8, 128, 128, 1), 7).output_tokens == 8
    assert profiled(Workload(64, 1024, 1024, 1), 7).output_tokens == 7 + 32
    steps = [Step(phase=phase, kernels=[]) for phase in ["prefill"] * 3 + ["decode"] * 5]
    assert before_draining(steps, 2) == steps[:5]
