"""How submissions are judged in each engine: one folder each, named as targets name the engine.

A folder's `spec.py` declares `ENGINE = EngineSpec(...)`. `patched` is for any engine that is built with a patch.
Code that only installs or drives an engine lies in `runner.engine`, a layer that knows nothing of judging.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kernels.patches import PatchManifest
from kernels.targets import ENGINES, TRANSFORMERS

if TYPE_CHECKING:  # Children import this package too, for their handlers.
    from kernels.heads import Head
    from kernels.submission import Submission
    from kernels.targets import Target
    from runner.ladder.context import LadderRun
    from runner.results.breakdown import StepBreakdown
    from runner.results.evidence import Outcome
    from runner.results.ladder import Rung
    from runner.sandbox.children import Children

Samples = dict[str, list[float]]


@dataclass(frozen=True)
class EngineSpec:
    """All that the ladder and the survey know of an engine."""

    run: type[LadderRun]
    """Starts the engine's two sides."""
    rungs: Mapping[Rung, Callable[[Any], Outcome]]
    """The functions that this engine uses in place of the rungs' own. Each is given an instance of `run`."""
    survey: Callable[[Head, Children, Callable[[str], None], Samples], StepBreakdown] | None = None
    """Measures a step of the head, and adds its raw samples to the dictionary."""


def engine_for(target: Target, submission: Submission | None = None) -> EngineSpec:
    """Return the engine that judges a submission, or that serves a target's head.

    A kernel that is sent to a target for another engine's patches gets the default engine, and fails at `manifest`.
    """
    if submission and isinstance(submission.manifest, PatchManifest):
        name = "patched"
    else:
        name = target.engine_name if target.engine_name in ENGINES else TRANSFORMERS
    spec: EngineSpec = import_module(f"{__name__}.{name}.spec").ENGINE
    return spec
