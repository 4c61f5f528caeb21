"""The ladder: every rung in order, each leaving evidence."""

import os
import secrets
import time
import traceback
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

import torch

from kernels.heads import Head
from kernels.patches import PatchManifest
from kernels.submission import Submission
from kernels.targets import Target
from runner.ladder.context import LadderRun
from runner.ladder.vllm.context import VllmRun
from runner.results.evidence import RUNGS, TIMED_RUNGS, Evidence, Outcome, Rung, Status
from runner.system.errors import CannotJudge, Failure, InfrastructureError, ReferenceUnavailable, Rejection

_SPARE_CORES = 8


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
) -> Generator[Evidence]:
    """Yield the evidence of every rung from `first` on. Those after a failure, or after `through`, are skipped.

    Compiled code is thrown away afterwards, unless a `cache` is given. It must not be shared between submissions.
    """
    seed = secrets.randbits(48) if seed is None else seed
    torch.set_num_threads(1)  # Spare threads spin between small operations, on the cores that the children need.
    stopped = ""
    with closing(_run_class(submission, target)(submission, target, seed, progress, cache, head)) as run:
        for rung in RUNGS[RUNGS.index(first) :]:
            if (
                rung == "boundaries"
                and through in TIMED_RUNGS
                and not stopped
                and (os.cpu_count() or 1) >= _SPARE_CORES
            ):
                run.start_arms()
            started = time.monotonic()
            outcome = Outcome(status=Status.SKIPPED, summary=stopped) if stopped else _attempt(rung, run)
            yield Evidence(
                **dict(outcome),
                rung=rung,
                submission=submission.digest,
                target=target.name,
                head=head.name if head else target.first_head,
                seed=seed,
                seconds=round(time.monotonic() - started, 2),
                environment=run.environment,
            )
            if outcome.status in (Status.FAIL, Status.INVALID):
                stopped = f"Not run: {rung} {'failed' if outcome.status is Status.FAIL else 'was invalid'}."
            elif rung == through and not stopped:
                stopped = f"Not run: asked to stop after {rung}."


def _run_class(submission: Submission, target: Target) -> type[LadderRun]:
    if not isinstance(submission.manifest, PatchManifest):
        return VllmRun if target.seats_in_vllm else LadderRun
    from runner.ladder.patches.context import PatchRun  # It imports transformers, which takes seconds.

    return PatchRun


def _attempt(rung: Rung, run: LadderRun) -> Outcome:
    try:
        return run.judge_rung(rung)
    except CannotJudge as reason:
        return Outcome(status=Status.SKIPPED, summary=str(reason))
    except ReferenceUnavailable as reason:
        return Outcome(status=Status.SKIPPED, summary=f"The author's reference has no answer here: {reason}.")
    except Rejection as rejection:
        return Outcome(status=Status.FAIL, summary=str(rejection), failure=rejection.failure)
    except InfrastructureError as error:
        return _invalid(str(error), error.detail)
    except Exception as error:
        return _invalid(f"The runner broke: {error!r}", traceback.format_exc())


def _invalid(problem: str, detail: str) -> Outcome:
    return Outcome(status=Status.INVALID, summary=problem, failure=Failure(problem=problem, detail=detail))
