"""Chooses the units that a patch to compiled code makes both sides build, as an extension beside the stock library."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.engine.patched.cpp_source import SOURCES, UNITS, Source, Sources, reachable
from runner.engine.patched.definition import Definition, Extension, matches
from runner.system.errors import CannotJudge

FOLDER = ".side-extension"
"""Lies in a side's tree. An op opens `ran/UNIT/OP` there at its first call."""
_MARKS = Path(FOLDER, "ran")
_LISTED_SOURCE = re.compile(r'"?[\w./-]+\.(?:cu|cpp|cc|c)\b"?|\s|#.*')
_CPU_INFO = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Change:
    """A compiled file's text at the base commit, and on one of the sides."""

    path: str
    old: str
    new: str


@dataclass
class Plan:
    units: dict[Extension, set[str]] = field(default_factory=dict)
    """What each side compiles. The head's are the same, so that the compiler's part in any gain is nil."""
    entries: dict[str, set[str]] = field(default_factory=dict)
    """For each changed file that is built, the units whose ops can lead to its code."""

    def add(self, extension: Extension, path: str, touched: set[str], sources: Sources) -> None:
        """Add the units that a file changes, with their callers and callees: a stock library hides its functions."""
        self.entries.setdefault(path, set()).update(entries := reachable(touched, sources.callers))
        if whole := sorted(unit for unit in entries if matches(unit, extension.only_whole)):
            raise CannotJudge(
                f"The patch reaches {whole[0]}, which only the engine's own build can compile. "
                "It waits for a runner whose `build` compiles all of the engine."
            )

        def callees(unit: str) -> set[str]:
            """Leave out what cannot be built. Such a call is under an #if, or else the head fails to load."""
            return {each for each in sources.callees(unit) if not matches(each, extension.only_whole)}

        self.units.setdefault(extension, set()).update(reachable(entries, callees))


def plan(extensions: Sequence[Extension], trees: Iterable[Path], changes: Sequence[Change]) -> Plan:
    """Plan for the libraries that the trees borrowed. Raise CannotJudge if a change needs the engine's own build."""
    found = Plan()
    for tree in trees if changes else ():
        taken = set[str]()
        for extension in (each for each in extensions if _is_loaded_here(each, tree)):
            files = _read(tree, extension)
            own = {path for path in files if path.endswith(UNITS) and matches(path, extension.sources)} - taken
            taken |= own
            sources = Sources(files, own - {extension.bindings}, extension.include)
            for change in changes:
                touched = _touched(change, extension, sources)
                if touched or change.path == extension.bindings or sources.including(change.path):
                    found.add(extension, change.path, touched, sources)
    every = {unit for units in found.units.values() for unit in units}
    found.entries |= {each.path: every for each in changes if every and _only_lists_sources(each)}
    return found


def is_for_another_device(engine: Definition, tree: Path, path: str) -> bool:
    """Tell if a source belongs only to libraries that the installed wheel lacks."""
    owners = [each for each in engine.extensions if matches(path, each.sources) and (tree / each.bindings).exists()]
    return matches(path, engine.unused) or (bool(owners) and not any((tree / each.library).exists() for each in owners))


def marks(tree: Path) -> list[str]:
    """List the files that the ops of a tree's side extensions open."""
    return [str(path.relative_to(tree)) for path in (tree / _MARKS).rglob("*") if path.is_file()]


def ops_of(opened: Iterable[str]) -> dict[str, list[str]]:
    """Return the ops whose marks are among these files, by their units."""
    found = defaultdict[str, list[str]](list)
    for path in sorted(Path(each).relative_to(_MARKS) for each in opened if Path(each).is_relative_to(_MARKS)):
        found[str(path.parent)].append(path.name)
    return found


def _touched(change: Change, extension: Extension, sources: Sources) -> set[str]:
    """Return the units that a change reaches. Nearly all include the prototypes, and few use one of them."""
    old, new = Source(change.old), Source(change.new)
    if change.path == extension.bindings:
        return sources.defining_or_calling(_named_by_new_registrations(old, new))
    including = sources.including(change.path)
    if change.path.endswith(UNITS) or old.body != new.body:
        return including
    return sources.defining_or_calling({name for name, _ in old.prototypes ^ new.prototypes})


def _named_by_new_registrations(old: Source, new: Source) -> set[str]:
    """Return the functions that are newly registered, or whose op has a new schema."""
    ops = {f'("{op}"' for op, _ in new.schemas - old.schemas}
    redefined = {name for name, statement in new.bindings if any(op in statement for op in ops)}
    return redefined | {name for name, _ in new.bindings - old.bindings}


def _only_lists_sources(change: Change) -> bool:
    is_cmake = change.path.endswith(("CMakeLists.txt", ".cmake"))
    return is_cmake and _LISTED_SOURCE.sub("", change.old) == _LISTED_SOURCE.sub("", change.new)


def _is_loaded_here(extension: Extension, tree: Path) -> bool:
    has_features = not extension.cpu_features or set(extension.cpu_features) <= set(_CPU_INFO.read_text().split())
    return has_features and (tree / extension.library).is_symlink() and (tree / extension.bindings).is_file()


def _read(tree: Path, extension: Extension) -> Mapping[str, Source]:
    """Read the files under the include path. A link could lead anywhere, and is not followed."""
    paths = (path for folder in extension.include for path in (tree / folder).rglob("*") if path.suffix in SOURCES)
    return {
        str(path.relative_to(tree)): Source(path.read_text(errors="replace"))
        for path in paths
        if path.is_file() and path.resolve() == path
    }
