"""The rungs that a run had to pass, and their version. Evidence carries both, so no stored verdict ever changes."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, model_validator

from runner.system.records import Record

Rung = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
"""The name of a rung."""

CHECKS_VERSION = 2
"""Raise it when the rungs come to catch more. Open revisions must then be run again before they can be accepted."""

_FIRST_CHECKS = ("manifest", "build", "dispatch", "parity", "boundaries", "numerics", "determinism", "controls")
_FIRST_TIMED = ("microbenchmark", "integration", "serving")


class Ladder(Record):
    """The rungs in order: first the checks, and then the timed rungs."""

    rungs: tuple[Rung, ...] = Field(max_length=100)
    check_count: int = Field(ge=0)
    version: int = Field(1, ge=1)
    """The version of the checks that the rungs make. A later one is stronger."""

    @property
    def checks(self) -> tuple[Rung, ...]:
        """The rungs whose results still hold when the head moves."""
        return self.rungs[: self.check_count]

    @property
    def timed(self) -> tuple[Rung, ...]:
        """The rungs whose results depend on the head."""
        return self.rungs[self.check_count :]

    @model_validator(mode="after")
    def _extends_the_first_ladder(self) -> Self:
        """Rungs are only ever added, so no record can claim that it had fewer to pass than the first ladder has."""
        if not (set(self.checks) >= set(_FIRST_CHECKS) and set(self.timed) >= set(_FIRST_TIMED)):
            raise ValueError(f"must have the checks {', '.join(_FIRST_CHECKS)}, and then {', '.join(_FIRST_TIMED)}")
        if (self.rungs[0], self.rungs[-1]) != ("manifest", "serving") or len(set(self.rungs)) < len(self.rungs):
            raise ValueError("must begin with manifest, end with serving, and have no rung twice")
        return self


FIRST_LADDER = Ladder(rungs=_FIRST_CHECKS + _FIRST_TIMED, check_count=len(_FIRST_CHECKS))
"""The ladder of evidence that was stored before evidence named its own. A new rung is not added here."""


def merged(ladders: Iterable[Ladder]) -> tuple[Rung, ...]:
    """Return every rung that any of the ladders has, in the order of the longest."""
    longest_first = sorted(ladders, key=lambda ladder: -len(ladder.rungs))
    return tuple(dict.fromkeys(rung for ladder in longest_first for rung in ladder.rungs))
