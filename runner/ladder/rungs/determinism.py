"""Repeats are bit-identical, where promised. On a GPU they also hold under load, and when replayed from a graph."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from kernels.cases import Case
from runner.benchmark.timing import Staged
from runner.correctness.candidate import OUT_OF_REACH, Candidate, attributed_to
from runner.ladder.context import LadderRun
from runner.results.evidence import Outcome, Status
from runner.sandbox.messages import unpack
from runner.system.errors import CannotJudge, ReferenceUnavailable, WrongValues

_ELEMENTS = 2**22
"""Large cases are repeated less, down to twice."""
_UNDER_LOAD = 60


def evaluate(run: LadderRun) -> Outcome:
    candidate, on_gpu = run.candidate, run.device == "cuda"
    served, calls = run.planner.served(), 0
    for case in filter(run.planner.judges, run.planner.parity()):
        with suppress(ReferenceUnavailable):
            first, repeats = check(candidate, case)
            calls += repeats
            if on_gpu and case in served:
                _under_load(run, case, first)
                _from_a_graph(run, case)
                _launched_early(run, case)
                calls += _UNDER_LOAD
    if not calls:
        raise CannotJudge(OUT_OF_REACH)
    unjudged = ["races, because the interpreter runs one program at a time"] * candidate.is_interpreted
    if racecheck := run.sanitizers.get("racecheck"):
        oracle = run.checker.oracle
        unjudged += racecheck.check(oracle, run.planner.sanitized(oracle.contract.edge_sizes(run.target)))
    found = "bit-identical" if run.manifest.envelope.deterministic else "right; identical bits are not promised"
    summary = f"{calls} repeats were {found}." + " It is right when replayed from a CUDA graph." * on_gpu
    return Outcome(status=Status.PASS, summary=summary, unjudged=unjudged)


def check(candidate: Candidate, case: Case) -> tuple[Sequence[Tensor], int]:
    """The first outputs, and how many repeats were held against them."""
    first = candidate.observe(case)[1]
    candidate.checker.check_values(case, first)
    most = 2 if candidate.is_interpreted or candidate.checker.oracle.device == "cuda" else 20
    repeats = min(max(_ELEMENTS // candidate.planner.spec.elements(case.dims), 2), most)
    for _ in range(repeats):
        _compare(candidate, case, first, candidate.observe(case)[1])
    return first, repeats


def _compare(candidate: Candidate, case: Case, first: Sequence[Tensor], again: Sequence[Tensor]) -> None:
    if candidate.checker.envelope.deterministic:
        candidate.checker.check_identical(case, first, again)
    else:
        candidate.checker.check_values(case, again)


def _under_load(run: LadderRun, case: Case, first: Sequence[Tensor]) -> None:
    call, tensors = run.checker.oracle.request(case)
    with attributed_to(case):
        reply = run.harnesses[0].call("stress", tensors, call=call.model_dump(), repeats=_UNDER_LOAD)
    _compare(run.candidate, case, first, unpack(reply.tensors))


def _from_a_graph(run: LadderRun, case: Case) -> None:
    staged = Staged(run.harnesses[0], run.checker, case, slot=0, calls=1)
    fresh = staged.refill("replayed from a CUDA graph with new inputs")
    staged.clock(1)
    try:
        staged.check(fresh)
    except WrongValues as rejection:
        problem = "It is wrong when replayed from a CUDA graph: is it launched on torch's current stream?"
        raise WrongValues(rejection.failure.model_copy(update={"problem": problem})) from None


def _launched_early(run: LadderRun, case: Case) -> None:
    """Programmatic dependent launch begins with the H100."""
    if torch.cuda.get_device_capability() < (9, 0):
        return
    fresh = replace(case, name=f"{case.name}, behind a kernel that is still writing its inputs")
    call, tensors = run.checker.oracle.request(fresh)
    with attributed_to(fresh):
        reply = run.harnesses[0].call("run_with_late_inputs", tensors, call=call.model_dump())
    try:
        run.checker.check_values(fresh, unpack(reply.tensors))
    except WrongValues as rejection:
        problem = "It is wrong while the kernel before it still runs: does every load come after its gdc_wait?"
        raise WrongValues(rejection.failure.model_copy(update={"problem": problem})) from None
