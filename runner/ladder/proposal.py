"""Looks for a narrower envelope after a check has failed, and proposes it only if the rungs then pass."""

import logging
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from kernels.cases import Case
from kernels.envelope import Envelope
from kernels.envelope_text import with_envelope
from kernels.manifest import MANIFEST
from kernels.narrowing import Narrower
from kernels.patches import PatchManifest
from runner.ladder.context import LadderRun
from runner.ladder.rungs import RUNG_SPECS, RUNGS
from runner.results.evidence import EnvelopeProposal, Outcome, Status
from runner.results.ladder import Rung
from runner.system.errors import CallRaised, CannotJudge, DoesNotFit, ReferenceUnavailable, Rejection, WrongValues

logger = logging.getLogger(__name__)

_FIRST, _LAST = "build", "determinism"
"""The rungs that call the kernel."""
_MOST_CHANGES = 16
_SECONDS = 600
_HUNG = "did not answer within"


class _GiveUp(Exception):
    """The search has taken too long, or the kernel hangs, so that each further try would take a time limit."""


def propose(run: LadderRun, rung: Rung, outcome: Outcome, through: Rung) -> EnvelopeProposal | None:
    """Return an envelope within which the rungs pass as far as `through`. This ends the run's processes."""
    failure = outcome.failure
    calls_the_kernel = RUNGS.index(_FIRST) <= RUNGS.index(rung) <= RUNGS.index(_LAST)
    if not (calls_the_kernel and outcome.status is Status.FAIL and failure and failure.case):
        return None
    if isinstance(run.manifest, PatchManifest) or run.manifest.is_change or _HUNG in failure.problem:
        return None
    rungs = RUNGS[RUNGS.index(_FIRST) : min(RUNGS.index(through), RUNGS.index(_LAST)) + 1]
    try:
        with closing(_Search(run, rungs)) as search:
            return search.from_failure(failure.case)
    except (_GiveUp, Rejection, CannotJudge):
        return None
    except Exception:  # The rejection stands, with or without a proposal.
        logger.warning("The search for a narrower envelope broke off.", exc_info=True)
        return None


class _Search:
    def __init__(self, run: LadderRun, rungs: tuple[Rung, ...]) -> None:
        self._first, self._rungs = run, rungs
        self._run = run
        """The run's envelope admits every case that is still to be tried."""
        self._results: dict[str, bool | None] = {}
        self._may_have_died = True
        self._deadline = time.monotonic() + _SECONDS
        self._cleanup = ExitStack()

    def from_failure(self, failed: str) -> EnvelopeProposal | None:
        manifest, left_out = self._run.manifest, list[str]()
        case = self._after_failure(failed)
        while case and len(left_out) < _MOST_CHANGES:
            self._run.progress(f"looking for an envelope without {case}")
            planner = replace(self._run.load_planner(), envelope=manifest.envelope)
            if not (envelope := Narrower(manifest, planner, self._passes).without(case)):
                return None
            manifest = manifest.model_copy(update={"envelope": envelope})
            left_out.append(str(case))
            if case := self._next_failure(envelope):
                continue
            outcome = self._confirm(envelope)
            if outcome.status is Status.PASS:
                found = {"through": self._rungs[-1], "is_interpreted": self._run.is_interpreted}
                return EnvelopeProposal(envelope=envelope, left_out=left_out, **found)
            case = self._after_failure(outcome.failure.case) if outcome.failure else None
        return None

    def close(self) -> None:
        self._cleanup.close()

    def _after_failure(self, failed: str) -> Case | None:
        """Note the cases that the run has passed, and return the one that ended it."""
        candidate, self._may_have_died = self._run.load_candidate(), True
        self._results |= dict.fromkeys(candidate.passed, True)
        return candidate.called.get(failed)

    def _next_failure(self, envelope: Envelope) -> Case | None:
        """Try the fixed cases that are new in this envelope, which is quicker than to run the rungs again."""
        planner = replace(self._run.load_planner(), envelope=envelope)
        cases = planner.parity()
        if "boundaries" in self._rungs:
            cases += planner.boundaries(self._run.load_checker().oracle.contract.edge_sizes(planner.target))
        inside = (case for case in cases if case.is_inside(envelope) and not case.same_buffers)
        return next((case for case in inside if self._passes(case) is False), None)

    def _confirm(self, envelope: Envelope) -> Outcome:
        """Run the rungs in new processes and on new values, as a new revision would. Return the last outcome."""
        self._restart(envelope, self._run.seed + 1)
        for rung in self._rungs:
            self._run.progress(f"trying {rung} with a narrower envelope")
            evaluate = RUNG_SPECS[rung].evaluate
            assert evaluate
            try:
                outcome = evaluate(self._run)
            except Rejection as rejection:
                outcome = Outcome.rejected(rejection)
            if outcome.status is not Status.PASS:
                break
        return outcome

    def _restart(self, envelope: Envelope, seed: int) -> None:
        first = self._first
        files = {**first.submission.files, MANIFEST: with_envelope(first.submission.files[MANIFEST], envelope)}
        self._run.children.end()
        submission = replace(first.submission, files=files)
        self._run = replace(first, submission=submission, seed=seed, cache=first.children.cache)
        self._cleanup.callback(self._run.close)
        self._may_have_died = False

    def _passes(self, case: Case) -> bool | None:
        if repr(case) not in self._results:
            if time.monotonic() > self._deadline:
                raise _GiveUp
            self._results[repr(case)] = self._try(case) if self._run.load_planner().can_judge(case) else None
        return self._results[repr(case)]

    def _try(self, case: Case) -> bool | None:
        if self._may_have_died and not self._is_sound():
            self._restart(self._run.manifest.envelope, self._run.seed)
        self._may_have_died, candidate = False, self._run.load_candidate()
        try:
            candidate.check_case(replace(case, same_buffers=False))
        except (WrongValues, CallRaised):
            return False
        except Rejection as rejection:
            if _HUNG in str(rejection):
                raise _GiveUp from None
            self._may_have_died = True
            return False
        except (CannotJudge, DoesNotFit, ReferenceUnavailable):
            return None
        except (ArithmeticError, LookupError, ValueError, RuntimeError):  # The case's values need other sizes.
            return None
        return True

    def _is_sound(self) -> bool:
        """Return whether the kernel's process still answers. A crash or a fault on the device ends it."""
        with suppress(Exception):
            for harness in self._run.start_harnesses():
                harness.call("synchronize")
            return True
        return False
