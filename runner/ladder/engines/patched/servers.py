"""Starts and profiles the servers that were built from the head and from the candidate."""

from collections.abc import Callable, Sequence
from pathlib import Path

from kernels import traffic
from kernels.targets import BLOCK_TOKENS, ELEMENT_BYTES, TEMPERATURE, TOP_P, Target
from runner.benchmark.scenario import Block, Scenario, Side
from runner.benchmark.sides import Sides, shared_core
from runner.correctness.fidelity import Teacher
from runner.correctness.server_fidelity import GreedyTeacher, LogprobTeacher
from runner.engine import checkpoint, libraries, model
from runner.engine.hub import fetch_weights, folders_to_read
from runner.engine.patched.builds import Build, output_of, profiles_of
from runner.results.breakdown import StepBreakdown
from runner.results.evidence import Engine
from runner.system.errors import InfrastructureError
from runner.system.once import once

_PORT = 8000
"""Both servers can use one port, as each has a network of its own."""


class Servers:
    """Starts the servers of one run, which all serve one checkpoint. `builds` are the head's and the candidate's."""

    def __init__(self, builds: Sequence[Build], target: Target, folder: Path, progress: Callable[[str], None]) -> None:
        if target.dtype not in ELEMENT_BYTES:  # No other text from the portal reaches a command line.
            raise InfrastructureError(f"{target.dtype!r} is not a dtype that can be served.")
        self._builds, self._target, self._folder, self._progress = builds, target, folder, progress
        self._definition, self._device = builds[0].definition, builds[0].children.device
        self._weights = fetch_weights(target.model)
        self._sides: list[Side] = []
        folder.mkdir(exist_ok=True)

    def open_sides(self) -> Sides:
        target, definition = self._target, self._definition
        head, candidate = self._sides = self._sides or self.start(self._builds)
        decoding = "sampling" if definition.logprobs else "decoding greedily"
        description = f"{target.engine} at {target.commit[:12]}, over HTTP, {decoding}"
        engine = Engine(name=target.engine, version=target.commit, libraries=libraries.versions_in(definition.visible))
        return Sides(head, candidate, self._prepare_model, description, engine)

    def end_sides(self) -> None:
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
        for build, child in zip(builds, hosts, strict=True):
            self._progress(f"starting the {build.name}'s server")
            build.start(child, "open", definition.serve, values, port=_PORT, fields=fields, core=core)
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


def profile(scenario: Scenario, side: Side, target: Target) -> tuple[Block, StepBreakdown]:
    """Serve one block of the workload under the engine's own profiler."""
    folder = str(profiles_of(side.child))
    side.call("start_profile", folder=folder)
    block = scenario.serve_each([side], traffic.block(target.workload))[side]
    return block, side.child.parse(StepBreakdown, side.call("stop_profile", folder=folder))
