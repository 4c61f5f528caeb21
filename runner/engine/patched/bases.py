"""Tells whether this runner can serve an engine at a patch's own base, and if not, what it lacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kernels.targets import Target
from runner.engine.patched import extensions
from runner.engine.patched.cpp_source import SOURCES
from runner.engine.patched.definition import Definition, matches
from runner.engine.patched.git import GitFailed, run_git
from runner.engine.vllm.installation import Installation, allowed_flags
from runner.system.errors import CannotJudge, InfrastructureError, MissingBase

_MOST_NAMED = 3
_BUILDABLE = (*SOURCES, "CMakeLists.txt", ".cmake")
_MOST_TO_BUILD = 32


@dataclass(frozen=True)
class Fit:
    """An environment, and how its wheel stands to a base."""

    definition: Definition
    misfit: str = ""
    """Says how they differ, or why that cannot be told. It is empty if the wheel fits."""
    built: str = ""
    """The wheel's commit."""
    differences: tuple[str, ...] = ()

    @property
    def is_usable(self) -> bool:
        """Tell if the wheel fits, or differs only in a few sources that a side extension may be able to compile."""
        is_near = 0 < len(self.differences) <= _MOST_TO_BUILD and bool(self.definition.extensions)
        return not self.misfit or (is_near and all(path.endswith(_BUILDABLE) for path in self.differences))


@dataclass(frozen=True)
class _Wheel:
    version: str
    names: tuple[str, ...]
    """The names that its commit may have in the repository, the surest first."""


def find_commit(definition: Definition, target: Target) -> str:
    """Return the whole hash of the commit that a target's baseline starts from, or raise MissingBase."""
    try:
        _git(definition, "rev-parse", "--git-dir")
    except (GitFailed, OSError) as error:
        raise InfrastructureError("This runner cannot read the engine's repository with git.", str(error)) from None
    commit = _resolve(definition, target.commit)
    if not commit.startswith(target.commit):
        raise MissingBase(
            f"This runner's clone of {target.engine_label} lacks the commit {target.commit}. Its owner has to fetch it."
        )
    # A base that the author made could be slowed on purpose, and could bring tests of its own.
    if target.is_own_base and not _git(
        definition, "for-each-ref", "--count=1", "--contains", commit, *definition.branches
    ):
        raise MissingBase(
            f"The commit {commit[:12]} is on no upstream branch or tag of this runner's clone. "
            "Its owner has to fetch upstream, or the patch has to start from a commit that is merged."
        )
    return commit


def fit_binaries(definition: Definition, target: Target) -> Fit:
    """Choose the environment whose wheel is nearest to a patch's own base, or raise MissingBase.

    A build that compiles everything fits any commit. For a target's own commit the runner's owner chose the wheel.
    """
    if not (target.is_own_base and definition.version_file):
        return Fit(definition)
    commit, device = find_commit(definition, target), "cuda" if target.hardware.is_gpu else "cpu"
    # `built_from` describes the first environment alone.
    others = (definition.model_copy(update={"python": each, "built_from": ""}) for each in definition.other_pythons)
    fits = sorted((_fit(each, commit, device) for each in (definition, *others)), key=lambda fit: len(fit.differences))
    if usable := [each for each in fits if each.is_usable]:
        return usable[0]
    raise _lack(target, " ".join(each.misfit for each in fits[:_MOST_NAMED]))


def plan_catching_up(fit: Fit, target: Target, head: Path) -> extensions.Plan:
    """Plan the units that bring the wheel up to the base, whose build is in `head`. Raise MissingBase if none do."""
    engine = fit.definition
    changes = [
        extensions.Change(path, _read(engine, fit.built, path), _read(engine, target.commit, path))
        for path in fit.differences
    ]
    try:
        plan = extensions.plan(engine.extensions, [head], changes)
    except CannotJudge:
        raise _lack(target, f"{fit.misfit} That reaches code which only the engine's own build compiles.") from None
    for path in (each.path for each in changes if each.new and each.path not in plan.entries):
        if not extensions.is_for_another_device(engine, head, path):
            raise _lack(target, f"{fit.misfit} Only the engine's own build takes in the change to {path}.")
    return plan


def serve_options(definition: Definition, target: Target) -> list[str]:
    """Return what a kernel's target adds to the owner's command. Raise CannotJudge for a flag that is not allowed."""
    flags = Installation(python=definition.python, allowed=allowed_flags()).arguments_for(target)
    return ["--enforce-eager"] * (target.is_own_base and not target.compiles) + flags


def _lack(target: Target, why: str) -> MissingBase:
    lack = f"This runner lacks binaries that fit {target.engine_label} at {target.commit[:12]}"
    return MissingBase(f"{lack}. {why} Its owner can add an environment with the wheel of that commit.")


def _fit(definition: Definition, commit: str, device: str) -> Fit:
    if (wheel := _installed(definition)) is None:
        return Fit(definition, f"An environment of the engine has no {definition.version_file}, so it holds no wheel.")
    if not (built := next(filter(None, (_resolve(definition, name) for name in wheel.names)), "")):
        lack = f"its clone has no {' or '.join(wheel.names)} to compare with"
        return Fit(definition, f"Its wheel is {wheel.version}, and {lack}: fetch that, or set built_from.")
    paths = sorted(_differences(definition, built, commit, device), key=lambda path: path.endswith(_BUILDABLE))
    more = f" and {len(paths) - _MOST_NAMED:,} more" * (len(paths) > _MOST_NAMED)
    misfit = (
        f"Its wheel is {wheel.version}, from {built[:12]}, which differs in {', '.join(paths[:_MOST_NAMED])}{more}."
    )
    return Fit(definition, misfit * bool(paths), built, tuple(paths))


def _differences(definition: Definition, built: str, commit: str, device: str) -> Iterator[str]:
    """Yield the compiled sources and the files of pins in which two commits differ, for one kind of device."""
    unused = [
        *definition.unused,
        *(each for kind, paths in definition.only_for.items() if kind != device for each in paths),
    ]
    for path in _git(definition, "diff-tree", "-r", "-z", "--no-renames", "--name-only", built, commit).split("\0"):
        if matches(path, unused):
            continue
        if matches(path, definition.pins):
            if _pins(_read(definition, built, path)) != _pins(_read(definition, commit, path)):
                yield path
        elif definition.compiles(path):
            yield path


def _pins(text: str) -> list[str]:
    """Return a file's lines without comments and blank ones."""
    return [line for each in text.splitlines() if (line := re.sub(r"(^|\s)#.*", "", each).strip())]


def _read(definition: Definition, commit: str, path: str) -> str:
    try:
        return _git(definition, "cat-file", "blob", f"{commit}:{path}")
    except GitFailed:
        return ""


def _installed(definition: Definition) -> _Wheel | None:
    """Read the version that setuptools-scm wrote into the wheel, without starting its interpreter."""
    patterns = (definition.version_file, f"lib*/python*/*-packages/{definition.version_file}")
    files: Iterator[Path] = (file for folder in definition.visible for each in patterns for file in folder.glob(each))
    text = file.read_text(errors="replace") if (file := next(files, None)) else ""
    if not (found := re.search(r"""\bversion = ['"](\w[\w.+!-]*)['"]""", text)):
        return None
    version = found[1]
    hashes = re.findall(r"""(?:commit_id = ['"]|\+)g([0-9a-f]{7,64})\b""", text)
    names = [definition.built_from] if definition.built_from else [*hashes, f"v{version.partition('+')[0]}"]
    return _Wheel(version, tuple(dict.fromkeys(names)))


def _resolve(definition: Definition, name: str) -> str:
    try:
        return _git(definition, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    except GitFailed:
        return ""


def _git(definition: Definition, *arguments: str) -> str:
    return run_git(["-C", str(definition.repository), *arguments])
