"""Starts and profiles the servers of the head and of the candidate, with the command of the engine's definition."""

from collections.abc import Callable, Sequence
from pathlib import Path

from kernels import traffic
from kernels.patches import why_needs_vllm
from kernels.targets import BLOCK_TOKENS, ELEMENT_BYTES, TEMPERATURE, TOP_P, Target
from runner.benchmark.scenario import Scenario, Side
from runner.benchmark.sides import Sides, shared_core
from runner.correctness.fidelity import Teacher
from runner.correctness.server_fidelity import GreedyTeacher, LogprobTeacher
from runner.engine import checkpoint, libraries, model
from runner.engine.hub import fetch_weights, folders_to_read
from runner.engine.patched.bases import serve_options
from runner.engine.patched.builds import Build, output_of, profiles_of
from runner.ladder.engines.vllm.servers import SLOWED_BY_A_PROFILE
from runner.results.breakdown import StepBreakdown
from runner.results.evidence import Engine
from runner.system.errors import CannotJudge, InfrastructureError
from runner.system.once import once

_PORT = 8000
"""Both servers can use one port, as each has a network of its own."""


class Servers:
    """Starts the servers of one run, which all serve one checkpoint. `builds` are the head's and the candidate's."""

    leave_room = False
    """Set if the largest cases of a contract fit beside the running servers."""

    def __init__(self, builds: Sequence[Build], target: Target, folder: Path, progress: Callable[[str], None]) -> None:
        if target.dtype not in ELEMENT_BYTES:  # Besides flags that the owner allows, no other text is run.
            raise InfrastructureError(f"{target.dtype!r} is not a dtype that can be served.")
        if obstacle := why_needs_vllm(target):
            raise CannotJudge(
                f"{target.name} waits for a runner that starts vLLM with no `serve` of its own: {obstacle}."
            )
        self._builds, self._target, self._folder, self._progress = builds, target, folder, progress
        self._definition, self._device = builds[0].definition, builds[0].children.device
        self._weights = fetch_weights(target.model)
        self._sides: list[Side] = []
        self._is_profiled = False
        folder.mkdir(exist_ok=True)

    def open_sides(self) -> Sides:
        target, definition = self._target, self._definition
        head, candidate = self._sides = self._sides or self.start(self._builds)
        decoding = "sampling" if definition.logprobs else "decoding greedily"
        description = f"{target.engine} at {target.commit[:12]}, over HTTP, {decoding}"
        engine = Engine(name=target.engine, version=target.commit, libraries=libraries.versions_in(definition.visible))
        return Sides(head, candidate, self._prepare_model, description, engine)

    def timed_sides(self) -> Sides:
        """Replace servers that a profile has slowed."""
        if self._is_profiled and self._device in SLOWED_BY_A_PROFILE:
            self.end_sides()
        return self.open_sides()

    def profile(self, scenario: Scenario, side: Side) -> tuple[float, StepBreakdown]:
        """Serve one block of the workload under the engine's own profiler. Return its seconds, and what ran."""
        folder, self._is_profiled = str(profiles_of(side.child)), True
        side.call("start_profile", folder=folder)
        block = scenario.serve_each([side], traffic.block(self._target.workload))[side]
        return block.latencies.seconds, side.child.parse(StepBreakdown, side.call("stop_profile", folder=folder))

    def end_sides(self) -> None:
        self._is_profiled = False
        while self._sides:
            self._sides.pop().child.close()

    def start(self, builds: Sequence[Build]) -> list[Side]:
        """Start servers one after the other, since an engine sizes its cache by the memory that it finds free."""
        target, definition, folder = self._target, self._definition, self._folder
        hosts = [build.spawn_host(folder, *folders_to_read(self._weights)) for build in builds]
        self._prepare_model()
        context = traffic.EngineCapacity.of(target).context + BLOCK_TOKENS  # Engines reserve a few positions.
        values = {"model": folder, "port": _PORT, "dtype": target.dtype, "context": context}
        sampling = {"temperature": TEMPERATURE, "top_p": TOP_P, "logprobs": 0}
        fields = {
            **definition.request,
            "model": str(folder),
            **(sampling if definition.logprobs else {"temperature": 0}),
        }
        core = None if "OMP_NUM_THREADS" in definition.environment else shared_core(self._device)
        command = [*definition.serve, *serve_options(definition, target)]
        for build, child in zip(builds, hosts, strict=True):
            self._progress(f"starting the {build.name}'s server")
            build.start(child, "open", command, values, port=_PORT, fields=fields, core=core)
            if (status := child.receive().result) is not None:
                problem = f"The {build.name}'s server ended as it started, with exit status {status}."
                raise child.blame(problem, detail=output_of(child))
            child.pause()
        return [Side(child, build.name) for build, child in zip(builds, hosts, strict=True)]

    @once
    def _prepare_model(self) -> Teacher:
        """Write the checkpoint, and return the teacher that holds the same weights."""
        self._progress("preparing the model")
        built = model.build(self._target, self._device, self._weights)
        checkpoint.write(built, self._target, self._weights, self._folder)
        return LogprobTeacher(built) if self._definition.logprobs else GreedyTeacher(built, self._target.dtype)
