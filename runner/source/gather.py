"""Adds to a submission the source that its `[source]` names. The source is parsed, and never run."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath

from kernels import listing
from kernels import submission as submissions
from kernels.manifest import MANIFEST, ManifestError
from kernels.patches import parse_any_manifest
from kernels.source import FOLDER, ORIGIN, Origin, Package, Source
from kernels.submission import MAX_FILES, Submission, SubmissionError
from runner.engine.environment import InstalledPackage
from runner.source import environments, repository
from runner.source.calls import modules_called
from runner.source.modules import Module, Modules
from runner.system.errors import MissingPackage

_IMPORT_ROOTS = (".", "src", "python")
"""The folders in which a repository usually keeps its packages."""
_PROJECT = "build.toml"
_NOTES = (".md", ".txt")
_LICENCES = ("LICEN", "NOTICE", "COPYING")


def read_folder(folder: Path) -> Submission:
    """Read a submission with all that it needs. Raises MissingPackage if this machine cannot get at that source.

    A folder that carries its source already, such as a review's download, is taken as it is.
    """
    own = submissions.from_folder(folder)
    try:
        source = parse_any_manifest(own.files.get(MANIFEST, ""), needs_claim=False).source
    except ManifestError:
        return own  # Whoever asks for its manifest is told what is wrong.
    if not source.is_carried or ORIGIN in own.files:
        return own
    if any(name.startswith(f"{FOLDER}/") for name in own.files):
        raise SubmissionError(f"The folder {FOLDER} is kept for what [source] names. Give yours another name.")
    with tempfile.TemporaryDirectory(prefix="headroom-") as checkout:
        gathering = _Gathering(source, folder, own, Path(checkout).resolve())
        carried = gathering.files()
        texts = [*own.files.items(), (ORIGIN, gathering.origin().model_dump_json(indent=1))]
        streams = ((name, path.open("rb")) for name, path in sorted(carried.items()))
        try:
            return replace(
                submissions.from_streams(chain(submissions.as_streams(texts), streams)), left_out=own.left_out
            )
        except OSError as error:
            raise SubmissionError(str(error)) from None


class _Gathering:
    def __init__(self, source: Source, folder: Path, own: Submission, checkout: Path) -> None:
        self._source, self._checkout, self._commit = source, checkout, ""
        self._adapters = [Module("", folder / name) for name in own.files if name.endswith(".py")]
        if source.git:
            is_local = (folder / Path(source.git).expanduser()).is_dir()
            address = str((folder / Path(source.git).expanduser()).resolve()) if is_local else source.git
            self._commit = repository.check_out(address, source.commit, checkout)
        self._named = dict(self._named_files())
        self._adapters += [Module("", path) for path in self._named.values() if path.suffix == ".py"]
        in_repository = self._packages_in_repository({PurePosixPath(name).parts[0] for name in own.files})
        self._installed = locate([name for name in source.packages if name not in in_repository], source.environment)
        self._modules = Modules(in_repository | {name: each.roots for name, each in self._installed.items()})
        self._compiled = {name for name in self._installed if self._is_compiled(name)}
        self._called = modules_called(self._adapters, self._modules)

    def files(self) -> dict[str, Path]:
        """Return the files to carry, by their names in the submission."""
        paths = {self._name(each): each.path for each in self._called}
        for module in self._modules.imported_by(self._adapters, self._modules.roots.keys() - self._compiled):
            if module.path.suffix == ".py":
                paths[name := self._name(module)] = module.path
                paths |= dict(_data_beside(module.path, PurePosixPath(name).parent) if module.is_package else ())
            if len(paths) > MAX_FILES:
                raise SubmissionError(
                    f"The entry imports more than a submission's {MAX_FILES:,} files. Import the kernel's own module."
                )
        return paths | self._named | dict(self._licences())

    def origin(self) -> Origin:
        packages = [
            Package(name=name, root=roots[0].relative_to(self._checkout).as_posix())
            for name, roots in self._modules.roots.items()
            if name not in self._installed
        ]
        packages += [
            Package(name=name, distribution=each.distribution, version=each.version, is_compiled=name in self._compiled)
            for name, each in self._installed.items()
        ]
        called = sorted({*map(self._name, self._called), *self._named})
        return Origin(asked=self._source, commit=self._commit, packages=tuple(packages), called=tuple(called))

    def _named_files(self) -> Iterator[tuple[str, Path]]:
        """Yield the files of `paths`. A kernel-builder project goes whole, and needs no naming at the top."""
        for name in self._source.paths or [_PROJECT] * (self._checkout / _PROJECT).exists():
            path = self._checkout / name
            path = path.parent if path.name == _PROJECT and path.exists() else path
            inside = [path / each for each, _ in listing.of_folder(path).sources] if path.is_dir() else [path]
            if not (inside and path.exists()):
                raise ManifestError({"source.paths": f"{name} holds no source at {self._source.commit}"})
            yield from ((f"{FOLDER}/{each.relative_to(self._checkout).as_posix()}", each) for each in inside)

    def _packages_in_repository(self, own: set[str]) -> dict[str, Sequence[Path]]:
        """Find the packages that are named or imported, and the others of the repository that those import."""
        roots = [self._checkout / each for each in _IMPORT_ROOTS]
        offered = {
            path.stem: [root]
            for root in reversed(roots)
            for path in root.glob("[!.]*")
            if path.suffix == ".py" or (path.is_dir() and any(path.rglob("*.py")))
            if _may_be_carried(path.stem) and not own & {path.stem, f"{path.stem}.py"}
        }
        imported = Modules(offered).imported_by(self._adapters, offered)
        reached = {*self._source.packages, *(each.name for each in imported)}
        return {name: found for name, found in sorted(offered.items()) if name in reached}

    def _is_compiled(self, package: str) -> bool:
        """Return whether what the adapter imports of a package is, or lies beside, a compiled library."""
        imported = self._modules.imported_by(self._adapters, [package])
        return any(
            each.path.suffix == ".so" or (each.is_package and any(each.folder.glob("*.so"))) for each in imported
        )

    def _name(self, module: Module) -> str:
        package = module.name.partition(".")[0]
        roots = self._installed[package].roots if package in self._installed else [self._checkout]
        root = next(each for each in roots if module.path.is_relative_to(each))
        return f"{FOLDER}/{module.path.relative_to(root).as_posix()}"

    def _licences(self) -> Iterator[tuple[str, Path]]:
        """Yield the licences of the source, which a head's wheel passes on with it."""
        owners: Mapping[str, Iterable[Path]] = {name: each.licences for name, each in self._installed.items()} | {
            "repository": [path for path in self._checkout.iterdir() if path.name.upper().startswith(_LICENCES)]
        }
        for owner, paths in owners.items():
            yield from ((f"{FOLDER}/licences/{owner}-{each.stem}.txt", each) for each in paths if each.is_file())


def _may_be_carried(name: str) -> bool:
    try:
        return Source(packages=(name,)).packages == (name,)
    except ValueError:
        return False


def locate(packages: Sequence[str], environment: str) -> dict[str, InstalledPackage]:
    """Look in the environment that the manifest names, then in Headroom's, then in the others of this machine."""
    defined, found = environments.defined(), dict[str, InstalledPackage]()
    for each in filter(None, [defined.pop(environment, None), environments.own(), *defined.values()]):
        if lacking := [name for name in packages if name not in found]:
            found |= each.locate(lacking)
    if lacking := [name for name in packages if name not in found]:
        raise MissingPackage(
            f"{lacking[0]} is missing. [source] names it, so install it in Headroom's environment, or put it on "
            "PYTHONPATH, and run again. A package goes by the name that it is imported by."
        )
    return {name: found[name] for name in packages}


def _data_beside(init: Path, carried_as: PurePosixPath) -> Iterator[tuple[str, Path]]:
    """Yield a package's tuned configs and native source, which its code may open by name."""
    folders = [init.parent]
    for folder in folders:
        for path in sorted(folder.iterdir()):
            name = path.relative_to(init.parent).as_posix()
            if path.is_dir() and not (path.is_symlink() or (path / "__init__.py").exists()):
                folders.append(path)
            elif path.is_file() and not listing.left_out_as(name) and path.suffix not in (".py", *_NOTES):
                yield str(carried_as / name), path
