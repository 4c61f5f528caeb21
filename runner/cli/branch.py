"""Makes a patch's submission from a branch and from the options that `verify` and `submit` take in a clone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import click
import tomli_w

from kernels import operators, toml
from kernels.manifest import MANIFEST, Claim, ManifestError
from kernels.nul import refuse_nul
from kernels.patches import MAX_NAMES, why_takes_no_patch
from kernels.submission import Submission, SubmissionError, from_texts
from kernels.targets import TARGETS, VLLM, Target
from runner.cli.parameters import submission_folder
from runner.cli.tree import CommandError
from runner.engine.patched.branch import OWN_FOLDER, Branch, BranchError, root_of
from runner.profiles import naming

Command = TypeVar("Command", bound=Callable[..., Any])
Tables = dict[str, Any]

_DIFF = "change.diff"
_USAGE = 2
_VLLM_MARK = "vllm/__init__.py"
_MARKS = (_VLLM_MARK, "python/sglang/__init__.py", "src/transformers/__init__.py", f"{OWN_FOLDER}/{MANIFEST}")
_NEAREST = {"moe": "moe_layer"}
"""The operator that stands for a family of kernels."""


def _share(text: str) -> float:
    return round(_number(text[:-1]) / 100, 12) if text.endswith("%") else _number(text)


def _number(text: str) -> float:
    try:
        return float(text.rstrip("xX×"))
    except ValueError:
        raise ValueError(f"{text!r} is not a number.") from None


_OPTIONS: dict[str, dict[str, Any]] = {
    "branch": {"metavar": "REF", "help": "the branch to judge, if not the one that is checked out."},
    "upstream": {"metavar": "REF", "help": "the branch that it is to be merged into, if not upstream's main."},
    "title": {"help": "in place of the first commit's subject."},
    "operator": {"metavar": "NAME", "help": "the nearest operator, if the guess is wrong."},
    "kernel": {"metavar": "NAME", "multiple": True, "help": "a changed kernel's name in a profile. May be repeated."},
    "replaces": {"metavar": "NAME", "multiple": True, "help": "a kernel whose work they take over. May be repeated."},
    "kind": {"type": click.Choice(["speedup", "fix", "refactor"], case_sensitive=False), "help": "the claim's kind."},
    "hypothesis": {"help": "the claim's one idea."},
    "evidence": {"help": "why you expect it to matter."},
    "share": {"metavar": "F", "type": _share, "help": "the kernels' share of the time, such as 0.13 or 13%."},
    "local_speedup": {"metavar": "S", "type": _number, "help": "how much faster they get, such as 1.2."},
    "risks": {"help": "how it could be wrong."},
    "falsifier": {"help": "the cheapest observation that would end the idea."},
}


def branch_options(command: Command) -> Command:
    """Give a command the argument DIR, and the options that describe a branch."""
    for name, option in reversed(_OPTIONS.items()):
        described: dict[str, Any] = option | {"help": f"In a clone: {option['help']}"}
        command = click.option(f"--{name.replace('_', '-')}", **described)(command)
    return click.argument("folder", metavar="[DIR]", type=_folder_or_clone, required=False)(command)


def _folder_or_clone(name: str) -> Path:
    """Accept a submission's folder or the top of a clone. Any other folder of a repository is taken for a mistake."""
    try:
        return submission_folder(name)
    except ValueError:
        if root_of(Path(name)) == Path(name).resolve():
            return Path(name)
        raise


def take_source(given: dict[str, Any], target: str = "", *, is_meant: bool = False) -> "Path | BranchPatch":
    """Remove DIR and the branch's options from a command's values. Return the submission's folder, or the patch.

    Somebody who forgets DIR must not send their own repository's diff. So a clone has to be a known engine's, unless an
    option, a manifest in the branch or `is_meant` shows that a patch is meant.
    """
    folder = given.pop("folder") or Path()
    options = {name: value for name in _OPTIONS if (value := given.pop(name)) not in (None, ())}
    try:
        folder = submission_folder(str(folder))
    except ValueError:
        try:
            branch = Branch.of(folder, options.get("branch", ""), options.get("upstream", ""))
            if not (is_meant or target or options or any(map(branch.read, _MARKS))):
                advice = "Name a submission's folder, or for another engine a --target"
                raise BranchError(f"{folder} is not a folder with a {MANIFEST}, nor a known engine's clone. {advice}.")
            return BranchPatch.of(branch, options, target)
        except BranchError as error:
            raise click.UsageError(str(error)) from None
    if options:
        option = next(iter(options)).replace("_", "-")
        raise click.UsageError(f"--{option} is for a clone of an engine. {folder} has a {MANIFEST}: edit that.")
    return folder


@dataclass(frozen=True)
class BranchPatch:
    branch: Branch
    diff: str
    stated: Tables
    """The keys of the manifest that the author has given."""
    arguments: tuple[str, ...]
    """The options that make the same patch again."""

    @classmethod
    def of(cls, branch: Branch, options: Mapping[str, Any], target: str) -> Self:
        """Join the options with the manifest that the branch carries, if it has one. The options win."""
        try:
            carried = toml.parse(branch.read(f"{OWN_FOLDER}/{MANIFEST}").removeprefix("\ufeff").replace("\r", ""))
        except ValueError as error:
            raise BranchError(f"{OWN_FOLDER}/{MANIFEST} is not valid TOML: {error}") from None
        names = {
            key: list(options[name])
            for key, name in (("kernels", "kernel"), ("replaces", "replaces"))
            if name in options
        }
        claim = {key: options[key] for key in Claim.model_fields if key in options} | (
            {"target": target} if target else {}
        )
        given = {key: options[key] for key in ("title", "operator") if key in options}
        words = (
            f"--{name.replace('_', '-')}={each}"
            for name, value in options.items()
            for each in (value if isinstance(value, tuple) else [value])
        )
        return cls(branch, branch.diff, _merged(carried, given | {"patch": names, "claim": claim}), tuple(words))

    def continuing(self, earlier: Mapping[str, Any]) -> Self:
        """Return the patch with whatever it leaves unsaid taken from an earlier manifest of its review."""
        patch = earlier.get("patch", {})
        names = {} if patch.get("guessed") else {key: patch[key] for key in ("kernels", "replaces") if key in patch}
        kept = {key: earlier[key] for key in ("title", "operator", "claim") if key in earlier}
        return replace(self, stated=_merged(kept | {"patch": names}, self.stated))

    def tables(self) -> Tables:
        """Return the manifest, with guesses for what the author has not said. What cannot be guessed is left out."""
        branch, stated = self.branch, self.stated
        patch = {key: value for key, value in stated["patch"].items() if key != "diff"}
        if not patch.get("library"):  # A library's clone cannot tell the engine's commit.
            patch["base"] = branch.base
        if not patch.get("kernels") and (kernels := branch.changed_kernels()[:MAX_NAMES]):
            removed = branch.removed_kernels()[:MAX_NAMES]
            patch = ({"replaces": removed} if removed else {}) | patch | {"kernels": kernels, "guessed": True}
        target = TARGETS.get(str(stated["claim"].get("target", "")).lower())
        operator = stated.get("operator") or _nearest_operator(patch.get("kernels", []), branch.sources, target)
        guesses = {"title": next(iter(branch.subjects), "")[:200], "operator": operator}
        is_vllm = bool(branch.read(_VLLM_MARK))
        claim = ({"target": usual} if is_vllm and (usual := _usual_target(operator)) else {}) | stated["claim"]
        return {key: value for key, value in guesses.items() if value} | stated | {"patch": patch, "claim": claim}

    def submission(self) -> Submission:
        """Return the files. Their manifest may be incomplete."""
        try:
            files = from_texts([(MANIFEST, tomli_w.dumps(self.tables())), (_DIFF, self.diff)])
        except SubmissionError as error:
            since = f"The branch has {len(self.branch.subjects):,} commits that {self.branch.upstream} lacks"
            raise CommandError(
                f"{error} {since}. If some are upstream's, fetch it or give --upstream.", _USAGE
            ) from None
        except UnicodeError:
            raise CommandError("An option is not UTF-8 text.", _USAGE) from None
        return replace(files, left_out=self.branch.left_out)

    def for_this_machine(self, target: Target | None) -> Submission:
        """Return the files for `verify`, which needs no claim. What the options got wrong is a usage error."""
        submission = replace(self.submission(), needs_claim=False)
        is_complete(submission, must_be=True)
        try:
            if not (target or submission.manifest.claim.target):
                raise ManifestError({"claim.target": "is required"})
            submission.manifest.check_serves(target or submission.manifest.claim.find_target(TARGETS))
        except ManifestError as error:
            raise click.UsageError(_as_options(error.problems)) from None
        return submission

    def describe(self, submission: Submission) -> str:
        branch, tables = self.branch, toml.parse(submission.files[MANIFEST])
        patch, count = tables["patch"], len(branch.subjects)
        kernels = patch.get("kernels") or ["none found"]
        facts = {
            "Base": f"{branch.base[:12]}, the merge base with {branch.upstream}",
            "Change": f"{count:,} commit{'s' * (count != 1)}, up to {branch.tip[:12]}",
            "Title": tables.get("title", ""),
            "Kernels": ", ".join(map(str, kernels if isinstance(kernels, list) else [kernels]))
            + " (guessed)" * bool(patch.get("guessed")),
            "Operator": tables.get("operator", "none found"),
            "Target": tables["claim"].get("target", "none chosen"),
        }
        return "\n".join(f"{label:15}{fact}" for label, fact in facts.items())


def is_complete(submission: Submission, *, must_be: bool = False) -> bool:
    """Tell if a branch's manifest lacks nothing. A value that is wrong is a usage error, and not a rejection."""
    try:
        refuse_nul(submission.manifest)
    except ManifestError as error:
        wrong = {key: problem for key, problem in error.problems.items() if not problem.startswith("is required")}
        if wrong or must_be:
            raise click.UsageError(_as_options(wrong or error.problems)) from None
        return False
    return True


def _as_options(problems: Mapping[str, str]) -> str:
    """Word a manifest's problems by the options that mend them."""
    names = {key: key.rpartition(".")[2].replace("kernels", "kernel") for key in problems}
    options = {key: f"--{name.replace('_', '-')}" for key, name in names.items() if name in (*_OPTIONS, "target")}
    return "; ".join(f"{options.get(key, key or MANIFEST)}: {problem}" for key, problem in problems.items())


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> Tables:
    if not all(isinstance(under.get(name, {}), dict) for name in ("patch", "claim")):
        raise BranchError(f"In {OWN_FOLDER}/{MANIFEST}, patch and claim must be tables.")
    return {**under, **over} | {name: under.get(name, {}) | over[name] for name in ("patch", "claim")}


def _nearest_operator(kernels: Any, paths: list[str], target: Target | None) -> str:
    """Return the first operator that the kernels' names suggest, or else the files' names, and that is served."""
    words = [*map(str, kernels if isinstance(kernels, list) else [kernels]), *(Path(path).stem for path in paths)]
    labels = (label for word in words for label in (naming.of_kernel(word), naming.of_scope(word)))
    known = [name for label in labels for name in (label, _NEAREST.get(label or "")) if name in operators.names()]
    return next((name for name in known if (_calls(target, name) if target else _usual_target(name))), "")


def _usual_target(operator: str) -> str:
    """Return the first built-in target in vLLM on which a patch to an operator can be judged."""
    targets = [each for each in TARGETS.values() if each.engine == VLLM and not why_takes_no_patch(each)]
    known = operator in operators.names()
    return next((each.name for each in targets if not known or _calls(each, operator)), "")


def _calls(target: Target, operator: Any) -> bool:
    return bool(operators.spec(operator).served(replace(target, commit="0" * 40)))
