"""Finding what a seat changes in two profiles, and which operator each of vLLM's kernels computes."""

from dataclasses import replace

import pytest

from kernels.targets import QWEN3_8B, QWEN3_30B_A3B, TARGETS, Workload
from runner.benchmark import contributions
from runner.benchmark.attribution import operators_of
from runner.benchmark.regions import Kernel, Region, Step, before_draining, kernel_times, profiled, regions, totals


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


def test_a_replaced_product_is_not_taken_for_its_neighbour_of_the_same_name():
    head = replay(("attend", 9), ("gemm", 15), ("norm", 2), ("gemm", 70), ("silu", 2), gap=0)
    candidate = replay(("attend", 9), ("mine", 12), ("gemm", 71), ("silu", 2), gap=0)
    assert regions(head, candidate, {"mine"}) == [Region(("gemm", "norm"), ("mine",), 17, 12)]
    candidate = replay(("attend", 9), ("gemm", 16), ("mine", 60), ("silu", 2), gap=0)
    assert regions(head, candidate, {"mine"}) == [Region(("norm", "gemm"), ("mine",), 72, 60)]


def timeline(*kernels):
    """Each is a name, its start and its end."""
    return Step(phase="decode", kernels=[Kernel(*each, 0) for each in kernels])


@pytest.mark.parametrize(
    "candidate",
    [
        [("a", 0, 50), ("mine", 51, 53), ("b", 52, 70), ("c", 71, 80)],
        [("a", 0, 58), ("mine", 5, 59), ("b", 60, 80), ("c", 81, 90)],
        [("a", 0, 50), ("mine", 5, 52), ("b", 6, 72), ("c", 7, 76)],
        [("a", 0, 50), ("mine", 51, 52), ("b", 53, 73), ("c", 74, 83)],
    ],
    ids=["the next prefetches", "it slows the one before", "a chain starts early", "nothing overlaps"],
)
def test_what_overlapping_neighbours_gain_or_lose_is_in_the_ceiling(candidate):
    head = replay(("a", 50), ("theirs", 2), ("b", 20), ("c", 9))
    before, after = totals(regions(head, timeline(*candidate), {"mine"}))
    assert before - after == head.kernels[-1].end_us - candidate[-1][2]
    assert min(before, after) > 0


def test_a_neighbour_of_two_regions_counts_once():
    head = replay(("theirs", 2), ("b", 20), ("theirs", 2), ("c", 9))
    candidate = timeline(("mine", 0, 2), ("b", 1, 15), ("mine", 3, 16), ("c", 17, 26))
    before, after = totals(regions(head, candidate, {"mine"}))
    assert before - after == head.kernels[-1].end_us - 26


def test_a_kernel_that_overlaps_with_no_region_is_no_neighbour():
    head = timeline(("a", 0, 50), ("b", 10, 60), ("theirs", 61, 63), ("c", 64, 70))
    candidate = timeline(("a", 0, 55), ("b", 10, 70), ("mine", 71, 73), ("c", 74, 99))
    assert totals(regions(head, candidate, {"mine"})) == (4, 4)


def test_a_changes_kernels_share_the_time_although_they_share_names():
    gemm, norm, attend = "nvjet_sm90_tst_64x8", "triton_red_fused_fused_add_rms_norm_0", "flash::FlashAttnFwdSm90"
    mlp = [(gemm, 70), ("triton_poi_fused_mul_silu_slice_1", 2), (gemm, 36), (norm, 2)]
    layer = [(gemm, 20), ("triton_red_fused_3", 1), (attend, 12), (gemm, 15), (norm, 2), *mlp]
    head = replay(*layer * 2, (gemm, 400), gap=0)
    ours = [("project", 11), ("normalise", 1), ("activate", 67), ("project", 33), ("normalise", 1)]
    candidate = replay(*[*layer[:3], *ours] * 2, (gemm, 400), gap=0)
    launches = {
        "output_projection+add_rms_norm": [("project", "normalise")],
        "gated_mlp+add_rms_norm": [("activate", "project", "normalise")],
        "sampling": [("draw",)],
    }
    assert contributions.microseconds(head, candidate, launches, TARGETS["qwen3-8b-vllm-h100"]) == {
        "output_projection+add_rms_norm": (2 * 17, 2 * 12),
        "gated_mlp+add_rms_norm": (2 * 110, 2 * 101),
    }


def test_a_product_that_both_sides_run_is_not_the_routers_saving():
    gemm, norm = "nvjet_sm90_tst_64x8", "triton_red_fused_fused_add_rms_norm_0"
    before = [(gemm, 10), ("flash::FlashAttnFwdSm90", 10), (gemm, 8), (norm, 2), (gemm, 5)]
    after = [("fused_moe_kernel", 170), (norm, 2), (gemm, 200)]
    head, candidate = (replay(*before, route, *after, gap=0) for route in (("moe::topkGating<8>", 4), ("mine", 1)))
    found = contributions.microseconds(head, candidate, {"moe_router": [("mine",)]}, TARGETS["qwen3-30b-a3b-vllm-h100"])
    assert found == {"moe_router": (4, 1)}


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
