"""Runs the rungs in order, and yields the evidence of each."""

import logging
import os
import secrets
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import torch

from kernels.checked import CheckedRange
from kernels.heads import Head
from kernels.manifest import MISSING_CLAIM
from kernels.own_base import judged_against, judged_on
from kernels.submission import Submission
from kernels.targets import CPU, Target
from runner.ladder import changes
from runner.ladder.context import LadderRun
from runner.ladder.engines import engine_for
from runner.ladder.proposal import propose
from runner.ladder.rungs import LADDER, RUNG_SPECS, RUNGS, TIMED_RUNGS
from runner.ladder.rungs.manifest import require_served
from runner.results.evidence import Environment, Evidence, Outcome, Status
from runner.results.ladder import Rung
from runner.results.unchecked import FIRST_COMPARISON
from runner.system.errors import (
    CannotJudge,
    Failure,
    HostFault,
    InfrastructureError,
    MissingBase,
    MissingPackage,
    ReferenceUnavailable,
    Rejection,
)
from runner.system.stalls import StallDetector

logger = logging.getLogger(__name__)

_PRESTART_RUNG, _PRESTART_CORES = "boundaries", 8
"""A machine with this many cores lets the engines import from this rung on, while the kernel is still checked."""
_STALL_SECONDS = 10
_UNKNOWN_MACHINE = Environment(hardware=CPU.kind, device="an unknown device", confinement="unknown", versions={})


def run_ladder(
    submission: Submission,
    target: Target,
    *,
    head: Head | None = None,
    first: Rung = RUNGS[0],
    through: Rung = RUNGS[-1],
    seed: int | None = None,
    progress: Callable[[str], None] = lambda doing: None,
    cache: Path | None = None,
    checked: CheckedRange | None = None,
    served_before: Sequence[Evidence] = (),
    proposes: bool = False,
) -> Generator[Evidence]:
    """Yield the evidence of every rung from `first` on. Those after a failure, or after `through`, are skipped.

    No error escapes: it becomes the outcome of a rung. Compiled code is thrown away afterwards, unless a `cache` is
    given. It must not be shared between submissions. A run that begins after the checks needs their range, `checked`.
    `serving` samples until it can tell together with `served_before`, its earlier evidence against this head.
    If it `proposes`, a failed check is followed by a search for an envelope that holds.
    """
    seed = secrets.randbits(48) if seed is None else seed
    torch.set_num_threads(1)  # Spare threads spin between small operations, on the cores that the children need.
    should_prestart = through in TIMED_RUNGS and (os.cpu_count() or 1) >= _PRESTART_CORES
    run, failed_start, stopped = None, None, ""
    with ExitStack() as cleanup:
        for rung in RUNGS[RUNGS.index(first) :]:
            started = time.monotonic()
            try:
                if stopped:
                    raise CannotJudge(stopped)
                if run is None:
                    target = judged_on(submission.manifest, target)
                    head = head and judged_against(submission.manifest, head)
                    engine = engine_for(target, submission)
                    run = engine.run(submission, target, seed, progress, cache, head, checked, served_before)
                    cleanup.callback(_close, run)
                if rung in TIMED_RUNGS and not submission.manifest.has_claim:
                    raise CannotJudge(MISSING_CLAIM if rung == TIMED_RUNGS[0] else "Not run: there is no claim.")
                if rung == _PRESTART_RUNG and should_prestart and submission.manifest.has_claim:
                    failed_start = _prestart(run)
                if failed_start and rung in TIMED_RUNGS:
                    raise failed_start
                if submission.manifest.is_change and rung not in TIMED_RUNGS:
                    outcome = _check_change(rung, run, through)
                else:
                    outcome = _evaluate(rung, run)
                if outcome.checked and outcome.status is Status.PASS:
                    run.add_checked(outcome.checked)
            except Exception as error:
                outcome = _outcome_of(error, rung, through)
            if run and proposes and (proposal := propose(run, rung, outcome, through)):
                outcome = outcome.model_copy(update={"proposal": proposal})
            yield Evidence(
                **dict(outcome),
                rung=rung,
                ladder=LADDER,
                submission=submission.digest,
                target=target.name,
                head=head.name if head else target.first_head,
                seed=seed,
                seconds=round(time.monotonic() - started, 2),
                environment=run.environment if run else _UNKNOWN_MACHINE,
            )
            stopped = stopped or _why_stop(rung, outcome, through)


def _prestart(run: LadderRun) -> Exception | None:
    """Start the engines early, and return any error. It waits for the timed rungs, as the checks can still reject."""
    try:
        run.prestart_engines()
    except Exception as error:
        return None if isinstance(error, CannotJudge) else error
    return None


def _check_change(rung: Rung, run: LadderRun, through: Rung) -> Outcome:
    def check(part: LadderRun) -> Outcome:
        try:
            return _evaluate(rung, part)
        except Exception as error:
            return _outcome_of(error, rung, through)

    if rung == RUNGS[0]:  # The target must take the change as a whole too.
        require_served(run)
    return changes.check_each(run, check)


def _evaluate(rung: Rung, run: LadderRun) -> Outcome:
    evaluate = engine_for(run.target, run.submission).rungs.get(rung, RUNG_SPECS[rung].evaluate)
    if evaluate is None:
        raise CannotJudge(f"{run.target.engine_label} has no {rung} check.")
    with closing(StallDetector()) as detector:
        outcome = Outcome.model_validate(dict(evaluate(run)))
        stall = max(detector.stalls(), default=0)
    is_too_slow = outcome.status is Status.FAIL and (outcome.operator_seconds or outcome.workloads)
    if is_too_slow and stall > _STALL_SECONDS:
        raise InfrastructureError(f"The runner stood still for {stall:.0f} s while it was timing.", outcome.summary)
    return outcome


def _outcome_of(error: Exception, rung: Rung, through: Rung) -> Outcome:
    """Turn the error that ended a rung into its outcome."""
    match error:
        case CannotJudge():
            return Outcome(status=Status.SKIPPED, summary=str(error), lacks_base=isinstance(error, MissingBase))
        case ReferenceUnavailable():
            return Outcome(status=Status.SKIPPED, summary=f"The author's reference has no answer here: {error}.")
        case Rejection():
            return Outcome.rejected(error)
        case InfrastructureError():
            failure = Failure(problem=str(error), detail=error.detail, is_host_fault=isinstance(error, HostFault))
        case _:
            failure = Failure(problem=f"The runner broke: {error!r}", detail="".join(traceback.format_exception(error)))
    # Such a run is reported as one that checked nothing. Skipped at any other rung, it would look like a success.
    checks_nothing = RUNGS.index(rung) <= RUNGS.index(FIRST_COMPARISON) <= RUNGS.index(through)
    status = Status.SKIPPED if isinstance(error, MissingPackage) and checks_nothing else Status.INVALID
    return Outcome(status=status, summary=failure.problem, failure=failure)


def _why_stop(rung: Rung, outcome: Outcome, through: Rung) -> str:
    if outcome.lacks_base:
        return "Not run: this runner cannot serve the patch's base."
    if outcome.stops_the_run:
        how = {Status.FAIL: "failed", Status.INVALID: "was invalid"}.get(outcome.status, "lacked a package")
        return f"Not run: {rung} {how}."
    return f"Not run: asked to stop after {rung}." if rung == through else ""


def _close(run: LadderRun) -> None:
    try:
        run.close()
    except Exception:  # Every rung has its evidence by now, which this does not change.
        logger.exception("The run could not be cleaned up.")
