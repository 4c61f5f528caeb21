"""The rungs, one module each. A module is named after its rung and declares `RUNG = RungSpec(...)`. Nothing lists it.

The portal imports these modules for their declarations. So they import torch, and code that needs it, only inside
their functions.
"""

import pkgutil
from collections.abc import Mapping
from importlib import import_module

from runner.ladder.rung import RungSpec
from runner.results.ladder import CHECKS_VERSION, Ladder, Rung


def _find_rungs() -> dict[Rung, RungSpec]:
    found = {each.name: import_module(f"{__name__}.{each.name}").RUNG for each in pkgutil.iter_modules(__path__)}
    return dict(sorted(found.items(), key=lambda pair: (pair[1].is_timed, pair[1].position)))


RUNG_SPECS: Mapping[Rung, RungSpec] = _find_rungs()
LADDER = Ladder(
    rungs=tuple(RUNG_SPECS), check_count=sum(not spec.is_timed for spec in RUNG_SPECS.values()), version=CHECKS_VERSION
)
"""The ladder of new runs. Stored evidence is judged by the ladder that it names."""
RUNGS, TIMED_RUNGS = LADDER.rungs, LADDER.timed
