"""`headroom verify DIR`: the ladder on this machine, with no portal."""

import argparse
import json
import shlex
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kernels import submission as submissions
from kernels.heads import Head
from kernels.manifest import MANIFEST, ManifestError
from kernels.submission import Submission, SubmissionError
from kernels.targets import TARGETS, Target
from runner.engine.vllm import installation
from runner.results import crossover
from runner.results.baseline import NO_MANIFEST, baseline_of
from runner.results.comparison import Comparison, compare
from runner.results.evidence import RUNGS, Evidence, Outcome, Rung, Status
from runner.results.verdict import Verdict, verdict
from runner.system.errors import Failure

_EXIT_CODES = {Verdict.REJECTED: 1, Verdict.INVALID: 3}
_COLOURS = {Status.PASS: "green", Status.FAIL: "bold red", Status.SKIPPED: "dim"}


def main(program: str, argv: Sequence[str]) -> int:
    parser = _parser(program)
    options = parser.parse_args(argv)
    folder = options.folder.parent if options.folder.name == MANIFEST else options.folder
    if not folder.is_dir() or not any(path.name.lower() == MANIFEST for path in folder.iterdir()):
        parser.error(f"{options.folder} is not a folder with a {MANIFEST}")
    # With --json, stdout carries the result alone.
    console = Console(stderr=options.json, markup=False, highlight=False, emoji=False)
    outcomes: dict[Rung, Outcome] = {}
    try:
        submission = submissions.from_folder(folder)
        claim = submission.manifest.claim
        head = options.head or Head.first(TARGETS[options.target] if options.target else claim.find_target(TARGETS))
    except (SubmissionError, ManifestError) as error:
        outcomes = dict.fromkeys(RUNGS, Outcome(status=Status.SKIPPED, summary="Not run: manifest failed."))
        outcomes["manifest"] = Outcome(status=Status.FAIL, summary=str(error))
        _show_rung(console, "manifest", outcomes["manifest"])
        result, gain, baseline = Verdict.REJECTED, None, NO_MANIFEST
    else:
        standings = {record.rung: record for record in _run_ladder(console, submission, head, options)}
        for record in standings.values():
            if record.failure:
                command = f"{program} {shlex.join(record.reproduce(str(folder)))}"
                _show_failure(console, record.failure, command)
        comparison = compare(claim, standings)
        gain = comparison.gain
        baseline = str(baseline_of(standings, head.target, head.name, _installed(head.target, standings)))
        _show_comparison(console, comparison)
        for finding in crossover.findings(standings["serving"], submission.manifest, head.target):
            console.print(f"\n{finding}")
        outcomes.update(standings)
        result = verdict(standings, head.target, head.name)
        console.print(f"\n{baseline}", soft_wrap=True)
    console.print(f"\nVerdict: {result}", style="bold")
    if options.json:
        rungs = [{"name": name, **outcome.model_dump(mode="json")} for name, outcome in outcomes.items()]
        print(json.dumps({"verdict": result, "baseline": baseline, "gain": gain and asdict(gain), "rungs": rungs}))
    return _EXIT_CODES.get(result, 0)


def _parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{program} verify",
        description="Run the ladder on a submission folder.",
        epilog="Exit status: 0 nothing failed, 1 rejected, 2 usage, 3 invalid.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path, help=f"a folder with {MANIFEST} and the source")
    parser.add_argument("--json", action="store_true", help="print the verdict and the evidence as JSON")
    parser.add_argument("--through", type=str.lower, choices=RUNGS, default=RUNGS[-1], help="the last rung to run")
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument("--target", type=str.lower, choices=TARGETS, help="in place of the claim's target")
    baseline.add_argument("--head", metavar="FILE", type=read_head, help="a head, downloaded from its page")
    parser.add_argument("--seed", type=read_seed, help="repeat the cases of an earlier run")
    return parser


def read_seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**63):
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 2^63 - 1")
    return int(text)


def read_head(name: str) -> Head:
    try:
        head = Head.model_validate_json(Path(name).read_text(encoding="utf-8-sig"))
        _ = [each.manifest for each in head.submissions]
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{name}: {error.strerror}. Download it from the head's page") from None
    except ValueError:
        raise argparse.ArgumentTypeError(f"{name} is not a head that this release can read") from None
    return head


def _run_ladder(
    console: Console, submission: Submission, head: Head, options: argparse.Namespace
) -> Iterator[Evidence]:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # Unwinds, and so cleans up.
    console.print(
        Text(
            f"Verifying {submission.manifest.operator} against {head.name if head.number else head.target.name}",
            style="bold",
        )
    )
    with console.status("starting") as spinner:
        from runner.ladder.run import run_ladder  # Imports torch, which a usage error should not wait for.

        for record in run_ladder(
            submission, head.target, head=head, through=options.through, seed=options.seed, progress=spinner.update
        ):
            _show_rung(console, record.rung, record)
            spinner.update("climbing")
            yield record


def _installed(target: Target, standings: Mapping[Rung, Evidence]) -> str:
    """The version of the target's engine on this machine, or "" if it has none."""
    if named := [record.engine.version for record in standings.values() if record.engine]:
        return named[-1]
    if target.seats_in_vllm:
        return found.build.version if (found := installation.added()) else ""
    return standings[RUNGS[0]].environment.versions.get(target.engine_name, "")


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
    console.print(f"\n{comparison.explanation}")
    if comparison.causes:
        _show_facts(console, {cause.name.capitalize(): cause.evidence for cause in comparison.causes})


def _show_facts(console: Console, facts: Mapping[str, str]) -> None:
    console.print()
    width = max(map(len, facts))
    for label, fact in facts.items():
        console.print(f"{label:{width}}  {fact}", soft_wrap=True)
