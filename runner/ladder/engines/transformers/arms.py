"""The children that serve the model, one for the head and one for the candidate. Each is paused between requests."""

from collections.abc import Callable
from importlib.metadata import version

from kernels.heads import Head
from kernels.submission import Submission
from kernels.targets import TRANSFORMERS, dump_target
from runner.benchmark.scenario import Side
from runner.benchmark.sides import shared_core
from runner.correctness.fidelity import Teacher
from runner.engine.hub import fetch_weights, folders_to_read
from runner.export.wheel import package_of, why_no_seat
from runner.results.evidence import Engine, Roofline
from runner.sandbox.children import Children
from runner.sandbox.process import Child
from runner.system.errors import CannotJudge, InfrastructureError, Rejection
from runner.system.once import once

_HANDLER = f"{__package__}.arm:Arm"
_COMPILING_SECONDS = 600
_HEAD_SECONDS = 1800
"""The limit is generous, since nothing says beforehand how long the head needs for a target's longest request."""


class Arms:
    """Making this starts the children, which then import. They load the model at the first call that needs it."""

    def __init__(
        self, head: Head, submission: Submission | None, children: Children, progress: Callable[[str], None]
    ) -> None:
        if submission and (why := why_no_seat(submission.manifest.spec)):
            raise CannotJudge(f"{submission.manifest.operator} cannot be served by transformers, as {why}.")
        self._siblings, self._progress = children, progress
        self._head, self._submission, self._device = head, submission, children.device
        self._target = head.target
        self._weights = fetch_weights(self._target.model)
        readable = folders_to_read(self._weights)
        self._children = [children.spawn(_HANDLER, readable=readable)]
        if submission:
            self._children.append(children.spawn(_HANDLER, readable=readable, compiles=True))

    def wait_for_imports(self) -> None:
        for child in self._children:
            child.call("ping")

    @once
    def load(self) -> list[Child]:
        """Load the model in both children at once, and wait for both. Return the head's, then the candidate's."""
        self._siblings.end(*self._children)  # Nothing of the kernel's may be running while the head is timed.
        self._progress("starting the engines")
        core = shared_core(self._device)
        heads = [self._head, *([self._head.accepting(self._submission)] if self._submission else [])]
        for child, head in zip(self._children, heads, strict=True):
            package, site = package_of(head), child.scratch / "site"
            package.install(site)
            child.extra_seconds = _COMPILING_SECONDS * self._target.compiles
            child.send(
                "load_model",
                target=dump_target(self._target),
                weights=self._weights and str(self._weights),
                core=core,
                site=str(site),
                package=package.module,
                accepted=len(self._head.kernels),
            )
        self._children[0].extra_seconds = _HEAD_SECONDS
        if self._submission and self._device == "cuda":
            self.load_teacher()  # The children are loading meanwhile.
        for child in self._children:
            child.receive()
        if self._submission:
            manifest = self._submission.manifest.to_toml()
            self._children[0].call("prepare", target=dump_target(self._target), manifest=manifest)
            self._children[1].prepare(self._submission, self._target).load()
        for child in self._children:
            child.pause()
        return self._children

    @once
    def open_head(self) -> Side:
        return self._open(self.load()[0], "head", self._target.compiles)

    @once
    def open_candidate(self) -> Side:
        return self._open(self.load()[1], "candidate", self._target.compiles)

    @property
    def engine(self) -> Engine:
        target, on_gpu = self._target, self._device == "cuda"
        settings = [
            "continuous batching",
            "CUDA graphs" if on_gpu else "one CPU thread",
            *["torch.compile"] * target.compiles,
            f"torch's {'flash attention' if on_gpu else 'SDPA'} registered as its paged attention",
            *[f"{'cuBLAS' if on_gpu else 'float32'} for FP8 in place of the Hub's kernels"] * target.fp8_activations,
        ]
        return Engine(name=TRANSFORMERS, version=version("transformers"), settings=", ".join(settings))

    @property
    def description(self) -> str:
        return f"transformers {self.engine.version} with {self.engine.settings}"

    def open_with_compile_switched(self) -> Side:
        """Open the head with torch.compile if the target does not use it, and without if it does."""
        return self._open(self.load()[0], "switched", not self._target.compiles)

    def open_without(self, operator: str, *, everywhere: bool) -> Side:
        """Open the head with an operator ablated, at every shape or at those that the submission covers."""
        side = Side(self.load()[0], f"without {operator}{' everywhere' * everywhere}")
        side.call("open_without", operator=operator, ablation=self._target.share_method, everywhere=everywhere)
        return side

    def measure_roofline(self) -> Roofline:
        with self.load()[0].resumed():
            return Roofline.model_validate(self.load()[0].call("roofline").result)

    @once
    def load_teacher(self) -> Teacher:
        from runner.engine import model  # transformers takes seconds to import, and most runs end sooner.

        return Teacher(model.build(self._target, self._device, self._weights))

    def _open(self, child: Child, name: str, compiles: bool) -> Side:
        side = Side(child, name)
        try:
            side.call("open", compiles=compiles)
        except Rejection as rejection:  # Opening an engine runs no kernel, so this is not the author's fault.
            raise InfrastructureError(f"The engine did not start: {rejection}", rejection.failure.detail) from None
        return side
