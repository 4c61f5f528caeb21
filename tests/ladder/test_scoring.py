"""From made-up timings to a serving verdict, its causes, and what disturbs it."""

import random

import pytest

from kernels import traffic
from kernels.targets import TARGETS
from runner.hardware.monitor import GpuLog, Reading
from runner.results import latency
from runner.results.causes import causes
from runner.results.ceiling import Paired, share_by
from runner.results.evidence import Status, WorkloadRun
from runner.results.latency import Latencies, Replay
from runner.results.verdict import Verdict, counted_records, is_stale, score, verdict
from runner.system.errors import InfrastructureError
from tests.evidence import ladder_records, ratio, record, served
from tests.kernels import example

TINY = TARGETS["tiny-cpu"]
CLEAR = [WorkloadRun(label="main", is_guard=False, must_exceed=1.03, seconds=ratio(1.2))]


def blocks(*first_token):
    return [Latencies(seconds=2, tokens=40, first_token=[each] * 4, per_token=[0.01] * 4) for each in first_token]


def replay(head, candidate):
    return Replay(label="", bars={"first_token": 0.25, "per_token": 0.025}, head=head, candidate=candidate)


def test_the_interval_ends_where_the_likelihood_ratio_reaches_a_hundred():
    gains = [1.1, 1.3, 1.2, 1.25, 1.15, 1.2]
    low = Paired(head=gains, other=[1] * 6).sequential_speedup().low
    total, squares = sum(each - low for each in gains), sum((each - low) ** 2 for each in gains)
    assert (0.1 / 6.1) ** 0.5 * (6.1 * squares / (6.1 * squares - total**2)) ** 3 == pytest.approx(100)


def test_a_second_call_that_adds_a_fifth_is_a_share_of_a_fifth():
    share = share_by("doubling", ratio(1 / 1.2))
    assert share.low < share.value == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("head", "candidate", "status"),
    [
        ([0.1] * 4, [0.2] * 4, Status.PASS),
        ([0.9] * 4, [0.2] * 4, Status.PASS),
        ([0.1] * 4, [0.5, 0.51, 0.5, 0.52], Status.FAIL),
        ([0.1] * 4, [0.1, 0.1, 0.1, 0.3], Status.INCONCLUSIVE),
        ([0.9] * 4, [0.5] * 4, Status.INVALID),
    ],
)
def test_a_missed_bar_is_never_a_pass_and_only_a_clear_one_is_the_kernels_fault(head, candidate, status):
    assert score(CLEAR, replay(blocks(*head), blocks(*candidate))).status is status


def test_a_repeat_does_not_wipe_out_a_missed_bar():
    quick = blocks(*[0.1] * 4)
    runs = [record("serving", **dict(score(CLEAR, replay(quick, each)))) for each in (blocks(0.1, 0.1, 1, 1), quick)]
    assert [each.status for each in runs] == [Status.INCONCLUSIVE, Status.PASS]
    assert counted_records(runs, TINY, TINY.first_head)["serving"].status is Status.INCONCLUSIVE


def test_goodput_counts_only_requests_within_both_bars():
    found = replay(blocks(0.1, 0.1), blocks(0.1, 0.3))
    assert (found.goodput(found.head).value, found.goodput(found.candidate).value) == (2, 1)
    assert latency.throughput(found.head).value == 20
    assert latency.percentile(found.candidate, "first_token", 50).value == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("micro", "gain", "name"),
    [
        ({"share": 0.05}, None, "share overstated"),
        ({"share": 0.2, "speedup": 1.5}, None, "local speedup overstated"),
        ({"share": 0.05, "alone": 0.2}, None, "overlapped"),
        ({"share": 0.05, "alone": 0.2, "host_busy": 0.99}, None, "host-bound"),
        ({"share": 0.05, "everywhere_seconds": ratio(1.25), "calls_left": 9}, None, "shape not served"),
        ({"share": 0.2}, served(1.1).model_copy(update={"host_busy": 0.97}), "host-bound"),
        ({"share": 0.2}, served(1.1).model_copy(update={"host_busy": 0.2}), "local speedup overstated"),
        ({"share": 0.2}, served(1.2), None),
        ({"share": 0.4}, None, None),
    ],
)
def test_the_cause_of_a_miss_is_named_from_the_evidence(micro, gain, name):
    """The claim is 20% of the time, at 6×."""
    facts = dict(micro)
    share, speedup = facts.pop("share"), facts.pop("speedup", 6)
    alone = facts.pop("alone", share) / (1 - share)
    operator = Paired(head=[alone] * 4, other=[alone / speedup] * 4)
    timed = record("microbenchmark", removal_seconds=ratio(1 / (1 - share)), operator_seconds=operator, **facts)
    found = causes(example("rms_norm/c").manifest.claim, timed, gain)
    assert [cause.name for cause in found] == [name] * bool(name)


def judged(records, head):
    by_rung = counted_records(records, TINY, head)
    return verdict(by_rung, TINY, head), is_stale(by_rung, head)


def test_when_the_head_moves_only_the_timed_rungs_need_repeating():
    assert judged(ladder_records(), "tiny-cpu@1") == (Verdict.INCOMPLETE, True)
    assert judged([*ladder_records(), *ladder_records(head="tiny-cpu@1")[8:]], "tiny-cpu@1") == (
        Verdict.ELIGIBLE,
        False,
    )
    assert judged([*ladder_records(), ladder_records(head="tiny-cpu@1")[8]], "tiny-cpu@1")[0] is Verdict.INCOMPLETE


def test_another_head_can_mend_slowness_and_never_wrong_output():
    again = ladder_records(head="tiny-cpu@1")[8:]
    assert judged([*ladder_records()[:-1], served(1.0), *again], "tiny-cpu@1")[0] is Verdict.ELIGIBLE
    assert judged([*ladder_records("serving"), *again], "tiny-cpu@1") == (Verdict.REJECTED, False)


@pytest.mark.parametrize(
    ("reasons", "processes", "words"),
    [(0x4, {1, 2}, None), (0, {8, 9}, None), (0, {1, 9}, "1 other"), (0, {7, 8, 9}, "1 other"), (0x20, {1}, "heat")],
    ids=["the power cap", "ours in a container", "a stranger", "a stranger in a container", "heat"],
)
def test_throttling_and_strangers_disturb_a_timing(reasons, processes, words):
    log = GpuLog([Reading(1980, 2619, 40, 0, frozenset({1})), Reading(1700, 2619, 80, reasons, frozenset(processes))])
    log.count_others({1, 2}, expected=2)
    if words:
        with pytest.raises(InfrastructureError, match=words):
            log.check()
    else:
        log.check()
        assert log.samples["SM clock, MHz"] == [1980, 1700]


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_the_engine_has_room_for_every_request_that_it_is_sent(target):
    capacity, draw = traffic.EngineCapacity.of(target), random.Random(0)
    workloads = (target.workload, *target.guards, *traffic.sweep(target))
    for arrivals in (*map(traffic.block, workloads), traffic.ragged(target.workload, draw)[:1]):
        requests = [traffic.Request(0, [0] * each.prompt_tokens, each.output_tokens) for each in arrivals]
        assert len(requests) <= capacity.requests
        assert sum(each.footprint for each in requests) <= capacity.tokens
        assert all(len(each.prompt) + each.tokens < capacity.context for each in requests)
