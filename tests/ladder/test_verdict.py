import random
from functools import partial

import pytest

from kernels.targets import TARGETS
from runner.ladder.rungs import RUNGS, TIMED_RUNGS
from runner.results.ceiling import Paired, ceiling, share_by, share_by_removal
from runner.results.comparison import compare, is_library_swap
from runner.results.evidence import Engine, Evidence, Status, WorkloadRun
from runner.results.verdict import Verdict, counted_records, score, verdict
from tests.evidence import A_VLLM, ladder_records, ratio, record, served
from tests.kernels import example

H100 = "qwen3-8b-h100"


def judge(records, target="tiny-cpu"):
    target = TARGETS[target]
    return verdict(counted_records(records, target, target.first_head), target, target.first_head)


def test_the_ceiling_and_the_share_match_values_worked_out_by_hand():
    assert ceiling(0.2, 2) == pytest.approx(1 / 0.9)
    assert share_by_removal(ratio(1.25)).value == pytest.approx(0.2)


def test_the_interval_is_students_on_the_paired_differences():
    # Residuals -1, 0, 1: a standard error of 0.577, and t(0.995, 2) = 9.925.
    gain = Paired(head=[19, 20, 21], other=[10, 10, 10]).speedup()
    assert (gain.low, gain.value, gain.high) == pytest.approx((1.427, 2, 2.573), abs=1e-3)


def test_a_gain_equal_to_the_margin_passes_at_most_once_in_a_hundred():
    draw = random.Random(0)

    def passes():
        head, other = ([mean * draw.lognormvariate(0, 0.02) for _ in range(8)] for mean in (1.01, 1))
        run = WorkloadRun(label="", is_guard=False, must_exceed=1.01, seconds=Paired(head=head, other=other))
        return score([run]).status is Status.PASS

    assert sum(passes() for _ in range(3000)) <= 30


@pytest.mark.parametrize(
    ("gain", "guard", "status"),
    [
        (ratio(1.2), ratio(1), Status.PASS),
        (ratio(1.01), ratio(1), Status.FAIL),
        (ratio(1.05, 0.1), ratio(1), Status.INCONCLUSIVE),
        (ratio(1.2), ratio(0.8), Status.FAIL),
        (ratio(1.2), ratio(1, 0.2), Status.INCONCLUSIVE),
    ],
)
def test_serving_passes_only_when_every_interval_clears(gain, guard, status):
    runs = [
        WorkloadRun(label="main", is_guard=False, must_exceed=1.03, seconds=gain),
        WorkloadRun(label="guard", is_guard=True, must_exceed=0.95, seconds=guard),
    ]
    assert score(runs).status is status


def test_eleven_passes_are_eligible():
    assert judge(ladder_records()) is Verdict.ELIGIBLE


@pytest.mark.parametrize("rung", RUNGS)
def test_ten_passes_are_not(rung):
    others = [each for each in ladder_records() if each.rung != rung]
    assert judge(others) is Verdict.INCOMPLETE
    assert judge([*others, record(rung, Status.SKIPPED)]) is Verdict.INCOMPLETE


def test_a_cpu_runner_never_makes_a_gpu_target_eligible():
    on_cpu, on_gpu = ladder_records(target=H100, hardware="cpu"), ladder_records(target=H100)
    assert judge(on_cpu, H100) is Verdict.INCOMPLETE
    assert judge([*on_cpu[:4], *on_gpu[4:]], H100) is Verdict.INCOMPLETE
    assert (
        judge([*on_gpu, *ladder_records("microbenchmark", Status.SKIPPED, target=H100, hardware="cpu")], H100)
        is Verdict.ELIGIBLE
    )


def test_evidence_on_another_head_does_not_count():
    assert judge(ladder_records(head="tiny-cpu@1")) is Verdict.INCOMPLETE


def test_a_failure_stands_and_an_invalid_attempt_does_not():
    assert judge([*ladder_records("numerics"), *ladder_records()]) is Verdict.REJECTED
    assert judge(ladder_records("numerics", Status.INVALID)) is Verdict.INVALID
    assert judge([*ladder_records("numerics", Status.INVALID), *ladder_records()]) is Verdict.ELIGIBLE


def test_a_lucky_repeat_is_pooled_with_the_unlucky_run():
    unlucky, lucky = served(1.0, 0.1), served(1.05)
    assert (unlucky.status, lucky.status) == (Status.INCONCLUSIVE, Status.PASS)
    assert judge([*ladder_records()[:-1], unlucky, lucky]) is Verdict.INCOMPLETE


def test_repeats_that_agree_add_up_to_an_answer():
    run = served(1.12, 0.1)
    assert judge([*ladder_records()[:-1], run]) is Verdict.INCOMPLETE
    assert judge([*ladder_records()[:-1], run, run, run]) is Verdict.ELIGIBLE


@pytest.mark.parametrize(
    ("removal", "speedup", "gain", "words"),
    [
        (1.25, 6, 1.2, "within the noise of the measured one; the served gain agrees"),
        (1 / 0.95, 6, 1.043, "too high, mainly because the operator takes 5.0% of the time, not 20.0%"),
        (1.25, 1.5, 1.071, "too high, mainly because the kernel runs at 1.5× the baseline's speed, not 6.0×"),
        (2, 6, 1.714, "too low, mainly because the operator takes 50.0%"),
        (1.25, 6, 1.1, "falls short"),
    ],
)
def test_one_sentence_names_the_figure_that_was_off(removal, speedup, gain, words):
    micro = record("microbenchmark", operator_seconds=ratio(speedup), removal_seconds=ratio(removal))
    comparison = compare(example("rms_norm/c").manifest.claim, {"microbenchmark": micro, "serving": served(gain)})
    assert words in comparison.explanation


IN_VLLM, NEWER = TARGETS["tiny-vllm-cpu"], A_VLLM.model_copy(update={"version": "0.32.0"})


def in_vllm(*records):
    by_rung = counted_records(records, IN_VLLM, IN_VLLM.first_head)
    return verdict(by_rung, IN_VLLM, IN_VLLM.first_head), by_rung


def timed_in(engine, records):
    return [each.model_copy(update={"engine": engine}) if each.rung in TIMED_RUNGS else each for each in records]


@pytest.mark.parametrize("engine", [None, Engine(name="transformers", version="5.17.0")])
def test_a_timing_outside_the_targets_engine_counts_for_nothing(engine):
    records = ladder_records(target=IN_VLLM.name)
    assert (in_vllm(*records)[0], in_vllm(*timed_in(engine, records))[0]) == ("eligible", "incomplete")


@pytest.mark.parametrize("engine", [NEWER, A_VLLM.model_copy(update={"missing": ["FlashInfer"]})])
def test_rungs_of_two_engines_neither_add_up_to_a_pass_nor_pool(engine):
    first = ladder_records(target=IN_VLLM.name)
    again = timed_in(engine, first[-3:])
    assert in_vllm(*first[:-1], again[-1])[0] == in_vllm(*first, again[0])[0] == "incomplete"
    found, by_rung = in_vllm(*first, *again)
    assert (found, by_rung["serving"]) == ("eligible", again[-1])
    assert "Pooled over 2 runs" in in_vllm(*first, *again, *first[-3:])[1]["serving"].summary


def elsewhere(records, device="NVIDIA H100 PCIe", **versions):
    def moved(each):
        return each.environment.model_copy(update={"device": device, "versions": versions})

    return [each.model_copy(update={"environment": moved(each)}) for each in records]


UNLIKE = {
    "another card": elsewhere,
    "another torch": lambda records: elsewhere(records, "a made-up device", torch="2.12.0"),
    "another driver": lambda records: elsewhere(records, "a made-up device", driver="590.1"),
    "a library of the engine's": partial(timed_in, A_VLLM.model_copy(update={"libraries": {"triton": "3.7.0"}})),
    "another engine": partial(timed_in, NEWER),
}


def timed_at(gain, noise=0.001):
    return [*ladder_records(target=IN_VLLM.name)[-3:-1], served(gain, noise, target=IN_VLLM.name)]


@pytest.mark.parametrize("moved", UNLIKE.values(), ids=UNLIKE)
def test_only_like_is_pooled_with_like(moved):
    checks, unsure = ladder_records(target=IN_VLLM.name)[:-3], timed_at(1.12, 0.1)
    assert in_vllm(*checks, *unsure, *unsure)[0] == in_vllm(*checks, *moved(unsure * 2))[0] == "eligible"
    found, by_rung = in_vllm(*checks, *unsure, *moved(unsure))
    assert (found, len(by_rung["microbenchmark"].operator_seconds.head)) == ("incomplete", 8)


def test_timings_of_a_patch_or_of_no_named_engine_do_not_pool_across_cards():
    run = served(1.12, 0.1)
    assert judge([*ladder_records()[:-1], run, *elsewhere([run])]) is Verdict.INCOMPLETE


@pytest.mark.parametrize("moved", UNLIKE.values(), ids=UNLIKE)
def test_running_again_elsewhere_does_not_drop_an_unlucky_result(moved):
    checks, unlucky, clear = ladder_records(target=IN_VLLM.name)[:-3], timed_at(1.0, 0.1), timed_at(1.2)
    found, by_rung = in_vllm(*checks, *unlucky, *moved(clear))
    assert (found, by_rung["serving"].gain.value) == ("incomplete", 1)
    assert "does not undo it" in by_rung["serving"].summary
    assert in_vllm(*checks, *unlucky, *moved(clear), *clear * 4)[0] == "eligible"
    assert in_vllm(*checks, *timed_at(1.12, 0.1), *moved(clear))[0] == "eligible"


def test_the_former_decoders_timings_do_not_pool_with_those_of_transformers():
    target, old = TARGETS["tiny-cpu"], ladder_records()
    new = timed_in(Engine(name="transformers", version="5.17.0"), old[-3:])
    assert counted_records([*old, *new], target, target.first_head)["serving"] == new[-1]
    assert (
        verdict(counted_records([*old, *new[:2]], target, target.first_head), target, target.first_head) == "incomplete"
    )


def test_a_failure_stands_on_a_newer_engine():
    slow = [*ladder_records(target=IN_VLLM.name)[:-1], served(0.9, target=IN_VLLM.name)]
    assert in_vllm(*slow, *timed_in(NEWER, ladder_records(target=IN_VLLM.name)[-3:]))[0] == "rejected"


def test_speedups_that_are_close_get_the_digits_that_tell_them_apart():
    micro = record("microbenchmark", operator_seconds=ratio(1.07), removal_seconds=ratio(1 / 0.42))
    claim = example("gated_mlp/tuned").manifest.claim
    assert "runs at 1.07× the baseline's speed, not 1.12×" in compare(claim, {"microbenchmark": micro}).explanation


def test_a_swap_of_libraries_is_known_by_a_field_that_released_evidence_gains():
    problem = "Library code computes the result, and no kernel of the submission's own is launched."
    stored = record("dispatch", Status.FAIL).model_dump(mode="json", exclude={"ladder"})

    def is_swap(**failure):
        dispatch = Evidence.model_validate(stored | {"failure": failure})
        return is_library_swap({"build": record("build"), "dispatch": dispatch})

    assert is_swap(problem=problem)
    assert is_swap(problem="In other words.", is_library_only=True)
    assert not is_swap(problem="In other words.")


def test_a_share_near_the_whole_keeps_a_narrow_interval():
    blocks, rest = [1.50, 1.54, 1.62, 1.53], [0.06, 0.10, 0.18, 0.09]
    share = share_by("profile", Paired(head=blocks, other=rest))
    assert share.value == pytest.approx(1 - sum(rest) / sum(blocks))
    assert 0.8 < share.low < share.value < share.high < 1
