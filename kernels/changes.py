"""Parses the `kernel.toml` of a change: several kernels with one claim, which are judged and accepted together."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from pydantic import Field, model_validator

from kernels.envelope import Envelope, Section
from kernels.manifest import Manifest, ManifestError, build_manifest
from kernels.targets import Target

MAX_KERNELS = 8
_SHARED = ("title", "source", "build", "claim")
_OWN = ("operator", "language", "entry", "envelope")


class Part(Section):
    operator: str
    language: str
    entry: str
    envelope: Envelope


class ChangeManifest(Manifest):
    """Its own operator, language, entry and envelope are its first kernel's, under which a portal files it."""

    operator: str = Field(exclude=True)
    language: str = Field(exclude=True)
    entry: str = Field(exclude=True)
    envelope: Envelope = Field(exclude=True)
    kernels: tuple[Part, ...]

    @model_validator(mode="before")
    @classmethod
    def _read_each_kernel(cls, tables: Mapping[str, Any]) -> Mapping[str, Any]:
        if others := [key for key in tables if key not in (*_SHARED, "kernels")]:
            problems = ("belongs under each [[kernels]]" if key in _OWN else "is no key of a change" for key in others)
            raise ManifestError(dict(zip(others, problems, strict=True)))
        shared, listed = {key: tables[key] for key in _SHARED if key in tables}, tables["kernels"]
        is_tables = isinstance(listed, list) and all(isinstance(each, dict) for each in listed)
        if not (is_tables and 2 <= len(listed) <= MAX_KERNELS):
            raise ManifestError({"kernels": f"must be 2 to {MAX_KERNELS} tables, each headed [[kernels]]"})
        parts = []
        for number, own in enumerate(listed, 1):
            if others := [key for key in own if key not in _OWN]:
                raise ManifestError({f"kernels.{number}.{others[0]}": f"is not one of {', '.join(_OWN)}"})
            with _about_kernel(number):
                manifest = build_manifest(shared | own)
            parts.append({key: getattr(manifest, key) for key in _OWN})
        return shared | parts[0] | {"kernels": parts}

    @model_validator(mode="after")
    def _has_each_operator_once(self) -> Self:
        names = [part.operator for part in self.kernels]
        for number, name in enumerate(names, 1):
            if name in names[: number - 1]:
                raise ManifestError({f"kernels.{number}.operator": f"an earlier kernel is for {name} too"})
        return self

    @property
    def parts(self) -> list[Manifest]:
        shared = {key: getattr(self, key) for key in _SHARED}
        return [Manifest.model_construct(None, **shared, **dict(part)) for part in self.kernels]

    @property
    def entries(self) -> dict[str, str]:
        return {f"kernels.{number}.entry": part.entry for number, part in enumerate(self.kernels, 1)}

    @property
    def is_editable_in_form(self) -> bool:
        return False

    def check_serves(self, target: Target) -> None:
        if not target.seats_in_vllm:
            problem = f"{target.name} seats no kernels in vLLM, and only there can several be judged as one change"
            raise ManifestError({"claim.target": problem})
        for number, part in enumerate(self.parts, 1):
            with _about_kernel(number):
                part.check_serves(target)


@contextmanager
def _about_kernel(number: int) -> Iterator[None]:
    """Put the number of a kernel before the keys of its problems."""
    try:
        yield
    except ManifestError as error:
        raise ManifestError(
            {
                f"kernels.{number}.{key}" if key.partition(".")[0] in _OWN else key: problem
                for key, problem in error.problems.items()
            }
        ) from None
