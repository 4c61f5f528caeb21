"""Defines `[source]` in `kernel.toml`, and the record of the outside source that a submission carries."""

import re
import sys
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from kernels.envelope import Section, fold

FOLDER = "source"
"""Holds all that a submission carries from elsewhere."""
ORIGIN = f"{FOLDER}/ORIGIN.json"
ENVIRONMENT_PATTERN = r"[a-z0-9][a-z0-9._-]{0,39}"

_LIBRARIES = ("torch", "triton", "numpy")


def _package(text: str) -> str:
    name = text.replace("-", "_")
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"takes the names that packages are imported by, such as liger_kernel, not {text[:60]!r}")
    if name in _LIBRARIES or name in sys.stdlib_module_names:
        raise ValueError(f"cannot name {name}: calling its finished operators is not a kernel of your own")
    return name


def _inside(text: str) -> str:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"must stay inside the repository, and {text[:60]!r} does not")
    return str(path)


def _repository(text: str) -> str:
    address = urlsplit(text)
    if address.password or (address.username and address.scheme in ("http", "https")):
        raise ValueError("must hold no password or token, since reviewers read it. Use git's credential helper")
    return text


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if text and not re.fullmatch(pattern, text):
            raise ValueError(f"{problem}, not {text[:60]!r}")
        return text

    return AfterValidator(check)


PackageName = Annotated[str, Field(max_length=100), AfterValidator(_package)]
RelativePath = Annotated[str, Field(max_length=1000), AfterValidator(_inside)]


class Source(Section):
    packages: Annotated[tuple[PackageName, ...], Field(max_length=32)] = ()
    """Their kernels count as the submission's own. Each is taken from the repository if that has it."""
    git: Annotated[str, Field(max_length=500), AfterValidator(_repository)] = ""
    commit: Annotated[str, _matching(r"\w[\w./+-]{0,199}", "must be a commit, a tag or a branch")] = ""
    paths: Annotated[tuple[RelativePath, ...], Field(max_length=200)] = ()
    """Files and folders of the repository that no import leads to."""
    environment: Annotated[
        str, BeforeValidator(fold), _matching(ENVIRONMENT_PATTERN, "must be the name of a runner's environment")
    ] = ""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.git) != bool(self.commit):
            raise ValueError("needs both git and commit, or neither")
        if self.paths and not self.git:
            raise ValueError("has paths, which need git and commit")
        return self

    @property
    def is_carried(self) -> bool:
        return bool(self.packages or self.git)


class Package(Section):
    name: PackageName
    root: RelativePath = "."
    """The folder under `source/` that it is imported from."""
    distribution: str = Field("", max_length=100)
    version: str = Field("", max_length=100)
    is_compiled: bool = False
    """Set if it has compiled parts. It then runs as installed, and the carried files must equal the installed ones."""

    def __str__(self) -> str:
        return f"{self.distribution or self.name} {self.version}".strip()


class Origin(Section):
    """Says where the files under `source/` came from, as the author's machine found them."""

    asked: Source
    commit: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    packages: Annotated[tuple[Package, ...], Field(max_length=100)] = ()
    called: tuple[str, ...] = ()
    """The files on the way from the entry to its kernels. The others are there because these import them."""

    def __str__(self) -> str:
        installed = [str(each) for each in self.packages if each.version or not self.commit]
        return ", ".join([*[f"{self.asked.git} at {self.commit[:12]}"] * bool(self.commit), *installed])

    def answers(self, source: Source) -> bool:
        return self.asked.model_copy(update={"environment": source.environment}) == source

    @property
    def compiled(self) -> list[Package]:
        return [each for each in self.packages if each.is_compiled]


def read_origin(files: Mapping[str, str]) -> Origin | None:
    """Return the record among a submission's files, if there is one. Raises ValueError if it is malformed."""
    try:
        return Origin.model_validate_json(files[ORIGIN]) if ORIGIN in files else None
    except ValidationError:
        raise ValueError(f"{ORIGIN} is malformed. Delete the folder {FOLDER}, and it is gathered again") from None


def is_carried(name: str, files: Mapping[str, str]) -> bool:
    return ORIGIN in files and name.startswith(f"{FOLDER}/")


def to_read(files: Mapping[str, str]) -> dict[str, str]:
    """Return the author's own files and the carried ones that hold the kernel, without those only imported."""
    try:
        origin = read_origin(files)
    except ValueError:
        origin = None
    called = set(origin.called if origin else files)
    return {name: text for name, text in files.items() if name in called or not is_carried(name, files)}
