"""The commands that need no portal, one module each. None of them imports torch before its arguments are checked."""

from collections.abc import Sequence

from runner.cli.tree import Entry, LazyGroup, run
from runner.system.home import make_private

KERNEL_COMMANDS = {
    "new": Entry("runner.cli.new:new", "Start a submission, or an adapter to a function of yours."),
    "verify": Entry("runner.cli.verify:verify", "Run the checks on a submission, with no portal."),
    "import": Entry("runner.cli.importing:import_", "Convert a KernelBench or FlashInfer Trace solution."),
    "profile": Entry("runner.cli.profile:profile", "Break down a PyTorch trace, or CSV from nsys or ncu."),
    "target": Entry("runner.cli.target:target", "Make a target of a model's config."),
    "package": Entry("runner.cli.package:package", "Make a downloaded baseline into a wheel."),
}
MACHINE_COMMANDS = {
    "runner": Entry("runner.cli.runner:runner", "Take jobs from a portal on another machine."),
    "engine": Entry("runner.cli.engine:engine", "Add an engine, such as vLLM, to this machine."),
    "environment": Entry("runner.cli.environment:environment", "Offer kernels their compiled dependencies."),
    "controls": Entry("runner.cli.controls:controls", "Test the checks themselves, on every operator."),
}
COMMANDS = KERNEL_COMMANDS | MACHINE_COMMANDS


def main(program: str, arguments: Sequence[str]) -> int:
    """Run one of these commands in this process, and return its exit status."""
    make_private()
    return run(LazyGroup(sections={"Commands": COMMANDS}), program, arguments)
