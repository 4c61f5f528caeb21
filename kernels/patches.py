"""Parses the `kernel.toml` of a patch to an engine, which has a base commit and a diff but no entry or envelope."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from kernels import diffs
from kernels.envelope import Envelope, Section
from kernels.manifest import Keyword, Manifest, ManifestError, parse_manifest
from kernels.targets import Target

_KEYS = ("title", "operator", "patch", "claim")
_UNDECLARED = Envelope(dtypes=("bfloat16", "float16", "float32"), layouts=("contiguous",), hardware=("any",))

Names = Annotated[
    tuple[Annotated[str, Field(min_length=3, max_length=200)], ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
    Field(max_length=16),
]


class Patch(Section):
    base: Keyword
    diff: str = "change.diff"
    kernels: Annotated[Names, Field(min_length=1)]
    """Parts of the names that the changed kernels have in a profile."""
    replaces: Names = ()
    """Parts of the names of the kernels whose work they take over, if those have other names."""

    @field_validator("base")
    @classmethod
    def _is_a_hash(cls, base: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{7,64}", base):
            raise ValueError("must be a commit's hash, of 7 digits or more. A branch or a tag can move")
        return base

    @field_validator("diff")
    @classmethod
    def _is_named_like_a_diff(cls, name: str) -> str:
        if not diffs.is_diff(name):
            raise ValueError(f"must name a file that ends in {' or '.join(diffs.SUFFIXES)}")
        return name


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
        if not target.takes_patches:
            raise ManifestError({"claim.target": f"{target.name} has no engine to patch. Make a target that names one"})
        if not self.spec.served(target):
            raise ManifestError({"operator": f"{target.name} never calls {self.operator}"})
        if not target.commit.startswith(self.patch.base):
            problem = f"is not {target.commit}, where the head of {target.name} starts"
            raise ManifestError({"patch.base": f"{problem}. Rebase onto that, or make a target at your commit"})

    def check_diff(self, files: Mapping[str, str]) -> None:
        """Raise ManifestError for the faults of a diff that show without the repository."""
        diff = files[self.patch.diff]
        paths = [change.path for change in diffs.changes(diff) if change.path]
        if not paths:
            raise ManifestError({"patch.diff": f"{self.patch.diff} changes no file. Make it with git diff --no-color"})
        if re.search(r"^(GIT binary patch|Binary files .* differ)$", diff, re.MULTILINE):
            raise ManifestError({"patch.diff": "changes a binary file, which nobody can review"})
        if outside := [path for path in paths if {"", "..", ".git"} & set(path.lower().split("/"))]:
            raise ManifestError({"patch.diff": f"names {outside[0][:200]}, which is not in the engine's source"})


def parse_any_manifest(text: str) -> Manifest:
    """Parse a patch's manifest if there is a `[patch]` table, and otherwise a kernel's."""
    return parse_manifest(text, lambda tables: PatchManifest if "patch" in tables else Manifest)
