"""Finds dead links, bad figures and other problems in a catalog. Outside addresses are checked but never opened."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from kernels import operators
from knowledge import maths, svg
from knowledge.catalog import Catalog, CatalogError, is_web_address
from knowledge.markup import ARTICLE_LINK, FIGURE_LINK, Document


def problems(catalog: Catalog, folder: Path, inbound: Mapping[str, str]) -> list[str]:
    """List the catalog's problems, and the files in `folder` that nothing uses.

    `inbound` maps each link into the catalog from elsewhere, as `slug#anchor`, to the place that has it.
    """
    # Blank lines stand for the front matter, so that line numbers are the file's.
    documents = {
        slug: Document("\n" * article.skipped_lines + article.markdown) for slug, article in catalog.articles.items()
    }
    targets = {*documents, *(f"{slug}#{each.anchor}" for slug in documents for each in documents[slug].headings())}
    found, used = [], {article.path for article in catalog.articles.values()}
    for slug, document in documents.items():
        path = catalog.articles[slug].path
        for link in document.links():
            if not _resolves(link.text, slug, targets):
                found.append(f"{path}:{link.line}: dead link {link.text}")
        for image in document.images():
            if (figure := FIGURE_LINK.fullmatch(image.text)) and figure[1] in catalog.figures:
                used.add(catalog.figures[figure[1]])
            else:
                found.append(f"{path}:{image.line}: missing figure {image.text}")
        for formula in document.formulas():
            if maths.parse(formula.text) is None:
                found.append(f"{path}:{formula.line}: cannot typeset {formula.text.strip()}")
    found += [f"{where}: dead link {link}" for link, where in inbound.items() if link not in targets]
    return [*found, *_orphans(folder, used), *_bad_figures(catalog), *_operators_without_article(catalog, folder)]


def _resolves(href: str, slug: str, targets: set[str]) -> bool:
    if link := ARTICLE_LINK.fullmatch(f"{slug}.md{href}" if href.startswith("#") else href):
        return link[1] + unquote(link[2] or "") in targets
    return is_web_address(href) or href.startswith("mailto:")


def _orphans(folder: Path, used: set[Path]) -> Iterator[str]:
    for name, why in (("articles", "catalog.yaml does not list it"), ("figures", "no article shows it")):
        for path in sorted(folder.glob(f"{name}/[!.]*")):
            if path not in used:
                yield f"{path}: orphan file: {why}"


def _bad_figures(catalog: Catalog) -> Iterator[str]:
    for path in catalog.figures.values():
        try:
            yield from (f"{path}: <{tag}> is not allowed, and is left out" for tag in svg.dropped_elements(path))
        except CatalogError as error:
            yield from error.args


def _operators_without_article(catalog: Catalog, folder: Path) -> Iterator[str]:
    covered = {name for each in catalog.articles.values() if each.kind == "operator" for name in each.operators}
    for name in operators.names():
        if name not in covered:
            yield f"{folder}/catalog.yaml: operator {name} has no article"
