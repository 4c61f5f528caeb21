"""A run whose timed rungs serve the model with vLLM. The rungs before them are those of any kernel."""

from collections.abc import Sequence
from dataclasses import replace

from kernels.heads import Head
from runner.benchmark import pace
from runner.benchmark.scenario import Side
from runner.benchmark.sides import Sides
from runner.correctness.candidate import Candidate
from runner.engine.vllm import installation
from runner.export.wheel import package_of
from runner.ladder import calibration
from runner.ladder.context import LadderRun
from runner.ladder.engines.vllm.servers import VllmServers
from runner.results.luck import Pace
from runner.sandbox.process import Child
from runner.system.errors import CannotJudge, InfrastructureError
from runner.system.once import once


class VllmRun(LadderRun):
    harness: Child
    """Runs the kernel in isolation, on the calls that vLLM made. It is paused until then."""
    launches: set[tuple[str, ...]]
    """What each served call launches, in order. Like `harness`, a change has this only in its parts."""
    _first_pace: Pace | None = None

    @property
    def own_kernels(self) -> set[str]:
        """The names under which the submission's launches appear in a profile."""
        return {name for part in self.parts() for call in part.launches for name in call}

    def name_of(self, part: LadderRun) -> str:
        return f"the kernel for {part.manifest.operator}" if self.manifest.is_change else "the kernel"

    def prestart_engines(self) -> None:
        self._launch_servers()

    def start_sides(self) -> Sides:
        """Replace servers that a profile has slowed. The new ones record no calls, so this comes after integration."""
        servers = self.start_seated_servers()
        servers.replace_profiled()
        return replace(servers.sides, earlier_pace=self._first_pace)

    def end_sides(self) -> None:
        self._start_servers().end()

    def start_heads(self, heads: Sequence[Head]) -> list[Side]:
        return self._start_servers().start_heads(heads)

    @once
    def start_seated_servers(self) -> VllmServers:
        """Return the running servers. Raise CannotJudge if vLLM has no seat for the kernel: no author can mend that."""
        servers = self._start_servers()
        unseated = servers.report(servers.candidate).unseated
        for operator in filter(unseated.get, self.manifest.operators):
            raise CannotJudge(f"{operator} has no seat in vLLM {servers.engine.version}: {unseated[operator]}.")
        return servers

    def isolated_candidate(self) -> Candidate:
        return Candidate(self.harness, self.harness, self.load_checker(), self.load_planner())

    @once
    def _launch_servers(self) -> VllmServers:
        for part in self.parts():
            part.require_an_engine()
        installed = installation.find(self.device)
        return VllmServers(self.head_or_first, self.submission, installed, self.children, self.progress)

    @once
    def _start_servers(self) -> VllmServers:
        """Let the servers load the model. Meanwhile, load the kernel in a harness and learn its launches' names."""
        servers = self._launch_servers()
        for part in self.parts():
            part.children.end(*servers.hosts)
        servers.give_ranges(package_of(self.head_or_first.accepting(self.submission, self.checks())))
        servers.release()
        for part, harness in [(part, part.spawn_harness()) for part in self.parts()]:
            part.harness = harness.load()
            part.launches = part._trace_launches()
            part.harness.pause()
        servers.wait()
        for reason in filter(None, map(servers.report(servers.candidate).unbuilt.get, self.manifest.operators)):
            problem = f"The kernel does not build in vLLM's environment: {reason}"
            raise servers.candidate.child.find_host_fault(problem) or InfrastructureError(problem)
        servers.record(on=False)
        if servers.will_be_replaced and calibration.wants_more_starts(self, servers.sides):
            self._first_pace = pace.of_a_pair(self.scenario, self.target, servers.sides)
        return servers

    def _trace_launches(self) -> set[tuple[str, ...]]:
        planner = self.load_planner()
        cases = filter(planner.can_judge, planner.served())
        return {tuple(self.isolated_candidate().observe(case)[0].trace.launches) for case in cases}
