"""Lays out the results of a serving run: gain against concurrency, each workload, and the replayed traffic."""

from dataclasses import dataclass
from math import log

from kernels.manifest import Manifest
from kernels.targets import Target
from portal.core.ticks import Scale
from runner.results import latency
from runner.results.ceiling import Interval, t_interval
from runner.results.crossover import Crossover, Proposal, crossovers, propose
from runner.results.evidence import Evidence, Table, WorkloadRun
from runner.results.latency import LATENCIES, Replay


@dataclass(frozen=True)
class Point:
    run: WorkloadRun
    # Percentages of the axes, with y counted from the top.
    x: float
    y: float
    low: float
    high: float


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    ticks: list[tuple[float, str]]
    origin: float
    crossovers: list[tuple[float, Crossover]]
    """Each crossover comes with its position on the x axis."""

    @property
    def segments(self) -> list[tuple[Point, Point]]:
        return list(zip(self.points, self.points[1:], strict=False))


@dataclass(frozen=True)
class Serving:
    curve: Curve | None
    tables: list[Table]
    proposal: Proposal | None


def serving(record: Evidence | None, manifest: Manifest, target: Target) -> Serving | None:
    if not (record and record.workloads):
        return None
    tables = [_workloads(record.workloads), *([_traffic(record.replay)] if record.replay else [])]
    return Serving(_curve(record.sweep) if len(record.sweep) > 1 else None, tables, propose(record, manifest, target))


def _curve(runs: list[WorkloadRun]) -> Curve:
    scale = Scale.around([1, 1.01, *(end for run in runs for end in (run.gain.low, run.gain.high))], 100, 0)
    at = scale.at
    first, last = log(runs[0].concurrency), log(runs[-1].concurrency)

    def across(concurrency: float) -> float:
        return round(5 + 90 * (log(concurrency) - first) / (last - first), 2)

    def point(run: WorkloadRun) -> Point:
        return Point(run, across(run.concurrency), at(run.gain.value), at(run.gain.low), at(run.gain.high))

    crossed = [(across(each.concurrency), each) for each in crossovers(runs)]
    return Curve(list(map(point, runs)), scale.labelled("{:g}×".format), at(1), crossed)


def _workloads(runs: list[WorkloadRun]) -> Table:
    def rate(run: WorkloadRun, blocks: list[float]) -> str:
        rates = [run.tokens / seconds for seconds in blocks]
        return _shown(t_interval(run.tokens * len(blocks) / sum(blocks), rates)) if run.tokens else "–"

    rows = [
        [
            run.label + " (guard)" * run.is_guard,
            rate(run, run.seconds.head),
            rate(run, run.seconds.other),
            str(run.gain),
            f"{run.must_exceed:.4g}×",
            str(len(run.seconds.head)),
        ]
        for run in runs
    ]
    columns = ["Workload", "Baseline, tokens/s", "Candidate, tokens/s", "Gain", "Must exceed", "Timed batches"]
    return Table(title="Requests of fixed length, sent at once", columns=columns, rows=rows)


def _traffic(replay: Replay) -> Table:
    arms = replay.head, replay.candidate
    rows = [["Output tokens/s", *_sides(*map(latency.throughput, arms)), ""]]
    for key, name in LATENCIES.items():
        for percent in (50, 90, 99):
            figures = _sides(*(latency.percentile(arm, key, percent) for arm in arms), scale=1e3)
            bar = f"{replay.bars[key] * 1e3:g}" if percent == 90 else ""
            rows.append([f"{name.capitalize()}, p{percent}, ms", *figures, bar])
    met = (f"{sum(map(replay.within_bars, arm))} of {sum(len(each.first_token) for each in arm)}" for arm in arms)
    rows += [
        ["Requests within both bars", *met, "", ""],
        ["Goodput, requests/s", *_sides(*map(replay.goodput, arms)), ""],
    ]
    title = f"Replayed open-loop, in {len(replay.head)} blocks: {replay.label}"
    return Table(title=title, columns=["Figure", "Baseline", "Candidate", "Change", "Latency bar"], rows=rows)


def _sides(baseline: Interval, candidate: Interval, *, scale: float = 1) -> list[str]:
    """Return the cells for the two sides of a figure, and for the change between them."""
    change = f"{candidate.value / baseline.value - 1:+.1%}" if baseline.value else "from none"
    return [
        _shown(baseline, scale),
        _shown(candidate, scale),
        change if candidate.differs_from(baseline) else "within noise",
    ]


def _shown(interval: Interval, scale: float = 1) -> str:
    digits = 0 if interval.value * scale >= 100 else 1 if interval.value * scale >= 10 else 2
    value, low, high = (f"{each * scale:,.{digits}f}" for each in (interval.value, interval.low, interval.high))
    return f"{value} ({low} to {high})"
