"""`headroom verify` runs the ladder on this machine, with no portal."""

import json
import shlex
import signal
import sys
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from kernels import listing, target_file
from kernels.default_target import default_target
from kernels.envelope_text import with_envelope
from kernels.heads import Head
from kernels.manifest import MANIFEST, ManifestError
from kernels.nul import refuse_nul
from kernels.own_base import judged_against
from kernels.submission import Submission, SubmissionError
from kernels.targets import TARGETS, Target
from kernels.text import decode, visible
from runner.cli.branch import BranchPatch, branch_options, take_source
from runner.cli.parameters import SEED, read_head, read_target
from runner.cli.tree import echo, program_name
from runner.engine.installed import ADDABLE, added_builds
from runner.ladder.rungs import LADDER, RUNGS
from runner.results import crossover, whole_model
from runner.results.baseline import NO_MANIFEST, baseline_of
from runner.results.checked import checks_of
from runner.results.comparison import Comparison, compare
from runner.results.evidence import CONTRIBUTION_COLUMNS, EnvelopeProposal, Evidence, Outcome, Status
from runner.results.ladder import Rung
from runner.results.unchecked import FIRST_COMPARISON, why_unchecked
from runner.results.verdict import Verdict, verdict
from runner.source.gather import read_folder
from runner.system.errors import Failure, MissingPackage

_EXIT_CODES = {Verdict.REJECTED: 1, Verdict.INVALID: 3}
_NOTHING_CHECKED = 4
_COLOURS = {Status.PASS: "green", Status.FAIL: "bold red", Status.SKIPPED: "dim"}


class _InertConsole(Console):
    """Lets no control character through but its own, since what it prints quotes the submission."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=visible(segment.text))


def _usable_head(name: str) -> Head:
    """Read a head, and parse its kernels' manifests now, so that a fault in one is not blamed on the submission."""
    head = read_head(name)
    try:
        _ = [each.manifest for each in head.submissions]
    except ValueError:
        raise ValueError(f"{name} is not a baseline that this release can read.") from None
    return head


@click.command(epilog="Exit status: 0 nothing failed, 1 rejected, 2 usage, 3 invalid, 4 no value was compared.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict and the evidence as JSON.")
@click.option(
    "--through",
    metavar="CHECK",
    type=click.Choice(RUNGS, case_sensitive=False),
    default=RUNGS[-1],
    help=f"The last check to run: {', '.join(RUNGS)}.",
)
@click.option(
    "--target",
    metavar="NAME|FILE",
    type=read_target,
    help=f"In place of the claim's target: a file from `target new`, or one of {', '.join(TARGETS)}.",
)
@click.option("--head", metavar="FILE", type=_usable_head, help="A baseline to judge against, from its page.")
@click.option("--seed", metavar="N", type=SEED, help="Repeat the cases of an earlier run.")
@click.option("--narrow", is_flag=True, help="If a narrower envelope holds, write it into kernel.toml.")
@branch_options
def verify(
    as_json: bool, through: Rung, target: Target | None, head: Head | None, seed: int | None, narrow: bool, **given: Any
) -> int:
    """Run the checks on DIR, a folder with kernel.toml and the source, or on the branch of an engine's clone.

    Only the timed checks need a claim. With no target named, the first built-in one that calls the kernel is taken.
    """
    if target and head:
        raise click.UsageError("Give --target or --head, not both: a baseline brings its target.")
    # With --json, stdout carries the result alone.
    console = _InertConsole(stderr=as_json, markup=False, highlight=False, emoji=False)
    chosen = head.target if head else target
    source = take_source(given, chosen.name if chosen else "")
    if not isinstance(source, BranchPatch):
        folder, again, patch = source, tuple[str, ...](), None
    else:
        folder, again, patch = source.branch.clone, source.arguments, source.for_this_machine(chosen)
        console.print(source.describe(patch), soft_wrap=True)
    outcomes: dict[Rung, Outcome] = {}
    gain, whole, baseline = None, None, NO_MANIFEST
    checked, left_out = None, dict[str, str]()
    try:
        submission = patch or replace(read_folder(folder), needs_claim=False)
        if left_out := dict(submission.left_out):
            console.print(listing.describe(left_out), soft_wrap=True)
        refuse_nul(submission.manifest)
        claim = submission.manifest.claim
        finds_its_target = not (head or target)
        head = head or Head.first(target or _own_target(submission))
        head = judged_against(submission.manifest, head)
        by_rung = {record.rung: record for record in _run_ladder(console, submission, head, through, seed)}
    except (SubmissionError, ManifestError) as error:
        result, outcomes = Verdict.REJECTED, _stop_at_manifest(console, Status.FAIL, "failed", str(error))
    except MissingPackage as error:
        result, outcomes = Verdict.INCOMPLETE, _stop_at_manifest(console, Status.SKIPPED, "was skipped", str(error))
    except Exception as error:  # Such as a torch that cannot be imported. Python's own status, 1, would mean rejected.
        echo(traceback.format_exc(), err=True)
        result, baseline = Verdict.INVALID, "Nothing was timed."
        outcomes = _stop_at_manifest(console, Status.INVALID, "was invalid", f"The checks did not start: {error!r}")
    else:
        for record in by_rung.values():
            if record.failure:
                words = record.reproduce(str(folder))
                if finds_its_target and "--head" in words:  # The folder brings it, and no such head's file exists.
                    del words[2:4]
                command = f"{program_name()} {shlex.join([*words, *again])}"
                _show_failure(console, record.failure, command)
            if record.proposal:
                _offer(console, record.proposal, folder, narrow)
        comparison = compare(claim, by_rung)
        gain = comparison.gain
        baseline = str(baseline_of(by_rung, head.target, head.name, _engine_version(head.target, by_rung)))
        if comparison.stopped_at not in LADDER.checks and (checked := checks_of(by_rung.values()).range):
            console.print(f"\nChecked up to {checked}. A wheel leaves larger calls to the engine.", soft_wrap=True)
        _show_comparison(console, comparison)
        if whole := whole_model.estimate(submission.manifest, head.target, comparison, by_rung):
            console.print(f"\nThose figures are the slice's. {whole}")
        for finding in crossover.findings(by_rung["serving"], submission.manifest, head.target):
            console.print(f"\n{finding}")
        outcomes.update(by_rung)
        result = verdict(by_rung, head.target, head.name)
        if patch and not patch.manifest.has_claim:
            console.print(f"\nIn a clone, give the claim as options: see {program_name()} verify --help.")
        console.print(f"\n{baseline}", soft_wrap=True)
    unchecked = why_unchecked(outcomes) if RUNGS.index(through) >= RUNGS.index(FIRST_COMPARISON) else ""
    if unchecked:
        console.print(f"\nNothing was checked. {unchecked}", style="bold yellow", soft_wrap=True)
    console.print(f"\nVerdict: {result}", style="bold")
    if as_json:
        rungs = [{"name": name, **outcome.model_dump(mode="json")} for name, outcome in outcomes.items()]
        answer = {"verdict": result, "unchecked": unchecked, "baseline": baseline, "gain": gain and asdict(gain)}
        checks = {"checks_version": LADDER.version, "checked": checked and checked.model_dump()}
        print(
            json.dumps(answer | checks | {"whole_model": whole and asdict(whole), "left_out": left_out, "rungs": rungs})
        )
    return _NOTHING_CHECKED if unchecked else _EXIT_CODES.get(result, 0)


def _own_target(submission: Submission) -> Target:
    manifest = submission.manifest
    if manifest.claim.target not in ("", *TARGETS) and (text := submission.files.get(target_file.IN_SUBMISSION)):
        try:
            brought = target_file.target_of(text)
        except ValueError:
            raise SubmissionError(f"{target_file.IN_SUBMISSION} is not a target that this release can read.") from None
        return manifest.claim.find_target({**TARGETS, brought.name: brought})
    return manifest.claim.find_target(TARGETS) if manifest.claim.target else default_target(manifest)


def _stop_at_manifest(console: Console, status: Status, how: str, problem: str) -> dict[Rung, Outcome]:
    outcomes = dict.fromkeys(RUNGS, Outcome(status=Status.SKIPPED, summary=f"Not run: manifest {how}."))
    outcomes["manifest"] = Outcome(status=status, summary=problem)
    _show_rung(console, "manifest", outcomes["manifest"])
    return outcomes


def _run_ladder(
    console: Console, submission: Submission, head: Head, through: Rung, seed: int | None
) -> Iterator[Evidence]:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # Unwinds, and so cleans up.
    operators = ", ".join(submission.manifest.operators)
    console.print(Text(f"Verifying {operators} against {head.name if head.number else head.target.name}", style="bold"))
    with console.status("starting") as spinner:
        from runner.ladder.run import run_ladder  # Imports torch, which a usage error should not wait for.

        for record in run_ladder(
            submission,
            head.target,
            head=head,
            through=through,
            seed=seed,
            proposes=True,
            progress=lambda doing: spinner.update(Text(doing)),
        ):
            _show_rung(console, record.rung, record)
            spinner.update("running")
            yield record


def _engine_version(target: Target, by_rung: Mapping[Rung, Evidence]) -> str:
    """Return the version of the target's engine on this machine, or "" if it has none."""
    if named := [record.engine.version for record in by_rung.values() if record.engine]:
        return named[-1]
    if target.engine_name in ADDABLE and not target.takes_patches:
        return build.version if (build := added_builds().get(target.engine_name)) else ""
    return by_rung[RUNGS[0]].environment.versions.get(target.engine_name, "")


def _show_rung(console: Console, rung: Rung, outcome: Outcome) -> None:
    row = Table.grid(padding=(0, 1))
    row.add_column(width=14)
    row.add_column(width=12, style=_COLOURS.get(outcome.status, "yellow"))
    row.add_column(overflow="fold")
    lines = [outcome.summary, *(f"Not judged: {what}" for what in outcome.unjudged)]
    row.add_row(rung, outcome.status, Text("\n".join(lines)))
    console.print(row)


def _show_failure(console: Console, failure: Failure, command: str) -> None:
    if failure.detail:
        console.print(Padding(Text(failure.detail.rstrip(), style="dim"), (1, 0, 0, 2), expand=False))
    if failure.picture:
        console.print(f"\n{failure.picture}", soft_wrap=True)
    _show_facts(console, failure.facts | {"Reproduce": command})


def _offer(console: Console, proposal: EnvelopeProposal, folder: Path, should_write: bool) -> None:
    console.print(f"\n{proposal}\n\n{proposal.toml}", soft_wrap=True)
    if not should_write:
        console.print(f"Put it into {MANIFEST}, or run again with --narrow. Or mend the kernel.", soft_wrap=True)
        return
    try:
        path = next(each for each in folder.iterdir() if each.name.lower() == MANIFEST)
        saved = path.read_bytes()
        text = with_envelope(decode(saved), proposal.envelope)
        path.write_text(text, encoding="utf-8", newline="\r\n" if b"\r\n" in saved else "\n")
    except (OSError, ValueError) as error:
        console.print(f"It could not be written: {error}", style="bold yellow", soft_wrap=True)
    else:
        console.print(f"It is now in {path}. The verdict below is that of the former envelope.", soft_wrap=True)


def _show_comparison(console: Console, comparison: Comparison) -> None:
    if not (comparison.share and comparison.local_speedup):
        return
    claim, claimed = comparison.claim, comparison.claimed_ceiling
    measured = f"f = {comparison.share.value:.3f}, s = {comparison.local_speedup.value:.2f}"
    facts = {
        "Claimed ceiling": f"{claimed:.3f}× from f = {claim.share}, s = {claim.local_speedup}" if claimed else "none",
        "Measured ceiling": f"{comparison.measured_ceiling} from {measured}",
        "End-to-end gain": str(comparison.gain or "not measured"),
    }
    _show_facts(console, facts)
    if comparison.contributions:
        table = Table(*CONTRIBUTION_COLUMNS, box=None, pad_edge=False)
        for each in comparison.contributions:
            table.add_row(*each.cells)
        console.print("\nEach kernel's time, as a share of the baseline's block:", table)
    console.print(f"\n{comparison.explanation}")
    if comparison.causes:
        _show_facts(console, {cause.name.capitalize(): cause.evidence for cause in comparison.causes})


def _show_facts(console: Console, facts: Mapping[str, str]) -> None:
    console.print()
    width = max(map(len, facts))
    for label, fact in facts.items():
        console.print(f"{label:{width}}  {fact}", soft_wrap=True)
