"""The two running engines that a benchmark compares, whichever engine they are."""

import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass

from runner.benchmark.scenario import Side
from runner.correctness.fidelity import Teacher
from runner.results.evidence import Engine


@dataclass(frozen=True)
class Sides:
    head: Side
    candidate: Side
    load_teacher: Callable[[], Teacher]
    """Returns the float32 reference that the served tokens are checked against."""
    description: str
    engine: Engine | None = None
    """None for a patch, whose baseline is its target's commit."""


def shared_core(device: str) -> int | None:
    """Choose one core for both sides of a CPU target, so that a busy neighbour slows them alike."""
    return random.choice(list(os.sched_getaffinity(0))) if device == "cpu" and sys.platform == "linux" else None
