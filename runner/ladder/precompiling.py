"""Compiles a Triton kernel for the coming cases in the background, which is most of the time that its checks take.

Triton compiles anew for each block size, dtype and alignment. The harness finds those builds in the job's cache, or
else makes them itself, so nothing that happens here can change a verdict.
"""

import os
import threading
from collections.abc import Iterator

from kernels import value_search
from kernels.cases import Case
from kernels.contract import Contract
from kernels.planner import Planner
from kernels.size_budget import budget_for
from kernels.size_search import SizeSearch
from runner.correctness.oracle import Oracle
from runner.ladder.context import LadderRun
from runner.sandbox.limits import Limits
from runner.sandbox.messages import Mode

_RESERVED_CORES = 3
"""These are for the supervisor, the harness and the sanitizer."""
_LEAST_THREADS, _MOST_THREADS = 2, 12
_SECONDS = 300
_FILE_GIBIBYTES = 1
"""The cache also counts towards the harness's limit on files, which is larger."""


def start(run: LadderRun) -> threading.Thread | None:
    """Start compiling, where that can save time. Return the thread that waits for the child."""
    manifest, threads = run.manifest, _spare_threads()
    if not threads or manifest.language != "triton" or manifest.reference or manifest.spec.transport:
        return None
    mode = Mode.COMPILE if run.is_interpreted else Mode.NATIVE
    limits = Limits(seconds=_SECONDS, file_gibibytes=_FILE_GIBIBYTES)
    child = run.spawn_with_submission("precompiler", mode, limits=limits)
    planner, contract = run.load_planner(), run.load_checker().oracle.contract

    def compile_all() -> None:
        oracle = Oracle(contract, "cpu", seed=0)  # Not the run's seed, so the child cannot work out any real input.
        calls = [oracle.request(case, uninitialised=True)[0].model_dump() for case in _coming_cases(planner, contract)]
        child.load().call("compile", calls=calls, threads=threads)

    return child.in_background(compile_all)


def _spare_threads() -> int:
    """Return how many threads may compile, or 0 if too few cores are idle for that to save time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    idle = cores - _RESERVED_CORES - int(os.getloadavg()[0])
    return min(idle, _MOST_THREADS) if idle >= _LEAST_THREADS else 0


def _coming_cases(planner: Planner, contract: Contract) -> Iterator[Case]:
    """Yield the cases that the kernel will be compiled for, in the ladder's order."""
    yield from planner.parity()
    if not planner.device_limits.is_interpreter:
        yield from filter(planner.can_judge, planner.boundaries(contract.edge_sizes(planner.target)))
        yield from (probe.case for probe in SizeSearch(planner, budget_for(planner.device_limits)).probes())
        yield from planner.numerics(contract.hard)
        yield from value_search.plan(planner, contract.domain)
