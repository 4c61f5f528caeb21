"""Runs the rungs in order, and yields the evidence of each."""

import os
import secrets
import time
import traceback
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

import torch

from kernels.heads import Head
from kernels.submission import Submission
from kernels.targets import Target
from runner.ladder.context import LadderRun
from runner.ladder.engines import EngineSpec, engine_for
from runner.ladder.rungs import LADDER, RUNG_SPECS, RUNGS, TIMED_RUNGS
from runner.results.evidence import Evidence, Outcome, Status
from runner.results.ladder import Rung
from runner.system.errors import CannotJudge, Failure, InfrastructureError, ReferenceUnavailable, Rejection

_PRESTART_RUNG, _PRESTART_CORES = "boundaries", 8
"""A machine with this many cores lets the engines import from this rung on, while the kernel is still checked."""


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
    engine, stopped = engine_for(target, submission), ""
    should_prestart = through in TIMED_RUNGS and (os.cpu_count() or 1) >= _PRESTART_CORES
    with closing(engine.run(submission, target, seed, progress, cache, head)) as run:
        for rung in RUNGS[RUNGS.index(first) :]:
            if rung == _PRESTART_RUNG and should_prestart and not stopped:
                run.prestart_engines()
            started = time.monotonic()
            outcome = Outcome(status=Status.SKIPPED, summary=stopped) if stopped else _evaluate(rung, engine, run)
            yield _evidence(rung, outcome, run, time.monotonic() - started)
            if outcome.status in (Status.FAIL, Status.INVALID):
                stopped = f"Not run: {rung} {'failed' if outcome.status is Status.FAIL else 'was invalid'}."
            elif rung == through and not stopped:
                stopped = f"Not run: asked to stop after {rung}."


def _evaluate(rung: Rung, engine: EngineSpec, run: LadderRun) -> Outcome:
    """Run one rung, and turn any error that ends it into its outcome."""
    try:
        if evaluate := engine.rungs.get(rung, RUNG_SPECS[rung].evaluate):
            return evaluate(run)
        raise CannotJudge(f"{run.target.engine_label} has no {rung} rung.")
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


def _evidence(rung: Rung, outcome: Outcome, run: LadderRun, seconds: float) -> Evidence:
    return Evidence(
        **dict(outcome),
        rung=rung,
        ladder=LADDER,
        submission=run.submission.digest,
        target=run.target.name,
        head=run.head.name if run.head else run.target.first_head,
        seed=run.seed,
        seconds=round(seconds, 2),
        environment=run.environment,
    )
