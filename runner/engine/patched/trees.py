"""Makes both sides' source trees. Diffs are applied to git's index, where no path leads to a real file."""

import ast
import os
import subprocess
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.engine.patched.definition import Definition
from runner.sandbox.disk import lack_of_space
from runner.system.errors import Failure, HostFault, InfrastructureError, Rejection

_FILES, _ABSENT = ("100644", "100755"), "000000"
_AS_STORED = "* -text -eol -ident -filter -working-tree-encoding\n"
"""These attributes stop a patch to .gitattributes from making the files that run differ from those reviewed."""
_SECONDS = 600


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


class _GitFailed(Exception):
    pass


class Trees:
    """Two git trees: `head` is the commit with the accepted diffs, and `candidate` also has the submitted one."""

    def __init__(self, definition: Definition, commit: str, accepted: Sequence[str], diff: str, folder: Path) -> None:
        self._definition, self._commit, self._store = definition, commit, folder / "store.git"
        self._open()
        earlier = []
        for each in accepted:
            earlier.append(self._git("write-tree"))
            try:
                self._apply(each)
            except _GitFailed as error:
                problem = "A patch of the head does not apply. If it builds on one that was reverted, revert it too."
                raise InfrastructureError(problem, str(error)) from None
        before = self._git("write-tree")
        try:
            self._apply(diff)
        except _GitFailed as error:
            problem = f"The diff does not apply to the head, which is {commit[:12]} and {len(accepted)} accepted since."
            raise Rejection(Failure(problem=problem, got=str(error).partition("\n")[0], detail=str(error))) from None
        after = self._git("write-tree")
        edits = self._edits(before, after)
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

    def _open(self) -> None:
        """Clone the repository into a store that borrows its objects, so that nothing is ever written to it."""
        try:
            _run(["clone", "--quiet", "--bare", "--shared", str(self._definition.repository), str(self._store)])
        except (_GitFailed, OSError) as error:
            raise InfrastructureError("This runner cannot read the engine's repository with git.", str(error)) from None
        (self._store / "info").mkdir(exist_ok=True)
        (self._store / "info" / "attributes").write_text(_AS_STORED)
        try:
            self._git("read-tree", f"{self._commit}^{{commit}}")
        except _GitFailed as error:
            problem = f"This runner's repository lacks the commit {self._commit}. Its owner has to fetch it."
            raise InfrastructureError(problem, str(error)) from None

    def _apply(self, diff: str) -> None:
        """Apply a diff to the index. Pasting often loses its last blank lines of context, so some are added."""
        exact = ("--whitespace=nowarn", "--no-ignore-whitespace")
        self._git("apply", "--cached", *exact, given=diff + "\n" * 4)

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
        return _run(["--git-dir", str(self._store), *arguments], given, self._store)


def _run(arguments: Sequence[str], given: str = "", folder: Path | None = None) -> str:
    """Run git without its own variables, since under a hook or in CI they name another repository."""
    done = subprocess.run(
        ["git", *arguments],
        input=given.encode(errors="surrogateescape"),
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        cwd=folder,
        capture_output=True,
        timeout=_SECONDS,
        check=False,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        if fault := "git was killed." if done.returncode < 0 else lack_of_space(said):
            raise HostFault(fault, said)
        raise _GitFailed(said)
    return done.stdout.decode(errors="surrogateescape").removesuffix("\n")
