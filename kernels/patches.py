"""Parses the `kernel.toml` of a patch to an engine, which has a base commit and a diff but no entry or envelope."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, cast

from pydantic import BeforeValidator, Field, field_validator, model_validator

from kernels import diffs
from kernels.changes import ChangeManifest
from kernels.envelope import Envelope, Section
from kernels.manifest import MANIFEST, Keyword, Manifest, ManifestError, parse_manifest
from kernels.nul import refuse_nul
from kernels.targets import NAME_PATTERN, VLLM, Target

MAX_NAMES = 16
_KEYS = ("title", "operator", "patch", "claim")
_UNDECLARED = Envelope(dtypes=("bfloat16", "float16", "float32"), layouts=("contiguous",), hardware=("any",))

Names = Annotated[
    tuple[Annotated[str, Field(min_length=3, max_length=200)], ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
    Field(max_length=MAX_NAMES),
]


class Patch(Section):
    base: Keyword
    diff: str = "change.diff"
    library: Annotated[Keyword, Field(exclude_if=lambda name: not name)] = ""
    """Set if the diff is against this library under the engine. `base` is still the engine's commit."""
    kernels: Annotated[Names, Field(min_length=1)]
    """Parts of the names that the changed kernels have in a profile."""
    guessed: bool = False
    """Set if `kernels` were read from the diff. Then those that the target does not run are left out."""
    replaces: Names = ()
    """Parts of the names of the kernels whose work they take over, if those have other names."""

    @field_validator("base")
    @classmethod
    def _is_a_hash(cls, base: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{7,64}", base):
            raise ValueError("must be a commit's hash, of 7 digits or more. A branch or a tag can move")
        return base

    @field_validator("library")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if name and not re.fullmatch(NAME_PATTERN, name):
            raise ValueError("must be a library's name, such as flashinfer")
        return name

    @field_validator("diff")
    @classmethod
    def _is_named_like_a_diff(cls, name: str) -> str:
        if not diffs.is_diff(name):
            raise ValueError(f"must name a file that ends in {' or '.join(diffs.SUFFIXES)}")
        return name

    def check_diff(self, files: Mapping[str, str]) -> None:
        """Raise ManifestError for the faults of a diff that show without the repository."""
        diff = files[self.diff]
        paths = [change.path for change in diffs.changes(diff) if change.path]
        if not paths:
            raise ManifestError({"patch.diff": f"{self.diff} changes no file. Make it with git diff --no-color"})
        if re.search(r"^(GIT binary patch|Binary files .* differ)$", diff, re.MULTILINE):
            raise ManifestError({"patch.diff": "changes a binary file, which nobody can review"})
        if outside := [path for path in paths if {"", "..", ".git"} & set(path.lower().split("/"))]:
            raise ManifestError({"patch.diff": f"names {outside[0][:200]}, which is not in the engine's source"})


class UnnamedPatch(Patch):
    """The `[patch]` of a manifest that is not complete yet."""

    kernels: Names = ()


class _Unclaimed(Section):
    title: str = ""
    operator: str = ""
    patch: UnnamedPatch
    claim: dict[str, str | float] = {}


class PatchManifest(Manifest):
    """A patch's manifest holds no command, as only a runner's owner may say how to build, test and start an engine."""

    patch: Patch
    language: Literal["patch"] = Field("patch", exclude=True)
    entry: str = Field("", exclude=True)
    envelope: Envelope = Field(_UNDECLARED, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _has_no_keys_of_a_kernel(cls, tables: Mapping[str, Any]) -> Mapping[str, Any]:
        if others := [key for key in tables if key not in _KEYS]:
            raise ManifestError(dict.fromkeys(others, f"is not a key of a patch, which has {', '.join(_KEYS)}"))
        return tables

    @property
    def entries(self) -> dict[str, str]:
        return {"patch.diff": self.patch.diff}

    @property
    def is_editable_in_form(self) -> bool:
        return False

    def check_serves(self, target: Target) -> None:
        if obstacle := why_takes_no_patch(target):
            raise ManifestError({"claim.target": f"{target.name} {obstacle}"})
        if not self.spec.served(replace(target, commit=self.patch.base)):
            raise ManifestError({"operator": f"{target.name} never calls {self.operator}"})


def why_takes_no_patch(target: Target) -> str:
    """Say why no patch can be judged on a target, in words that follow its name. Return "" if one can."""
    if not target.engine:
        return "has no engine to patch. Choose a target in vLLM, or make one that names an engine and a commit"
    if target.ranks > 1:
        return "takes no patch: a patched engine is served on one device"
    obstacle = why_needs_vllm(target) if target.engine != VLLM else ""
    return obstacle and f"takes no patch: {obstacle}"


def why_needs_vllm(target: Target) -> str:
    """Say why an engine that is started by its owner's command cannot serve a target, or return "" if it can."""
    if target.model.quantisation.method or target.fp8_activations or target.tensor_parallel > 1:
        return "such an engine is given an unquantised model, on one device"
    if not target.has_teacher:
        return f"such an engine is checked against transformers, which has no {target.model.family}"
    if target.distinct_layers < target.model.layers:
        return "such an engine loads every layer's own weights, and those do not fit"
    return ""


def check_unclaimed(files: Mapping[str, str]) -> UnnamedPatch:
    """Check a patch whose manifest may have only a base, and return its `[patch]`. Raises ManifestError."""
    manifest = cast(_Unclaimed, parse_manifest(files.get(MANIFEST, ""), lambda _: cast(Any, _Unclaimed)))
    refuse_nul(manifest)
    if manifest.patch.diff not in files:
        raise ManifestError({"patch.diff": f"names {manifest.patch.diff}, which is not among the files"})
    manifest.patch.check_diff(files)
    return manifest.patch


def parse_any_manifest(text: str, *, needs_claim: bool = True) -> Manifest:
    """Parse a patch's manifest if it has `[patch]`, a change's if it has `[[kernels]]`, and otherwise a kernel's."""

    def kind_of(tables: Mapping[str, Any]) -> type[Manifest]:
        return PatchManifest if "patch" in tables else ChangeManifest if "kernels" in tables else Manifest

    return parse_manifest(text, kind_of, needs_claim=needs_claim)
