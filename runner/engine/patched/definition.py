"""Reads the engine definitions that a runner's owner wrote, one file each. No command comes from anywhere else."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from kernels import toml
from kernels.targets import NAME_PATTERN, VLLM
from kernels.text import decode
from runner.engine.patched.implementation import Implementation
from runner.engine.vllm import installation
from runner.sandbox import confinement
from runner.system.errors import CannotJudge, InfrastructureError
from runner.system.home import home

logger = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("definitions")
TOOLS = Path(__file__).with_name("tools")
_UPSTREAM = (
    "refs/heads",
    "refs/tags",
    *(f"refs/remotes/*/{name}" for name in ("main", "master", "release*", "release*/*")),
)
_TEST_SETTINGS = ("conftest.py", "*/conftest.py", "pytest.ini", "*/pytest.ini")


def _existing(path: Path) -> Path:
    path = path.expanduser()
    if not (path.is_absolute() and path.exists()):
        raise ValueError(f"{path} is not the whole path of something that exists")
    return path


Place = Annotated[Path, AfterValidator(_existing)]
Command = Annotated[tuple[str, ...], Field(min_length=1)]
"""A program and its arguments. No shell reads them."""


class Extension(BaseModel):
    """One `[[extensions]]` table: a library of torch ops that `build` borrows, and how to compile its units."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    library: str
    bindings: str
    """The file that registers its ops."""
    sources: Command
    """Its units. One that an earlier table has is not among them."""
    only_whole: tuple[str, ...] = ()
    """Units that need generated files, headers or settings which only the engine's own build has."""
    include: Command
    flags: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    cpu_features: tuple[str, ...] = ()
    """The engine loads this library only on a CPU that has these, as /proc/cpuinfo names them."""


class Definition(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    repository: Place
    python: Place = Path(sys.executable)
    readable: tuple[Place, ...] = ()
    """Further folders that the commands may see."""
    environment: dict[str, str] = {}

    build: tuple[str, ...] = ()
    compiled: tuple[str, ...] = ()
    """Sources that take effect only through the build."""
    extensions: tuple[Extension, ...] = ()
    version_file: str = ""
    """The file in which the wheel that `build` borrows from names its version. Empty if `build` borrows nothing."""
    built_from: str = ""
    """That wheel's commit or tag, if the file names neither."""
    pins: tuple[str, ...] = ()
    """Files that name the versions of the engine's dependencies."""
    wheels: tuple[Place, ...] = ()
    """Folders with the wheels of the versions that patches may move a pin to."""
    libraries: dict[str, dict[str, str]] = {}
    """The libraries that take patches. Each maps folders of its repository to where they are installed."""
    unused: tuple[str, ...] = ()
    """Paths under `compiled` that are no part of the wheel, such as another device's."""
    only_for: dict[Literal["cuda", "cpu"], tuple[str, ...]] = {}
    """The compiled paths and files of pins that are no part of the other device's wheel."""
    other_pythons: tuple[Place, ...] = ()
    """Environments with the wheels of other commits, for patches whose base the first does not fit."""
    branches: tuple[str, ...] = Field(_UPSTREAM, min_length=1)
    """The refs whose commits may be a patch's own base."""
    test: Command
    protected: tuple[str, ...] = Field(min_length=1)
    """The tests and their settings. They stay as the target's commit has them."""
    contracts: tuple[Implementation, ...] = ()

    serve: tuple[str, ...] = ()
    """Empty for vLLM, which is then started as for a kernel."""
    request: dict[str, Any] = {}
    """Further fields for every request."""
    logprobs: bool = True

    seconds: float = Field(1800, gt=0)
    """The time limit for a build, for the tests, and for the server to start."""
    gibibytes: float = Field(16, gt=0)
    """The limit on memory, and also the limit on files."""

    @field_validator("test")
    @classmethod
    def _writes_a_report(cls, command: Command) -> Command:
        if not any("{report}" in word for word in command):
            raise ValueError("must write JUnit XML to {report}, as pytest does with --junitxml={report}")
        return command

    @property
    def visible(self) -> list[Path]:
        """The folders that commands may see: `readable`, the interpreter's environment and its base installation."""
        prefixes = [self.python.parent.parent, self.python.resolve().parent.parent]
        return [*(each for each in prefixes if each != Path(each.root)), *self.readable]

    @property
    def sites(self) -> list[Path]:
        """The folders that the engine's packages may be installed in."""
        return [*self.readable, *sorted(self.python.parent.parent.glob("lib*/python*/*-packages"))]

    def protects(self, path: str) -> bool:
        return matches(path, (*self.protected, *_TEST_SETTINGS))

    def compiles(self, path: str) -> bool:
        return matches(path, self.compiled)

    def implementations_in(self, paths: Sequence[str]) -> list[Implementation]:
        return [each for each in self.contracts if any(matches(path, each.files) for path in paths)]

    def launch(self, command: Sequence[str], values: Mapping[str, object]) -> dict[str, Any]:
        """Return the command and its variables, with each known `{name}` filled in. Other braces stay."""
        known = {"python": self.python, "tools": TOOLS, **values}

        def filled(text: str) -> str:
            return re.sub(r"\{(\w+)\}", lambda found: str(known.get(found[1], found[0])), text)

        variables = {"PATH": f"{self.python.parent}:{confinement.search_path()}", **self.environment}
        return {
            "command": list(map(filled, command)),
            "variables": {name: filled(value) for name, value in variables.items()},
        }


def find(name: str) -> Definition:
    """Read an engine's definition. Raise CannotJudge if there is none, and InfrastructureError if it is faulty."""
    if name not in names():
        raise CannotJudge(
            f"Waits for a runner that has the engine {name}. Its owner defines it in engines/{name}.toml."
        )
    if obstacle := confinement.obstacle():
        raise CannotJudge(f"Waits for a runner that can confine an engine. On this one, {obstacle}")
    try:
        tables = _read(home() / "engines" / f"{name}.toml")
        if like := tables.pop("like", None):
            if like not in (shipped := sorted(path.stem for path in SHIPPED.glob("*.toml"))):
                raise ValueError(f"like: {like!r} is not one of {', '.join(shipped)}")
            usual = _read(SHIPPED / f"{like}.toml")
            if "build" in tables and "borrow_binaries" not in str(tables["build"]):  # It compiles any commit.
                usual = {key: value for key, value in usual.items() if key not in ("version_file", "extensions")}
            if like == VLLM and "python" not in tables and installation.is_added():
                tables = _with_the_added_vllm(tables, usual)
            merged = {key: usual.get(key, {}) | tables.get(key, {}) for key in ("environment", "libraries")}
            tables = usual | tables | merged
        if like != VLLM and not tables.get("serve"):
            raise ValueError("serve: is required")
        return Definition.model_validate(tables)
    except ValidationError as error:
        problem = "; ".join(
            f"{_key(each['loc'])}: {each['msg'].removeprefix('Value error, ')}" for each in error.errors()
        )
    except (OSError, TypeError, ValueError) as error:
        problem = str(error)
    raise InfrastructureError(f"This runner's engines/{name}.toml needs mending. {problem}.")


def _with_the_added_vllm(tables: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any]:
    python, folders = installation.interpreter()
    import_path = os.pathsep.join([usual["environment"]["PYTHONPATH"], *map(str, folders)])
    environment = {"PYTHONPATH": import_path} | tables.get("environment", {})
    return tables | {"python": python, "readable": [*tables.get("readable", ()), *folders], "environment": environment}


def usable_engines() -> list[str]:
    """List the engines whose patches this runner can judge."""
    usable = []
    for name in names():
        try:
            find(name)
            usable.append(name)
        except (CannotJudge, InfrastructureError) as reason:
            logger.warning("The engine %s is not offered. %s", name, reason)
    return usable


def _key(location: Iterable[int | str]) -> str:
    return ".".join(part for part in location if isinstance(part, str))


def names() -> list[str]:
    return sorted(path.stem for path in home().glob("engines/*.toml") if re.fullmatch(NAME_PATTERN, path.stem))


def _read(path: Path) -> dict[str, Any]:
    return toml.parse(decode(path.read_bytes()))


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Tell if a path matches any pattern. A pattern that names a folder covers all that is in it."""
    return any(fnmatchcase(path, each) or fnmatchcase(path, f"{each.rstrip('/')}/*") for each in patterns)
