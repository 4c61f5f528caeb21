"""`headroom submit` uploads a submission through the API, follows its run, and exits by the verdict."""

import json
import os
import sys
import textwrap
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click

from kernels import listing, toml
from kernels.manifest import MANIFEST, ManifestError
from kernels.submission import Submission, SubmissionError
from kernels.text import visible
from portal.attachments import results
from portal.client.http import ApiClient, Refused, Unavailable
from portal.client.report import Report, Result
from runner.cli.branch import BranchPatch, branch_options, is_complete, take_source
from runner.cli.tree import CommandError
from runner.ladder.rungs import RUNGS
from runner.results.baseline import NO_MANIFEST
from runner.results.unchecked import FIRST_COMPARISON
from runner.source.gather import read_folder
from runner.system.errors import MissingPackage

_POLL_SECONDS = 1
_GPU_GRACE_SECONDS = 5
"""An idle runner takes a job within this time."""
_OUTAGE_SECONDS = 90
"""An outage is tolerated for this long, which is enough for a portal to restart."""
_ATTACH = f"Attach your own result of {results.TOOLS_IN_WORDS} from {{}} the change. May be repeated."


class Exit(IntEnum):
    NOTHING_FAILED = 0
    REJECTED = 1
    USAGE = 2
    INVALID = 3
    UNDECIDED = 4


def _read_result(name: str) -> tuple[str, str]:
    """Read an attachment now, so that a wrong file is refused before anything is submitted."""
    try:
        with Path(name).open("rb") as file:
            text = results.read_text(file)
        results.read(text)
    except (OSError, results.ResultError) as error:
        raise ValueError(f"{name}: {getattr(error, 'strerror', error)}") from None
    return Path(name).name, text


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise ValueError("Give a number of seconds, such as 600.")
    return float(text)


@dataclass(frozen=True)
class Options:
    source: Path | BranchPatch
    url: str
    review: int | None
    pull_request: str
    same_review: bool
    before: Sequence[tuple[str, str]]
    after: Sequence[tuple[str, str]]
    summary: Path | None
    as_json: bool
    timeout: float
    no_wait: bool
    require: str | None


@click.command(
    epilog="Exit status: 0 nothing failed, 1 rejected, 2 usage, 3 invalid or no answer from the portal, "
    "4 no value was compared, no claim yet, timed out, cancelled, held, or short of what --require demands."
)
@click.option("--url", metavar="URL", envvar="HEADROOM_URL", default="", show_envvar=True, help="The portal.")
@click.option("--review", metavar="N", type=int, help="Add a revision to this review.")
@click.option("--pull-request", metavar="URL", default="", help="Link the review to a pull request.")
@click.option("--same-review", is_flag=True, help="Revise that pull request's open review, if it has one.")
@click.option("--before", metavar="FILE", type=_read_result, multiple=True, help=_ATTACH.format("before"))
@click.option("--after", metavar="FILE", type=_read_result, multiple=True, help=_ATTACH.format("after"))
@click.option("--summary", metavar="FILE", type=Path, help="Write the review as Markdown, for the pull request.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--timeout", metavar="SECONDS", type=_seconds, default="3600", show_default=True, help="For the run.")
@click.option("--no-wait", is_flag=True, help="Upload, and do not follow the run.")
@click.option("--require", type=click.Choice(["eligible"]), help="Wait for a GPU too, and exit 0 for nothing less.")
@click.option("--target", metavar="NAME", default="", help="In a clone: the claim's target.")
@branch_options
def submit(**given: Any) -> int:
    """Upload DIR, a folder with kernel.toml and the source, to a portal and follow its run.

    In a clone of an engine it uploads the branch, as a patch at its merge base. What the options leave out of the claim
    is filled in on a page of the portal.

    HEADROOM_TOKEN says who you are. With no address, it goes to the portal that `up` runs from this HEADROOM_HOME, as
    its administrator.
    """
    target = given.pop("target")
    source = take_source(given, target, is_meant=bool(given["pull_request"] or given["review"]))
    if target and isinstance(source, Path):
        raise click.UsageError(f"--target is for a clone of an engine. {source} has a {MANIFEST}: edit that.")
    options = Options(source, **given)
    if options.no_wait and options.require:
        raise click.UsageError("Give --no-wait or --require, not both.")
    if options.same_review and (options.review is not None or not options.pull_request):
        raise click.UsageError("--same-review needs --pull-request, and takes the place of --review.")
    if options.summary and (options.summary.is_dir() or not os.access(options.summary.parent, os.W_OK)):
        raise click.UsageError(f"{options.summary} cannot be written.")
    return _submit(options)


def _submit(options: Options) -> int:
    report = Report(sys.stderr if options.as_json else sys.stdout)  # With --json, stdout carries the result alone.
    left_out: dict[str, str] = {}
    try:
        portal = ApiClient(options.url.strip(), os.environ.get("HEADROOM_TOKEN", "").strip())
        number = _review_to_revise(portal, options)
        submission = _read(portal, number, options.source, report)
        if submission.origin:
            report.print(f"With {len(submission.files):,} files, from {submission.origin}.")
        if left_out := dict(submission.left_out):
            report.print(listing.describe(left_out))
        if isinstance(options.source, Path) or is_complete(submission, must_be=number is not None):
            result = _upload(portal, submission, number, options)
        else:
            kept = portal.post("patches", {"files": dict(submission.files), "pull_request": options.pull_request})
            if kept["review"] is None:
                return _await_claim(kept["url"], report, options, left_out)
            latest = portal.get(f"reviews/{kept['review']}")["latest"]
            result = dict(portal.get(f"reviews/{kept['review']}/revisions/{latest['number']}"))
        report.print(f"Review {result['review']}, revision {result['number']}: {result['url']}")
        path = f"reviews/{result['review']}"
        for side in ("before", "after"):
            for name, text in getattr(options, side):
                portal.post(
                    f"{path}/revisions/{result['number']}/attachments", {"side": side, "name": name, "text": text}
                )
        report.tried_before(portal.get(f"{path}/tried-before")["results"])
        if not options.no_wait:
            result = _follow(portal, result, report, options)
        summary = portal.get(f"{path}/export")["markdown"] if options.summary else ""
    except (SubmissionError, ManifestError, MissingPackage, Refused, Unavailable) as error:
        is_refused = (
            isinstance(error, SubmissionError | ManifestError) or getattr(error, "code", "") == "bad_submission"
        )
        if not is_refused or isinstance(options.source, BranchPatch):  # A branch's manifest is made of options.
            raise CommandError(str(error), Exit.INVALID if isinstance(error, Unavailable) else Exit.USAGE) from None
        result = _refused_at_manifest(str(error))
        report.progress(result)
        quoted = textwrap.indent(visible(str(error)), "    ", lambda line: True)
        summary = f"**Rejected at manifest.** Headroom made no review of this.\n\n{quoted}\n"
    except KeyboardInterrupt:
        report.print("Stopped following. A run that has been submitted goes on.")
        raise
    if result["is_finished"] or not options.no_wait:
        report.conclusion(result)
    if options.summary:
        options.summary.write_text(summary, encoding="utf-8")
    if options.as_json:
        print(json.dumps(result | {"left_out": left_out}))
    return _exit_status(result, options)


def _review_to_revise(portal: ApiClient, options: Options) -> int | None:
    if not options.same_review:
        return options.review
    found = portal.get(f"reviews?{urlencode({'pull_request': options.pull_request, 'state': 'open'})}")["results"]
    return found[0]["id"] if found else None


def _read(portal: ApiClient, number: int | None, source: Path | BranchPatch, report: Report) -> Submission:
    """Read a folder, or make a branch's submission. That keeps the claim of the review that it revises."""
    if isinstance(source, Path):
        return read_folder(source)
    if number is not None:
        review = portal.get(path := f"reviews/{number}")
        if review["latest"]:
            files = portal.get(f"{path}/revisions/{review['latest']['number']}/files")["files"]
            source = source.continuing(toml.parse(files[MANIFEST]))
        else:
            filed = portal.get(f"{path}/claims")["results"][-1]["claim"]
            source = source.continuing(review | {"claim": {key: each for key, each in filed.items() if each}})
    submission = source.submission()
    report.print(source.describe(submission))
    return submission


def _await_claim(url: str, report: Report, options: Options, left_out: dict[str, str]) -> Exit:
    """Say where to write the claim of a patch that the portal has kept."""
    wait = "Nothing is run until it has a claim"
    report.print(f"\nThe portal has the patch. {wait}. Write that at {url}\nThen run this again to follow the review.")
    if options.before or options.after:
        report.print("Your own results are attached then.")
    if options.summary:
        options.summary.write_text(f"**Headroom has this patch.** {wait}: [write it here]({url}).\n", encoding="utf-8")
    if options.as_json:
        rungs = [{"name": name, "status": "pending", "summary": "Not run yet."} for name in RUNGS]
        state = {"review": None, "verdict": "incomplete", "run": "waits_for_claim", "is_finished": True, "url": url}
        untimed = {"unchecked": f"{wait}.", "baseline": "Nothing was timed.", "gain": None}
        print(json.dumps(state | untimed | {"rungs": rungs, "left_out": left_out}))
    return Exit.NOTHING_FAILED if options.no_wait else Exit.UNDECIDED


def _upload(portal: ApiClient, submission: Submission, number: int | None, options: Options) -> Result:
    files, link = {"files": dict(submission.files)}, {"pull_request": options.pull_request}
    if number is None:
        review = portal.post("reviews", files | link)
        return dict(portal.get(f"reviews/{review['id']}/revisions/1"))
    path = f"reviews/{number}"
    if options.pull_request:
        portal.put(f"{path}/pull-request", link)
    latest = portal.get(path)["latest"]
    if latest and latest["submission"] == submission.digest:  # A CI job that is run again follows the same revision.
        return dict(portal.get(f"{path}/revisions/{latest['number']}"))
    return dict(portal.post(f"{path}/revisions", files))


def _follow(portal: ApiClient, result: Result, report: Report, options: Options) -> Result:
    started = answered = active = time.monotonic()
    while True:
        report.progress(result)
        now = time.monotonic()
        active = active if result["run"] in ("waits_for_gpu", "waits_for_engine") else now
        if result["is_finished"]:
            return result
        if now - active >= _GPU_GRACE_SECONDS and not options.require:
            if any((rung["name"], rung["status"]) == (FIRST_COMPARISON, "pending") for rung in result["rungs"]):
                result = result | {"unchecked": "No value was compared with the reference. No runner has taken it."}
            report.print("Nothing has failed so far, and the review stays queued. To wait, use --require eligible.")
            return result
        if now - started >= options.timeout:
            report.print(
                f"No verdict after {options.timeout:g} s. The run goes on: follow it with --review {result['review']}."
            )
            return result | {"timed_out": True}
        time.sleep(_POLL_SECONDS)
        try:
            result, answered = portal.get(f"reviews/{result['review']}/revisions/{result['number']}"), now
        except Unavailable:
            if now - answered > _OUTAGE_SECONDS:
                raise


def _refused_at_manifest(problem: str) -> Result:
    """Describe a submission that the portal refused, as `verify` would. No review is made of it."""
    rungs = [{"name": name, "status": "skipped", "summary": "Not run: manifest failed."} for name in RUNGS]
    rungs[0] |= {"status": "fail", "summary": problem}
    untimed = {"unchecked": "", "baseline": NO_MANIFEST, "gain": None}
    return {"review": None, "verdict": "rejected", "run": "done", "is_finished": True, "rungs": rungs} | untimed


def _exit_status(result: Result, options: Options) -> Exit:
    if result["verdict"] == "rejected" and result["is_finished"]:
        return Exit.REJECTED
    if result.get("timed_out") or result["run"] in ("cancelled", "held"):
        return Exit.UNDECIDED
    if result["verdict"] == "invalid" or result["run"] == "given_up":
        return Exit.INVALID
    is_unchecked = result.get("unchecked") and not options.no_wait
    return Exit.UNDECIDED if is_unchecked or options.require not in (None, result["verdict"]) else Exit.NOTHING_FAILED
