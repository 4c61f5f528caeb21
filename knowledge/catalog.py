"""Loads `catalog.yaml`, `provenance.yaml`, their articles and `vocabulary.yaml`: ours, and then a team's own.

A built-in article may carry its entry and its sources as front matter instead, so that adding one edits no list.
"""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, ValidationError, field_validator

from kernels import operators as known_operators
from kernels.text import decode
from knowledge.vocabulary import Vocabulary

ROOT = Path(__file__).parent

Kind = Literal["guide", "operator", "hardware", "model", "pattern"]
KINDS: dict[Kind, str] = {
    "guide": "Guides",
    "operator": "Operators",
    "hardware": "Hardware",
    "model": "Models",
    "pattern": "Patterns",
}
HARDWARE = {"hopper": "Hopper", "ampere": "Ampere", "ada": "Ada", "blackwell": "Blackwell", "cdna3": "AMD CDNA3"}
MODELS = {
    "qwen3": "Qwen3",
    "qwen3-moe": "Qwen3 MoE",
    "qwen3-5": "Qwen3.5",
    "llama": "Llama",
    "gemma": "Gemma",
    "deepseek-v3": "DeepSeek-V3",
    "gpt-oss": "gpt-oss",
}

NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
"""The name of an article or a figure must match this, since it is a file's name and part of an address."""
_FRONT_MATTER = re.compile(r"---\n(.*?\n)---\n", re.DOTALL)


class CatalogError(Exception):
    """A folder cannot be loaded. Each argument is a problem, and starts with the file at fault."""


def is_web_address(url: str) -> bool:
    try:
        HttpUrl(url)
    except ValidationError:
        return False
    return bool(re.fullmatch(r"https?://[^\s/<>][^\s<>]*", url))  # HttpUrl accepts typos, as browsers do.


def _one_of(known: Collection[str], what: str) -> AfterValidator:
    def validate(name: str) -> str:
        if name not in known:
            raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(known)}")
        return name

    return AfterValidator(validate)


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_min_length=1)


class Source(_Entry):
    title: str
    how: Literal["read", "measured"]
    used_for: str
    url: str = ""

    @field_validator("url")
    @classmethod
    def _is_well_formed(cls, url: str) -> str:
        if not is_web_address(url):
            raise ValueError(f"malformed URL {url!r}")
        return url


class Article(_Entry):
    slug: str
    title: str
    summary: str
    when: str
    """Says when the article helps, in words that complete "Read it ..."."""
    operators: tuple[Annotated[str, _one_of(known_operators.names(), "operator")], ...] = ()
    """This is empty for an article that applies to every operator. `hardware` and `models` work in the same way."""
    hardware: tuple[Annotated[str, _one_of(HARDWARE, "hardware")], ...] = ()
    models: tuple[Annotated[str, _one_of(MODELS, "model")], ...] = ()
    kind: Kind = Field(default_factory=lambda entry: "operator" if entry.get("operators") else "guide")
    sources: tuple[Source, ...]
    markdown: str
    folder: Path = Field(exclude=True)
    skipped_lines: int = Field(0, exclude=True)
    """The lines of front matter that stand before `markdown` in the file."""

    @property
    def path(self) -> Path:
        return self.folder / "articles" / f"{self.slug}.md"

    @property
    def is_local(self) -> bool:
        """True if the article comes from the team that runs this portal, and not with Headroom."""
        return self.folder != ROOT


@dataclass(frozen=True)
class Catalog:
    articles: dict[str, Article]
    """Maps slugs to articles. An article that replaces another takes its place in the order."""
    figures: dict[str, Path]
    vocabulary: Vocabulary


@dataclass(frozen=True)
class Section:
    """A section of the catalog, which holds the articles of one kind."""

    kind: Kind
    title: str
    articles: list[Article]


def load(*folders: Path) -> Catalog:
    """Load the folders in order. A later one adds articles and figures, and replaces those of the same name."""
    return Catalog(
        {article.slug: article for folder in folders for article in _articles_in(folder)},
        {path.stem: path for folder in folders for path in sorted(folder.glob("figures/*.svg"))},
        reduce(Vocabulary.with_added, map(_vocabulary_in, folders), Vocabulary()),
    )


def folders() -> list[Path]:
    own = os.environ.get("HEADROOM_KNOWLEDGE")
    return [ROOT, Path(own).expanduser().absolute()] if own else [ROOT]


@cache
def current() -> Catalog:
    return load(*folders())


def articles() -> dict[str, Article]:
    return current().articles


def vocabulary() -> Vocabulary:
    return current().vocabulary


def sections() -> list[Section]:
    found = {kind: [each for each in articles().values() if each.kind == kind] for kind in KINDS}
    return [Section(kind, title, found[kind]) for kind, title in KINDS.items() if found[kind]]


def about(operator: str, among: Mapping[str, Article] | None = None) -> list[Article]:
    """Return the operator's own articles, then others that name it, then those that apply to every operator."""
    found = [each for each in (among or articles()).values() if operator in each.operators or not each.operators]
    return sorted(found, key=lambda article: (not article.operators, article.kind != "operator"))


def read(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise CatalogError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CatalogError(f"{path}: not UTF-8") from None


def _articles_in(folder: Path) -> list[Article]:
    entries, provenance = _mapping(folder / "catalog.yaml"), _mapping(folder / "provenance.yaml")
    if folder == ROOT:  # In a team's folder, a file that catalog.yaml does not list is a draft.
        for slug, entry in _front_matters():
            entries[slug], provenance[slug] = entry, entry.pop("sources", None)
    problems = [f"{folder}/provenance.yaml: {slug}: not in catalog.yaml" for slug in provenance if slug not in entries]
    found = []
    for slug, entry in entries.items():
        try:
            found.append(_article(folder, slug, entry, provenance.get(slug)))
        except CatalogError as error:
            problems += error.args
    if problems:
        raise CatalogError(*problems)
    return sorted(found, key=lambda article: list(KINDS).index(article.kind)) if folder == ROOT else found


def _vocabulary_in(folder: Path) -> Vocabulary:
    path = folder / "vocabulary.yaml"
    try:
        return Vocabulary.model_validate(_mapping(path) if path.exists() else {})
    except ValidationError as error:
        problems = (f"{path}: {'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise CatalogError(*problems) from None


def _front_matters() -> list[tuple[str, dict[str, Any]]]:
    """Return the built-in articles that carry their own entry, by its optional `order`, and then those without one."""
    fronts = {path: _FRONT_MATTER.match(read(path)) for path in sorted(ROOT.glob("articles/*.md"))}
    found = [(path.stem, _mapping(path, front[1])) for path, front in fronts.items() if front]
    return sorted(found, key=lambda each: float(each[1].pop("order", "inf")))


def _article(folder: Path, slug: str, entry: Any, sources: Any) -> Article:
    if not NAME.fullmatch(slug):
        raise CatalogError(
            f"{folder}/catalog.yaml: {slug}: a name has up to 64 letters, digits, hyphens and underscores"
        )
    if not isinstance(entry, dict):
        raise CatalogError(f"{folder}/catalog.yaml: {slug}: expected title, summary and when")
    if not sources:
        raise CatalogError(f"{folder}/provenance.yaml: {slug}: no sources")
    text = read(folder / "articles" / f"{slug}.md")
    start = front.end() if folder == ROOT and (front := _FRONT_MATTER.match(text)) else 0
    body = {"markdown": text[start:], "skipped_lines": text.count("\n", 0, start)}
    try:
        return Article.model_validate(entry | {"slug": slug, "sources": sources, "folder": folder} | body)
    except ValidationError as error:
        files: dict[int | str, str] = {"sources": "provenance.yaml", "markdown": f"articles/{slug}.md"}
        problems = [
            f"{folder}/{files.get(each['loc'][0], 'catalog.yaml')}: {'.'.join(map(str, (slug, *each['loc'])))}: "
            + each["msg"].removeprefix("Value error, ")
            for each in error.errors()
            if each["type"] != "default_factory_not_called"
        ]
        raise CatalogError(*problems) from None


def _mapping(path: Path, text: str = "") -> dict[str, Any]:
    try:
        # Every value here is text, so `4090` and `no` stay as they were typed.
        found = yaml.load(text or read(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader)) or {}
    except yaml.YAMLError as error:
        raise CatalogError(f"{path}: not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(found, dict):
        raise CatalogError(f"{path}: expected an entry under each name")
    return found
