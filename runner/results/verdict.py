"""Derives from all the evidence on a revision where each rung stands, and the verdict."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from functools import reduce
from operator import add
from typing import Any

from kernels.targets import Target
from runner.results.baseline import had_former_decoder
from runner.results.evidence import Engine, Environment, Evidence, Outcome, Status, WorkloadRun
from runner.results.ladder import Rung, merged
from runner.results.latency import LatencyMiss, Replay
from runner.system.errors import Failure

_STATUS_PRIORITY = (Status.SKIPPED, Status.INVALID, Status.INCONCLUSIVE, Status.PASS, Status.FAIL)
_WORST_FIRST = (Status.FAIL, Status.INVALID, Status.INCONCLUSIVE, Status.PASS)


class Verdict(StrEnum):
    ELIGIBLE = "eligible"
    REJECTED = "rejected"
    INCOMPLETE = "incomplete"
    INVALID = "invalid"


def score(workloads: Sequence[WorkloadRun], replay: Replay | None = None) -> Outcome:
    """Judge a serving run. It passes only if every gain lies wholly above its threshold, and the bars hold."""
    findings = [*map(_judge_gain, workloads), *map(_judge_latency, replay.misses if replay else ())]
    status, failure = min(findings, key=lambda finding: _WORST_FIRST.index(finding[0]))
    return Outcome(
        status=status,
        summary=failure.problem,
        failure=failure if status in (Status.FAIL, Status.INVALID) else None,
        workloads=list(workloads),
        replay=replay,
    )


def _judge_gain(run: WorkloadRun) -> tuple[Status, Failure]:
    gain = run.gain
    status, relation = Status.INCONCLUSIVE, "straddles"
    if gain.high < run.must_exceed:
        status, relation = Status.FAIL, "is below"
    elif gain.low > run.must_exceed:
        status, relation = Status.PASS, "clears"
    subject = f"On the guard workload ({run.label}) the gain" if run.is_guard else "The gain"
    problem = f"{subject} is {gain}, which {relation} the required {_ratio(run.must_exceed)}."
    if run.standing < 1:
        problem += f" The baseline has already lost {1 - run.standing:.1%} there, against the best earlier baseline."
    return status, Failure(problem=problem, case=run.label, expected=f"above {_ratio(run.must_exceed)}", got=str(gain))


def _judge_latency(miss: LatencyMiss) -> tuple[Status, Failure]:
    status, problem = Status.INCONCLUSIVE, f"The {miss.what} misses the target's bar, by less than the noise."
    if miss.head.value > miss.bar:
        status, problem = Status.INVALID, f"The baseline itself misses the bar on the {miss.what}, on this machine."
    elif miss.is_clear:
        status, problem = Status.FAIL, f"The {miss.what} misses the target's bar."
    return status, Failure(
        problem=problem,
        case="the target's traffic, replayed open-loop",
        expected=f"at most {miss.bar * 1e3:g} ms at the 90th percentile",
        got=f"{miss.candidate.value * 1e3:.1f} ms; the baseline takes {miss.head.value * 1e3:.1f} ms",
    )


def _ratio(value: float) -> str:
    return f"{value:.3f}".removesuffix("0") + "×"


def counted_records(evidence: Iterable[Evidence], target: Target, head: str) -> dict[Rung, Evidence]:
    """Return the record that counts for each rung that has evidence, which is given oldest first.

    A failure stands. Repeated timings pool, so running again cannot replace an unlucky result. Timings against
    an earlier head, a slow one too, are shown until there are some against this head. Of those, only the latest
    engine's count, and another version is another engine. An unlucky one in any other setup still withholds a pass.
    """
    records = _of_the_strongest_checks(list(evidence))
    if any(_was_timed(record) and _counts_for(record, target, head) for record in records):
        records = [record for record in records if _is_current(record, head) or _shows_a_fault(record)]
    elif heads := [record.head for record in records if _was_timed(record)]:
        head = heads[-1]
    unlucky = _unlucky_pool([record for record in records if _counts_for(record, target, head)])
    if timed := [record for record in records if _was_timed(record) and _counts_for(record, target, head)]:
        # A rung that rejects a kernel may do so before it can name the engine.
        latest = _engine(([each for each in timed if each.engine or not each.failure] or timed)[-1], target)
        others = [record for record in timed if _engine(record, target) != latest and record.status is not Status.FAIL]
        records = [record for record in records if not any(record is other for other in others)]
    by_rung = {}
    for rung in merged(record.ladder for record in records):
        if attempts := [record for record in records if record.rung == rung]:
            counted = [record for record in attempts if _counts_for(record, target, head)]
            failures = [record for record in attempts if record.status is Status.FAIL]
            judged = [record for record in counted if record.status is not Status.SKIPPED or record.is_waived]
            best = max(reversed(judged or attempts), key=_priority)
            by_rung[rung] = failures[0] if failures else _pool(best, counted)
    if unlucky and unlucky.rung in by_rung and by_rung[unlucky.rung].status is Status.PASS:
        where = f"This was on {unlucky.environment.device}, and a pass on another device or other libraries"
        by_rung[unlucky.rung] = unlucky.model_copy(update={"summary": f"{unlucky.summary} {where} does not undo it."})
    return by_rung


def verdict(by_rung: Mapping[Rung, Evidence], target: Target, head: str) -> Verdict:
    """Derive the verdict. To be eligible, a revision must pass every rung of every ladder that its records name."""
    statuses = {record.status for record in by_rung.values()}
    if Status.FAIL in statuses:
        return Verdict.REJECTED
    if Status.INVALID in statuses:
        return Verdict.INVALID
    counted = [record for record in by_rung.values() if _counts_for(record, target, head)]
    required = merged(record.ladder for record in by_rung.values())
    engines = {_engine(record, target) for record in counted if record.is_timed}
    is_complete = {record.rung for record in counted} == set(required) and len(engines) == 1
    is_cleared = all(record.is_cleared for record in by_rung.values())
    return Verdict.ELIGIBLE if is_complete and is_cleared else Verdict.INCOMPLETE


def is_stale(by_rung: Mapping[Rung, Evidence], head: str) -> bool:
    """Tell if the timings are against an earlier head, and measuring again could change the verdict."""
    records = by_rung.values()
    return any(_was_timed(each) and each.head != head for each in records) and not any(map(_shows_a_fault, records))


def pool_so_far(records: Iterable[Evidence], engine: Engine, environment: Environment) -> dict[str, WorkloadRun]:
    """Return, by label, the timings from earlier runs of `serving` that a new one in this setup will pool with."""
    setup = _setup(engine, environment)
    like = [each for each in filter(_is_complete, records) if _setup(each.engine, each.environment) == setup]
    return {run.label: run for run in _pool(like[-1], like).workloads} if like else {}


def _of_the_strongest_checks(records: Sequence[Evidence]) -> list[Evidence]:
    """Leave out what weaker checks found, unless it is a failure, once stronger ones have been run."""
    version = max((record.ladder.version for record in records), default=0)
    return [record for record in records if record.ladder.version == version or record.status is Status.FAIL]


def _priority(record: Evidence) -> int:
    return _STATUS_PRIORITY.index(Status.PASS if record.is_cleared else record.status)


def _was_timed(record: Evidence) -> bool:
    return record.is_timed and record.status not in (Status.SKIPPED, Status.INVALID)


def _shows_a_fault(record: Evidence) -> bool:
    """Tell if a record is a failure that no other head would mend, which is any but being too slow."""
    depends_on_the_head = record.operator_seconds or record.workloads or record.calls_left is not None
    return record.status is Status.FAIL and not depends_on_the_head


def _is_current(record: Evidence, head: str) -> bool:
    return record.head == head or not record.is_timed


def _counts_for(record: Evidence, target: Target, head: str) -> bool:
    """Tell if a record was made on the target's own hardware and, if it is timed, on this head and engine."""
    is_own = (record.target, record.environment.hardware) == (target.name, target.hardware.kind)
    return is_own and _is_current(record, head) and _is_in_its_engine(record, target)


def _is_in_its_engine(record: Evidence, target: Target) -> bool:
    """Tell if the target's engine served a timing. One that names no engine is from Headroom's former decoder."""
    if not record.is_timed or target.takes_patches:
        return True
    if record.engine:
        return record.engine.name == target.engine_name
    return had_former_decoder(target) or record.status is Status.FAIL


def _engine(record: Evidence, target: Target) -> tuple[str, ...]:
    """Return what tells one engine's timings from another's. It is empty where the target's commit says it all."""
    engine = record.engine
    return (engine.name, engine.version, *sorted(engine.missing)) if engine and not target.takes_patches else ()


def _method(record: Evidence) -> object:
    """Return a key for how a timing was made. It pools only with those of the same method, device and libraries."""
    setup = _setup(record.engine, record.environment)
    return [(run.label, run.is_sequential) for run in record.workloads], record.calls_left is None, setup


def _setup(engine: Engine | None, environment: Environment) -> object:
    return engine, environment.device, environment.versions


def _is_complete(record: Evidence) -> bool:
    return record.status in (Status.PASS, Status.INCONCLUSIVE)


def _unlucky_pool(records: Sequence[Evidence]) -> Evidence | None:
    """Return a pool of end-to-end timings whose estimate, however unsure, misses a threshold or a bar."""
    served = [record for record in records if record.workloads and _is_complete(record)]
    pools = (_pool(record, [each for each in served if _method(each) == _method(record)]) for record in served)
    return next(filter(_leans_against, pools), None)


def _leans_against(record: Evidence) -> bool:
    is_late = bool(record.replay and record.replay.misses)
    return is_late or any(run.gain.value <= run.must_exceed for run in record.workloads)


def _pool(best: Evidence, records: Sequence[Evidence]) -> Evidence:
    """Return the best record with the samples of all that are like the latest pooled, and scored again."""
    complete = list(filter(_is_complete, records))
    complete = [record for record in complete if _method(record) == _method(complete[-1])]
    best = best if best in complete or not complete else complete[-1]
    if len(complete) < 2:
        return best
    update: dict[str, Any] = {}
    for name in ("operator_seconds", "removal_seconds", "doubling_seconds", "everywhere_seconds", "replay"):
        if samples := [getattr(record, name) for record in complete if getattr(record, name)]:
            update[name] = reduce(add, samples)
    if best.workloads:
        repeats = zip(*(record.workloads for record in complete), strict=True)
        pooled = score(list(map(pool_runs, repeats)), update.get("replay"))
        update |= {name: getattr(pooled, name) for name in ("status", "failure", "workloads")}
        update["summary"] = f"{pooled.summary} Pooled over {len(complete)} runs."
        by_label = {run.label: run for run in pooled.workloads}
        update["sweep"] = [by_label.get(run.label, run) if run.starts else run for run in best.sweep]
    return best.model_copy(update=update)


def pool_runs(runs: Sequence[WorkloadRun]) -> WorkloadRun:
    """Join repeats of a workload. The highest threshold and the largest start noise among them hold."""
    return max(runs, key=lambda run: run.must_exceed).model_copy(
        update={
            "seconds": reduce(add, (run.seconds for run in runs)),
            "starts": [pairs for run in runs for pairs in run.starts] if all(run.starts for run in runs) else [],
            "start_noise": max(run.start_noise for run in runs),
        }
    )
