"""The serving rung's sampling, on a simulated machine whose true speeds are known."""

from dataclasses import replace
from random import Random
from statistics import median

import pytest

from benchmarks.stopping import Machine, Noise, sample, simulate
from kernels.heads import Head
from kernels.targets import TARGETS
from runner.benchmark import pace
from runner.benchmark.serving import plan
from runner.results import luck
from runner.results.evidence import Engine, Status, WorkloadRun
from runner.results.verdict import counted_records, pool_so_far, score
from tests.evidence import ratio, record

TARGET, TINY = TARGETS["qwen3-0.6b-h100"], TARGETS["tiny-cpu"]
FIRST = Head.first(TARGET)
QUIET, LUCKY = Noise(0.003, 0.0008), Noise(0.001, 0.005, block_seconds=4)


def timed(noise, gain, head=FIRST, *, is_speedup=False, start_noise=0.002):
    machine, timings = Machine(noise, Random(0)), plan(head, is_speedup=is_speedup, start_noise=start_noise)
    return sample(machine, head.target, timings, gain).workloads, machine.now


def test_a_clear_gain_takes_one_start_and_the_fewest_blocks():
    runs, _ = timed(QUIET, 1.1, is_speedup=True)
    assert (score(runs).status, [run.starts for run in runs]) == (Status.PASS, [[4]] * 7)


def test_a_refactor_on_a_noisy_target_is_sampled_until_every_workload_is_clear():
    runs, seconds = timed(Noise(0.02, 0.0005, block_seconds=0.2), 1)
    assert score(runs).status is Status.PASS
    assert min(len(run.seconds.head) for run in runs) > 24
    assert seconds < TARGET.sampling_seconds


def test_sampling_ends_in_the_stated_time():
    runs, seconds = timed(Noise(0.2, 0), 1)
    assert score(runs).status is Status.INCONCLUSIVE
    assert seconds == pytest.approx(TARGET.sampling_seconds, abs=20)


def test_where_luck_outweighs_the_bound_the_sides_are_started_again():
    runs, _ = timed(Noise(0.003, 0.004, block_seconds=0.25), 1, start_noise=0.016)
    assert score(runs).status is Status.PASS
    assert len(runs[0].starts) > 1


def test_a_workload_that_fails_ends_the_run():
    runs, _ = timed(QUIET, 0.9)
    assert (score(runs).status, len(runs)) == (Status.FAIL, 1)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [Noise(0.02, 0.002, block_seconds=4, stalls=0.02), LUCKY], ids=["blocks", "starts"])
def test_a_gain_that_equals_its_threshold_passes_or_fails_about_once_in_a_hundred(noise):
    found = simulate(TARGET, noise, 0.99, trials=300)
    assert max(found.shares[Status.PASS], found.shares[Status.FAIL]) <= 0.015


def test_the_interval_covers_luck_at_start_up_only_if_that_is_measured():
    unmeasured, measured = (simulate(TARGET, LUCKY, 1.05, trials=100, starts=starts) for starts in (0, 6))
    assert unmeasured.covered < 0.9 < 0.97 <= measured.covered


def test_the_noise_of_a_busy_machine_is_not_kept_as_luck():
    def measured(noise, seed):
        machine = Machine(noise, Random(seed))
        return luck.start_noise([pace.measure(machine.scenario, TINY, machine.start(*[1] * 6))], 0)

    assert max(measured(Noise(0.3, 0, block_seconds=0.1), seed) for seed in range(20)) == pytest.approx(0.02)
    found = median(measured(Noise(0.05, 0.05, block_seconds=0.02), seed) for seed in range(20))
    assert found == pytest.approx(4.03 * 0.05, rel=0.25)  # Student's t, with five degrees of freedom.


def pooled(*gains, start_noise=0.02):
    facts = {"label": "main", "is_guard": False, "must_exceed": 1, "is_sequential": True, "start_noise": start_noise}
    runs = [WorkloadRun(seconds=ratio(gain, 1e-5, 40), starts=[40], **facts) for gain in gains]
    records = [record("serving", **dict(score([run]))) for run in runs]
    return counted_records(records, TINY, TINY.first_head)["serving"].gain


def test_pooled_runs_average_luck_away_by_their_starts_and_show_what_more_there_is():
    assert pooled(1.1).low == pytest.approx(1.1 * 0.98, abs=1e-4)
    assert 1.1 * 0.98 < pooled(1.1, 1.1).low < 1.1 * 0.99
    assert pooled(1.02, 1.1, start_noise=0.002).low < 1


@pytest.mark.parametrize(("earlier_engine", "status"), [(None, Status.PASS), ("another", Status.INCONCLUSIVE)])
def test_a_repeat_samples_until_the_pool_that_it_joins_is_clear(earlier_engine, status):
    def served(noise, pool=None):
        timings = plan(Head.first(TINY), is_speedup=True, start_noise=0.005, pool=pool)[:1]
        return record("serving", **dict(score(sample(Machine(noise, Random(0)), TINY, timings, 1.08).workloads)))

    noisy = served(Noise(0.3, 0, block_seconds=0.2))
    engine = earlier_engine and Engine(name=earlier_engine, version="1")
    quiet = served(Noise(0.01, 0, block_seconds=0.2), pool_so_far([noisy], engine, noisy.environment))
    assert (noisy.status, quiet.status) == (Status.INCONCLUSIVE, Status.PASS)
    assert counted_records([noisy, quiet], TINY, TINY.first_head)["serving"].status is status


def after(*gains):
    labels = [each.label for each in (TARGET.workload, TARGET.guards[0])]
    return Head(target=TARGET, gains=[dict(zip(labels, each, strict=True)) for each in gains])


@pytest.mark.parametrize(
    ("head", "is_speedup", "own", "guard"),
    [
        (FIRST, False, 0.99, 0.99),
        (after((0.994, 1)), False, 0.99 / 0.994, 0.99),
        (after((1.2, 1.2), (0.997, 0.996), (0.997, 1)), False, 0.99 / 0.997**2, 0.99 / 0.996),
        (after((0.994, 0.994), (1.2, 1.002)), False, 0.99, 0.99 / (0.994 * 1.002)),
        (after((0.994, 0.994)), True, 1.01, 0.99 / 0.994),
    ],
    ids=["stock", "one loss", "losses after a gain", "a loss made good", "a speedup"],
)
def test_what_may_be_lost_is_counted_from_the_best_earlier_head(head, is_speedup, own, guard):
    timings = plan(head, is_speedup=is_speedup, start_noise=0)
    assert [each.must_exceed for each in timings[:3]] == pytest.approx([own, guard, 0.99])


def test_two_losses_that_each_fit_the_bound_do_not_both_pass():
    target = replace(TARGET, slowdown_bound=0.05)
    runs, _ = timed(QUIET, 0.97, Head.first(target))
    assert score(runs).status is Status.PASS
    again = score(timed(QUIET, 0.97, Head(target=target, gains=[{run.label: run.gain.value for run in runs}]))[0])
    assert again.status is Status.FAIL
    assert "against the best earlier baseline" in again.summary
