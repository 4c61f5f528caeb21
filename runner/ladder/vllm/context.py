"""What the timed rungs share on a vLLM target. The rungs before them are those of any kernel."""

from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from runner.correctness.candidate import Candidate
from runner.engine.vllm import installation
from runner.ladder.context import LadderRun
from runner.results.evidence import TIMED_RUNGS, Outcome, Rung
from runner.sandbox.process import Child
from runner.system.errors import CannotJudge, InfrastructureError

if TYPE_CHECKING:
    from runner.benchmark.vllm_servers import VllmServers


class VllmRun(LadderRun):
    harness: Child
    """Runs the kernel alone, on the calls that vLLM made. It is paused meanwhile."""
    launches: set[str]
    """The names of the submission's own kernels."""

    def judge_rung(self, rung: Rung) -> Outcome:
        if rung not in TIMED_RUNGS:
            return super().judge_rung(rung)
        self.require_a_seat()
        if rung == "serving":
            self.sides.replace_profiled()
            return super().judge_rung(rung)
        outcome: Outcome = import_module(f"{__package__}.{rung}").evaluate(self)
        return outcome

    def start_arms(self) -> None:
        with suppress(CannotJudge, InfrastructureError, OSError):
            _ = self._servers

    @cached_property
    def sides(self) -> "VllmServers":
        """Started. While they load, the kernel is loaded alone too, and the names of its launches are learnt."""
        servers = self._servers
        self.children.end(*servers.hosts)
        servers.release()
        self.harness = self._harness().load()
        self.launches = self._launches(self.harness)
        self.harness.pause()
        servers.wait()
        worker = servers.worker(servers.candidate)
        if reason := worker.unbuilt.get(self.manifest.operator):
            raise InfrastructureError(f"The kernel does not build in vLLM's environment: {reason}")
        servers.record(on=False)
        return servers

    def require_a_seat(self) -> None:
        """That vLLM has no place for a kernel is nothing that its author could mend."""
        if reason := self.sides.worker(self.sides.candidate).unseated.get(self.manifest.operator):
            raise CannotJudge(f"{self.manifest.operator} has no seat in vLLM {self.sides.engine.version}: {reason}.")

    def candidate_in(self, harness: Child) -> Candidate:
        return Candidate(harness, harness, self.checker, self.planner)

    @cached_property
    def _servers(self) -> "VllmServers":
        self.require_an_engine()
        installed = installation.find(self.device)
        from runner.benchmark.vllm_servers import VllmServers  # It imports transformers, which takes seconds.

        return VllmServers(self.head_or_first, self.submission, installed, self.children, self.progress)

    def _launches(self, harness: Child) -> set[str]:
        cases = filter(self.planner.judges, self.planner.served())
        return {name for case in cases for name in self.candidate_in(harness).observe(case)[0].trace.launches}

    def close(self) -> None:
        vars(self).pop("_servers", None)
        super().close()
