"""Makes both sides' source trees. Diffs are applied to git's index, where no path leads to a real file."""

import ast
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.engine.patched.definition import Definition, matches
from runner.engine.patched.dependencies import FOLDER, Diff, files_of, wheels_for
from runner.engine.patched.extensions import Change
from runner.engine.patched.git import GitFailed, run_git
from runner.system.errors import Failure, InfrastructureError, Rejection

_FILES, _ABSENT = ("100644", "100755"), "000000"
_AS_STORED = "* -text -eol -ident -filter -working-tree-encoding\n"
"""These attributes stop a patch to .gitattributes from making the files that run differ from those reviewed."""


@dataclass(frozen=True)
class Edit:
    path: str
    old_mode: str
    new_mode: str
    old: str
    new: str

    @property
    def kind(self) -> str:
        return "added" if self.old_mode == _ABSENT else "deleted" if self.new_mode == _ABSENT else "changed"


class Trees:
    """Two git trees: `head` is the commit with the accepted diffs, and `candidate` also has the submitted one."""

    def __init__(self, definition: Definition, commit: str, accepted: Sequence[Diff], diff: Diff, folder: Path) -> None:
        self._definition, self._commit, self._store = definition, commit, folder / "store.git"
        self.library_files = [file for each in (*accepted, diff) for file in files_of(definition, each)]
        self._open()
        self._add_library_files()
        earlier = []
        for each in accepted:
            earlier.append(self._git("write-tree"))
            try:
                self._apply(each)
            except GitFailed as error:
                problem = (
                    "A patch of the baseline does not apply. If it builds on one that was reverted, revert it too."
                )
                raise InfrastructureError(problem, str(error)) from None
        before = self._git("write-tree")
        try:
            self._apply(diff)
        except GitFailed as error:
            problem = (
                f"The diff does not apply to the baseline, which is {commit[:12]} and {len(accepted)} accepted since."
            )
            if diff.library:
                problem = f"The diff does not apply to {diff.library} as it is installed on this runner."
            raise Rejection(Failure(problem=problem, got=str(error).partition("\n")[0], detail=str(error))) from None
        after = self._git("write-tree")
        edits = self._edits(before, after)
        self.not_installed = [path for path in diff.paths if diff.library and not self._is_installed(diff, path)]
        """The files of a library's diff that its package does not hold."""
        for edit in edits:
            if edit.new_mode not in (*_FILES, _ABSENT):
                problem = "The diff makes a link or a submodule, which could lead out of the engine's source."
                raise Rejection(Failure(problem=problem, where=edit.path))
        self.head, self.candidate = self._with_the_owners_tests(before), self._with_the_owners_tests(after)
        self.earlier = list(map(self._with_the_owners_tests, earlier))
        """The trees of the earlier heads, from the commit's own on."""
        self.edits = self._edits(self.head, self.candidate)
        self.set_aside = [edit for edit in edits if edit not in self.edits]

    def write(self, tree: str, folder: Path) -> None:
        folder.mkdir()
        self._git("read-tree", tree)
        self._git("--work-tree", str(folder), "checkout-index", "--all")

    def compiled_changes(self) -> list[Change]:
        """Return what the head, the candidate and the heads between have changed in compiled files since the commit."""
        edits = {
            edit for tree in (*self.earlier, self.head, self.candidate) for edit in self._edits(self._commit, tree)
        }
        edits |= set(self.edits)
        return [
            Change(edit.path, self._text(edit.old, edit.old_mode), self._text(edit.new, edit.new_mode))
            for edit in edits
            if self._definition.compiles(edit.path)
        ]

    def wheels_of(self, tree: str) -> dict[str, list[Path]]:
        """Return the wheels that a tree's files of pins ask for, where those differ from the commit's."""
        return {
            edit.path: wheels_for(
                self._definition, self._text(edit.old, edit.old_mode), self._text(edit.new, edit.new_mode)
            )
            for edit in self._edits(self._commit, tree)
            if matches(edit.path, self._definition.pins)
        }

    def has_effect(self, edit: Edit) -> bool:
        """Tell if an edit can change what runs. A change to a mode, or to Python's comments and layout, cannot."""
        if edit.kind != "changed" or not edit.path.endswith(".py"):
            return edit.old != edit.new
        try:
            with warnings.catch_warnings(action="ignore"):
                old, new = (ast.dump(ast.parse(self._git("cat-file", "blob", each))) for each in (edit.old, edit.new))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return True
        return old != new

    def _text(self, blob: str, mode: str) -> str:
        return self._git("cat-file", "blob", blob) if mode in _FILES else ""

    def _open(self) -> None:
        """Clone the repository into a store that borrows its objects, so that nothing is ever written to it."""
        try:
            run_git(["clone", "--quiet", "--bare", "--shared", str(self._definition.repository), str(self._store)])
        except (GitFailed, OSError) as error:
            raise InfrastructureError("This runner cannot read the engine's repository with git.", str(error)) from None
        (self._store / "info").mkdir(exist_ok=True)
        (self._store / "info" / "attributes").write_text(_AS_STORED)
        self._git("read-tree", self._commit)

    def _add_library_files(self) -> None:
        for file in self.library_files:
            if file.stock.is_file():
                blob = self._git("hash-object", "-w", "--no-filters", "--", str(file.stock))
                self._git("update-index", "--add", "--cacheinfo", _FILES[0], blob, file.path)

    def _is_installed(self, diff: Diff, path: str) -> bool:
        return any(file.path == f"{FOLDER}/{diff.library}/{path}" for file in self.library_files)

    def _apply(self, diff: Diff) -> None:
        """Apply a diff to the index. Pasting often loses its last blank lines of context, so some are added."""
        exact = ("--whitespace=nowarn", "--no-ignore-whitespace")
        within = [f"--directory={FOLDER}/{diff.library}"] * bool(diff.library)
        within += [
            f"--include={FOLDER}/{diff.library}/{each}/*" for each in self._definition.libraries.get(diff.library, ())
        ]
        self._git("apply", "--cached", *exact, *within, given=diff.text + "\n" * 4)

    def _with_the_owners_tests(self, tree: str) -> str:
        undone = [edit for edit in self._edits(self._commit, tree) if self._definition.protects(edit.path)]
        self._git("read-tree", tree)
        self._git(
            "update-index", "-z", "--index-info", given="".join(f"{e.old_mode} {e.old}\t{e.path}\0" for e in undone)
        )
        return self._git("write-tree")

    def _edits(self, old: str, new: str) -> list[Edit]:
        fields = self._git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")
        return [Edit(path, *facts[1:].split()[:4]) for facts, path in zip(fields[::2], fields[1::2], strict=False)]

    def _git(self, *arguments: str, given: str = "") -> str:
        return run_git(["--git-dir", str(self._store), *arguments], given, self._store)
