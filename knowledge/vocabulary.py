"""The field's names, as `vocabulary.yaml` lists them: spellings, narrower names, hardware and families of models."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

_Name = Annotated[str, Field(pattern=r"[^\W_]", max_length=64)]
_Lists = dict[_Name, list[_Name]]


class Vocabulary(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    names: list[_Name] = []
    spellings: _Lists = {}
    narrower: _Lists = {}
    hardware: _Lists = {}
    models: dict[_Name, re.Pattern[str]] = {}

    def __hash__(self) -> int:
        """Hash by identity, so that what is derived from a vocabulary can be cached."""
        return id(self)

    def with_added(self, own: Self) -> Self:
        """Add a team's vocabulary. Its families of models are tried first."""
        return self.model_copy(
            update={
                "names": [*self.names, *own.names],
                "spellings": _merged(self.spellings, own.spellings),
                "narrower": _merged(self.narrower, own.narrower),
                "hardware": _merged(self.hardware, own.hardware),
                "models": own.models | self.models | own.models,
            }
        )


def _merged(first: _Lists, second: _Lists) -> _Lists:
    return {name: [*first.get(name, ()), *second.get(name, ())] for name in first | second}


def inverted(lists: Iterable[tuple[str, Iterable[str]]]) -> dict[str, list[str]]:
    """Map each listed name to the names that list it."""
    found: dict[str, list[str]] = {}
    for name, listed in lists:
        for each in listed:
            found.setdefault(each, []).append(name)
    return found


def reached_from(name: str, links: Mapping[str, Sequence[str]]) -> list[str]:
    """Follow the links from a name as far as they lead, and return the other names, the nearest first."""
    found = [name]
    for each in found:
        found += [linked for linked in dict.fromkeys(links.get(each, ())) if linked not in found]
    return found[1:]
