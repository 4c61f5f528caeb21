"""The processes that serve the model: one for the head, and one for the candidate. Each is paused between requests."""

import os
import random
import sys
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from huggingface_hub import snapshot_download

from kernels.heads import Head
from kernels.submission import Submission
from kernels.targets import TRANSFORMERS, Model, dump_target
from runner.benchmark.scenario import Side
from runner.export.wheel import package_of, why_no_place
from runner.results.evidence import Engine, Roofline
from runner.sandbox.children import Children
from runner.sandbox.process import Child
from runner.system.errors import CannotJudge, InfrastructureError, Rejection

if TYPE_CHECKING:
    from runner.correctness.fidelity import Teacher

_COMPILING_SECONDS = 600
_HEAD_SECONDS = 1800
"""Nothing says beforehand how long the head needs for a target's longest request."""


class Sides(Protocol):
    """What `serving` compares, whichever engine it is."""

    @property
    def head(self) -> Side: ...
    @property
    def candidate(self) -> Side: ...
    @property
    def teacher(self) -> "Teacher": ...
    @property
    def description(self) -> str: ...
    @property
    def engine(self) -> Engine | None: ...


class Arms:
    def __init__(
        self, head: Head, submission: Submission | None, children: Children, progress: Callable[[str], None]
    ) -> None:
        if submission and (why := why_no_place(submission.manifest.spec)):
            raise CannotJudge(f"{submission.manifest.operator} cannot be served by transformers, as {why}.")
        self._siblings, self._progress = children, progress
        self._head, self._submission, self._device = head, submission, children.device
        self._target = head.target
        self._weights = fetch_weights(self._target.model)
        # A snapshot is a folder of links into its repository's folder.
        readable = [self._weights.parent.parent] if self._weights else []
        self._children = [children.spawn("arm", readable=readable)]
        if submission:
            self._children.append(children.spawn("arm", readable=readable, compiles=True))

    def wait_for_imports(self) -> None:
        for child in self._children:
            child.call("ping")

    @cached_property
    def children(self) -> list[Child]:
        """The head's, then the candidate's. They load at the same time, and nothing is timed until both are done."""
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
            _ = self.teacher  # Meanwhile.
        for child in self._children:
            child.receive()
        if self._submission:
            manifest = self._submission.manifest.to_toml()
            self._children[0].call("prepare", target=dump_target(self._target), manifest=manifest)
            self._children[1].prepare(self._submission, self._target).load()
        for child in self._children:
            child.pause()
        return self._children

    @cached_property
    def head(self) -> Side:
        return self._open(self.children[0], "head", self._target.compiles)

    @cached_property
    def candidate(self) -> Side:
        return self._open(self.children[1], "candidate", self._target.compiles)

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

    def with_compile_switched(self) -> Side:
        return self._open(self.children[0], "switched", not self._target.compiles)

    def without(self, operator: str, *, everywhere: bool) -> Side:
        """The head with a stand-in for an operator, at every shape or at those that the submission covers."""
        side = Side(self.children[0], f"without {operator}{' everywhere' * everywhere}")
        side.call("open_without", operator=operator, stand_in=self._target.share_method, everywhere=everywhere)
        return side

    def roofline(self) -> Roofline:
        with self.children[0].resumed():
            return Roofline.model_validate(self.children[0].call("roofline").result)

    @cached_property
    def teacher(self) -> "Teacher":
        from runner.correctness import fidelity  # transformers takes seconds to import, and most climbs end sooner.
        from runner.engine import model

        return fidelity.Teacher(model.build(self._target, self._device, self._weights))

    def _open(self, child: Child, name: str, compiles: bool) -> Side:
        side = Side(child, name)
        try:
            side.call("open", compiles=compiles)
        except Rejection as rejection:  # No kernel runs in this.
            raise InfrastructureError(f"The engine did not start: {rejection}", rejection.failure.detail) from None
        return side


def shared_core(device: str) -> int | None:
    """On a CPU target all arms share one core, so that a busy neighbour slows them alike."""
    return random.choice(list(os.sched_getaffinity(0))) if device == "cpu" and sys.platform == "linux" else None


def fetch_weights(model: Model) -> Path | None:
    """The folder of the model's real weights, downloaded if need be."""
    if model.weights is None:
        return None
    try:
        return Path(snapshot_download(model.weights, allow_patterns=["config.json", "*.safetensors*"]))
    except Exception as error:  # The hub client passes on the errors of its HTTP library.
        raise InfrastructureError(f"The weights of {model.weights} could not be downloaded.", str(error)) from None
