"""`headroom profile` prints the step breakdown of a profile, with no portal."""

import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from kernels import operators
from runner.cli.tree import CommandError, echo
from runner.profiles import ProfileError, coverage, diagnosis, naming, read
from runner.profiles.assessment import Assessment, assess
from runner.profiles.assignments import NO_OPERATOR
from runner.results.breakdown import PARTS, StepBreakdown

_KERNELS_SHOWN = 10
_NAME_SHOWN = 140
_QUIET_SECONDS = 0.5


def _rules(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[tuple[str, str]]:
    rules = [(text.strip(), operator.strip()) for text, _, operator in (rule.rpartition("=") for rule in given)]
    for text, operator in rules:
        if not text:
            raise click.BadParameter("write a part of the kernel's name, then =, then the operator.")
        if operator not in (known := (*operators.names(), NO_OPERATOR)):
            raise click.BadParameter(f"{operator!r} is not one of {', '.join(known)}.")
    return rules


@click.command(epilog="Exit status: 0 read, 2 usage or bad input.")
@click.argument("file", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print the whole breakdown as JSON.")
@click.option(
    "--assign",
    "rules",
    multiple=True,
    metavar="TEXT=OPERATOR",
    callback=_rules,
    help=f"Count the kernels whose names contain TEXT under OPERATOR, or under {NO_OPERATOR}. May be repeated.",
)
def profile(file: Path, as_json: bool, rules: list[tuple[str, str]]) -> None:
    """Say where a step's time goes, and which operators have headroom.

    FILE is a PyTorch trace, or CSV from `nsys stats` or `ncu`, and may be gzipped.
    """
    try:
        breakdown = read(file, _progress())
    except ProfileError as error:
        raise CommandError(f"{file}: {error}", 2) from None
    assessment = assess(breakdown, _assigned(breakdown, rules))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every locale has µ and ×.
    echo(json.dumps(assessment.as_json(), indent=2) if as_json else "\n".join(_report(assessment)))


def _assigned(breakdown: StepBreakdown, rules: list[tuple[str, str]]) -> dict[int, str]:
    assigned: dict[int, str] = {}
    for text, operator in rules:
        places = [place for place, kernel in enumerate(breakdown.kernels) if text.lower() in kernel.name.lower()]
        if not places:
            raise CommandError(f"No kernel's name contains {text!r}. --json lists the names in full.", 2)
        assigned |= dict.fromkeys(places, operator)
    return assigned


def _progress() -> Callable[[float], None]:
    """Make a reporter that is silent for a quick read. On a terminal, each report overwrites the last."""
    last, has_reported = time.monotonic(), False

    def report(fraction: float) -> None:
        nonlocal last, has_reported
        if time.monotonic() - last > _QUIET_SECONDS or (has_reported and fraction == 1):
            last, has_reported = time.monotonic(), True
            end = "\r" if sys.stderr.isatty() and fraction < 1 else "\n"
            print(f"Reading: {fraction:.0%}", end=end, file=sys.stderr, flush=True)

    return report


def _report(assessment: Assessment) -> Iterator[str]:
    breakdown, overall = assessment.breakdown, assessment.diagnosis
    if assessment.is_much_unmatched:
        yield f"{assessment.unmatched_summary} Name the operators with --assign TEXT=OPERATOR."
    yield f"Is it a kernel problem? {overall.word}. {overall.reason}"
    yield f"From {diagnosis.source(breakdown)}. Summed GPU kernel time: {breakdown.kernel_us:,.1f} µs."
    if assessment.shows != overall.reason:
        yield assessment.shows
    yield f"It cannot show: {assessment.cannot_show}"
    if breakdown.source == "nsys":
        yield f"Kernels inside CUDA graphs are listed only after `nsys profile {coverage.GRAPH_OPTION}`."
    yield from _phases(breakdown)
    yield from _operators(assessment)
    yield from _claim(assessment)

    yield f"\nLargest kernels, of {len(breakdown.kernels):,}"
    for kernel in breakdown.kernels_by_work[:_KERNELS_SHOWN]:
        name, total = " ".join(kernel.name.split()), diagnosis.duration(kernel.working_us / 1e6)
        label = (kernel.operator or "-") + "*" * kernel.is_assigned
        yield f"  {total:>10} {kernel.calls:9,}×  {label:<18} {name[:_NAME_SHOWN]}{'…' * (len(name) > _NAME_SHOWN)}"
    yield ""
    if any(kernel.is_assigned for kernel in breakdown.kernels):
        yield "* Changed by --assign."
    yield from (f"Note: {note}" for note in breakdown.notes)


def _phases(breakdown: StepBreakdown) -> Iterator[str]:
    for phase in (phase for phase in breakdown.phases if "gaps" in phase.seconds):
        wall = sum(phase.seconds.values())
        steps = f", {phase.steps:,} step{'s' * (phase.steps > 1)}" if phase.steps else ""
        reason = diagnosis.is_kernel_problem([phase]).reason
        yield f"\n{phase.name.capitalize()}: {diagnosis.duration(wall)}{steps}. {reason}"
        for part in PARTS:
            seconds, hidden = phase.seconds.get(part), phase.overlapped.get(part)
            figures = (
                f"{'unknown':>10}" if seconds is None else f"{diagnosis.duration(seconds):>10} {seconds / wall:7.1%}"
            )
            yield f"  {part:<11}{figures}" + (f"  and {diagnosis.duration(hidden)} overlapped" if hidden else "")


def _operators(assessment: Assessment) -> Iterator[str]:
    unmatched = "" if assessment.is_much_unmatched else f" {assessment.unmatched_summary}"
    yield f"\nOperators, with their fraction of {assessment.basis}.{unmatched}"
    if assessment.rows:
        yield f"  {'operator':<22}{'time':>7}{'calls':>11}" + f"{'ceiling':>10}" * bool(assessment.share_of)
    for row in assessment.rows:
        name = row.operator + "*" * row.is_assigned + " (family)" * (not naming.is_operator(row.operator))
        ceiling = f"{row.ceiling:9.3f}×" * bool(assessment.share_of)
        distance = f"  {row.distance:.2f}× from the peak, bound by {row.bound}" if row.distance else ""
        yield f"  {name:<22}{row.share.value:7.1%}{row.calls:11,}{ceiling}{distance}"


def _claim(assessment: Assessment) -> Iterator[str]:
    for claim in assessment.claims[:1]:
        yield f"\nFor a claim on {claim.operator}"
        yield f"  share = {claim.share}" if claim.share else "  share: take it from a survey, or a trace of whole steps"
        if claim.local_speedup:
            yield f"  local_speedup = {claim.local_speedup}"
        yield f"  evidence = {json.dumps(claim.evidence, ensure_ascii=False)}"
