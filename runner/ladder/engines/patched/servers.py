"""Starts and profiles the servers that were built from the head and from the candidate."""

from collections.abc import Callable, Sequence
from pathlib import Path

from kernels import traffic
from kernels.targets import BLOCK_TOKENS, ELEMENT_BYTES, TEMPERATURE, TOP_P, Target
from runner.benchmark.scenario import Block, Scenario, Side
from runner.benchmark.sides import Sides, shared_core
from runner.correctness.server_fidelity import GreedyTeacher, LogprobTeacher
from runner.engine import checkpoint, model
from runner.engine.hub import fetch_weights, folders_to_read
from runner.engine.patched.builds import Build, output_of, profiles_of
from runner.results.breakdown import StepBreakdown
from runner.system.errors import InfrastructureError

_PORT = 8000
"""Both servers can use one port, as each has a network of its own."""


def start(builds: Sequence[Build], target: Target, folder: Path, progress: Callable[[str], None]) -> Sides:
    """Start the servers one after the other, since an engine sizes its cache by the memory that it finds free."""
    if target.dtype not in ELEMENT_BYTES:  # No other text from the portal reaches a command line.
        raise InfrastructureError(f"{target.dtype!r} is not a dtype that can be served.")
    definition, device = builds[0].definition, builds[0].children.device
    progress("preparing the model")
    weights = fetch_weights(target.model)
    folder.mkdir(exist_ok=True)
    hosts = [build.spawn_host(folder, *folders_to_read(weights)) for build in builds]
    built = model.build(target, device, weights)
    checkpoint.write(built, target, weights, folder)
    context = traffic.EngineCapacity.of(target).context + BLOCK_TOKENS  # Engines reserve a few positions.
    values = {"model": folder, "port": _PORT, "dtype": target.dtype, "context": context}
    sampling = {"temperature": TEMPERATURE, "top_p": TOP_P, "logprobs": 0}
    fields = {
        **definition.request,
        "model": str(folder),
        **(sampling if definition.logprobs else {"temperature": 0}),
    }
    core = None if "OMP_NUM_THREADS" in definition.environment else shared_core(device)
    for build, child in zip(builds, hosts, strict=True):
        progress(f"starting the {build.name}'s server")
        build.start(child, "open", definition.serve, values, port=_PORT, fields=fields, core=core)
        if (status := child.receive().result) is not None:
            problem = f"The {build.name}'s server ended as it started, with exit status {status}."
            raise child.blame(problem, detail=output_of(child))
        child.pause()
    teacher = LogprobTeacher(built) if definition.logprobs else GreedyTeacher(built, target.dtype)
    decoding = "sampling" if definition.logprobs else "decoding greedily"
    description = f"{target.engine} at {target.commit[:12]}, over HTTP, {decoding}"
    return Sides(Side(hosts[0], "head"), Side(hosts[1], "candidate"), lambda: teacher, description)


def profile(scenario: Scenario, side: Side, target: Target) -> tuple[Block, StepBreakdown]:
    """Serve one block of the workload under the engine's own profiler."""
    folder = str(profiles_of(side.child))
    side.call("start_profile", folder=folder)
    block = scenario.serve_each([side], traffic.block(target.workload))[side]
    return block, side.child.parse(StepBreakdown, side.call("stop_profile", folder=folder))
