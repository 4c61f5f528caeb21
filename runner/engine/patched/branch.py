"""Reads a branch of an engine's clone as a patch: its merge base with upstream, its diff and what that changes."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from kernels import changed_kernels
from kernels.manifest import MANIFEST
from runner.engine.patched.git import GitFailed, run_git

OWN_FOLDER = ".headroom"
_MAIN = ("HEAD", "main", "master")
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".pdf")
_NOT_SERVED = re.compile(r"(^|/)(tests?|benchmarks?|docs|examples|checks|tools)/")


class BranchError(ValueError):
    """The clone holds no branch that can be made into a patch. The message says what to do."""


@dataclass(frozen=True)
class Branch:
    clone: Path
    tip: str
    upstream: str
    base: str

    @classmethod
    def of(cls, folder: Path, name: str = "", upstream: str = "") -> Self:
        """Find where a branch, by default the one that is checked out, left upstream."""
        clone = root_of(folder)
        if clone is None:
            raise BranchError(f"{folder} is not a folder with a {MANIFEST}, nor a clone of an engine.")
        if not (tip := _commit(clone, name or "HEAD")):
            raise BranchError(f"This clone has no branch or commit {name or 'HEAD'}.")
        if upstream and not _commit(clone, upstream):
            raise BranchError(f"This clone has no branch or commit {upstream}.")
        names = [upstream] if upstream else _upstreams(clone)
        if not names:
            raise BranchError("This clone has no main branch to compare with. Name one with --upstream.")
        bases = {each: base for each in names if (base := _quietly(clone, "merge-base", _commit(clone, each), tip))}
        if not bases:
            advice = "If the clone is shallow, run git fetch --unshallow"
            raise BranchError(f"The branch has no commit in common with {names[0]}. {advice}.")
        # A main branch that was left behind would put other people's commits into the diff.
        ahead = {each: int(_git(clone, "rev-list", "--count", f"{base}..{tip}")) for each, base in bases.items()}
        if not any(ahead.values()):
            raise BranchError(f"{name or 'HEAD'} has no commit that {names[0]} lacks. Commit the change on a branch.")
        nearest = min(filter(ahead.get, ahead), key=ahead.__getitem__)
        return cls(clone, tip, nearest, bases[nearest])

    @cached_property
    def subjects(self) -> list[str]:
        """The subjects of the branch's own commits, oldest first."""
        listed = ("rev-list", "--reverse", "--no-merges", "--no-commit-header", "--format=%s")
        text = _git(self.clone, *listed, f"{self.base}..{self.tip}").encode(errors="replace").decode()
        return text.splitlines()

    @cached_property
    def left_out(self) -> dict[str, str]:
        """Why each file that the author has changed is not in the diff, by its path."""
        found = dict.fromkeys((path for path in self._paths if path.lower().endswith(_PICTURES)), "a picture")
        if self.tip == _commit(self.clone, "HEAD"):
            edited = _quietly(self.clone, "--no-optional-locks", "status", "--porcelain", "-z", "-uno", "--no-renames")
            found |= dict.fromkeys((each[3:] for each in edited.split("\0") if each), "not committed")
        return found

    @cached_property
    def diff(self) -> str:
        """The diff, as git's plumbing writes it whatever the user has configured."""
        skipped = [f":(exclude,top){OWN_FOLDER}", *(f":(exclude,top,icase)*{each}" for each in _PICTURES)]
        text = _git(self.clone, "diff-tree", "-p", "-r", "-M", "--full-index", self.base, self.tip, "--", *skipped)
        for part in re.split(r"(?m)^(?=diff --git )", text):
            if re.search(r"[\r\0\udc80-\udcff]|^Binary files .* differ$", part, re.MULTILINE):
                path = part.partition("\n")[0].rpartition(" b/")[2]
                raise BranchError(f"A patch changes only UTF-8 text with LF line ends, and {path} is not that.")
        if not text:
            raise BranchError(f"The branch changes no source since {self.base[:12]}, where it left {self.upstream}.")
        return text + "\n"

    @cached_property
    def sources(self) -> list[str]:
        """The changed files that a server may run."""
        return [path for path in self._paths if not (_NOT_SERVED.search(path) or path.startswith(f"{OWN_FOLDER}/"))]

    def changed_kernels(self) -> list[str]:
        """Guess the kernels that the branch changes. If no function points to one, any in its files may be meant."""
        names = [name for path in self.sources for name in self._kernels_of(path)]
        return list(dict.fromkeys(names or self._kernels_at(self.tip)))

    def removed_kernels(self) -> list[str]:
        kept = self._kernels_at(self.tip)
        return [name for name in dict.fromkeys(self._kernels_at(self.base)) if name not in kept]

    def read(self, path: str, commit: str = "") -> str:
        """Return a file as the branch has it, or "" if it has none."""
        return _quietly(self.clone, "cat-file", "blob", f"{commit or self.tip}:{path}")

    @cached_property
    def _paths(self) -> list[str]:
        listed = _git(self.clone, "diff-tree", "-r", "-z", "--name-only", self.base, self.tip)
        return list(filter(None, listed.split("\0")))

    def _kernels_at(self, commit: str) -> list[str]:
        return [name for path in self.sources for name in changed_kernels.kernels_in(path, self.read(path, commit))]

    def _kernels_of(self, path: str) -> Iterator[str]:
        if not path.endswith(".json"):
            yield from changed_kernels.changed_in(path, self.read(path, self.base), self.read(path))
            return
        # Tuned configurations change the kernels of the module beside their folder that names it.
        parent, folder = posixpath.split(posixpath.dirname(path))
        modules = f":(top,glob){posixpath.join(parent, '*.py')}"
        readers = _quietly(self.clone, "grep", "-l", "-z", "-F", "-e", f'"{folder}"', self.tip, "--", modules)
        for reader in (each.partition(":")[2] for each in readers.split("\0") if each):
            yield from changed_kernels.kernels_in(reader, self.read(reader))


def root_of(folder: Path) -> Path | None:
    """Return the top of the clone that a folder lies in, if it lies in one."""
    return Path(top) if (top := _quietly(folder, "rev-parse", "--show-toplevel")) else None


def _upstreams(clone: Path) -> list[str]:
    """List the main branches of the remote `upstream`, or else of all remotes, or else of the clone itself."""
    refs = _git(clone, "for-each-ref", "--format=%(refname)", "refs/remotes", "refs/heads").splitlines()
    for pattern in ("refs/remotes/(upstream/{})", "refs/remotes/([^/]+/{})", "refs/heads/({})"):
        for names in (_MAIN[1:], _MAIN[:1]):
            wanted = re.compile(pattern.format(f"(?:{'|'.join(names)})"))
            if found := [match[1] for match in map(wanted.fullmatch, refs) if match]:
                return found
    return []


def _commit(clone: Path, name: str) -> str:
    return _quietly(clone, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")


def _quietly(clone: Path, *arguments: str) -> str:
    try:
        return run_git(["-C", str(clone), *arguments])
    except (GitFailed, OSError):
        return ""


def _git(clone: Path, *arguments: str) -> str:
    try:
        return run_git(["-C", str(clone), *arguments])
    except (GitFailed, OSError) as error:
        raise BranchError(f"git cannot read this clone: {error}") from None
