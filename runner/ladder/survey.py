"""Surveys a head: where the time of a step goes, and how much each operator could still gain."""

import time
import traceback
from collections.abc import Callable
from contextlib import closing

from kernels.heads import Head
from runner.hardware import machine
from runner.ladder.engines import Samples, engine_for
from runner.results.breakdown import Survey
from runner.sandbox.children import Children
from runner.system.errors import CannotJudge, InfrastructureError


def run(head: Head, progress: Callable[[str], None] = lambda doing: None) -> Survey:
    """Measure the head in its target's engine. An error becomes the survey's `problem`."""
    started, environment = time.monotonic(), machine.environment(head.target.hardware)
    breakdown, samples, problem = None, Samples(), ""
    try:
        measure = engine_for(head.target).survey
        if not (measure and head.target.has_engine and environment.hardware == head.target.hardware.kind):
            raise InfrastructureError(f"This runner cannot serve {head.target.name}.")
        with closing(Children(machine.device_of(environment))) as children:
            breakdown = measure(head, children, progress, samples).model_copy(update={"device": environment.device})
    except CannotJudge as reason:
        problem = str(reason)
    except InfrastructureError as error:
        problem = f"{error}\n\n{error.detail}".strip()
    except Exception:
        problem = f"The runner broke.\n\n{traceback.format_exc()}"
    seconds = round(time.monotonic() - started, 2)
    return Survey(
        head=head.name, seconds=seconds, environment=environment, breakdown=breakdown, problem=problem, samples=samples
    )
