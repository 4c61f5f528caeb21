"""Parses an article with Python-Markdown, and gives its parts, its HTML and its plain text. Raw HTML stays text."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from html import escape, unescape
from itertools import count
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element

from markdown import Markdown
from markdown.serializers import to_html_string
from markdown.treeprocessors import Treeprocessor
from markdown.util import AMP_SUBSTITUTE, HTML_PLACEHOLDER_RE, HtmlStash

from knowledge import maths, svg
from knowledge.catalog import NAME, CatalogError
from knowledge.commonmark import CommonMark
from knowledge.formulas import Formulas, is_displayed, is_formula
from knowledge.highlighting import highlight

# Links name files, so that they work in a checkout, over the Markdown routes and in an exported skill.
ARTICLE_LINK = re.compile(rf"(?:\./)?({NAME.pattern})\.md(#.*)?", re.ASCII)
FIGURE_LINK = re.compile(rf"\.\./figures/({NAME.pattern})\.svg", re.ASCII)

_UNSAFE_LINK = re.compile(r"(javascript|vbscript|file|data):", re.IGNORECASE)
_HEADINGS = ("h2", "h3", "h4", "h5", "h6")
_EXTENSIONS: dict[str, dict[str, object]] = {
    "tables": {"use_align_attribute": True},
    "pymdownx.arithmatex": {"generic": True, "block_syntax": [], "tex_inline_wrap": ["", ""]},
    "pymdownx.betterem": {},
    "pymdownx.quotes": {},
    "pymdownx.tilde": {"subscript": False},
}


@dataclass(frozen=True)
class Heading:
    level: int
    anchor: str
    text: str


@dataclass(frozen=True)
class Part:
    line: int
    """The line of the source on which it starts, counted from 1."""
    text: str


class Document:
    def __init__(self, markdown: str) -> None:
        self._source, self._root = markdown, _parse(markdown)
        if len(self._root) and self._root[0].tag == "h1":  # The catalog has the title.
            del self._root[0]
        _add_anchors(self._root)

    def headings(self) -> list[Heading]:
        anchored = (each for each in self._root.iter() if "id" in each.attrib)
        return [Heading(int(each.tag[1]), each.attrib["id"], _inner_text(each)) for each in anchored]

    def links(self) -> list[Part]:
        return self._located(_address(each.attrib["href"]) for each in self._root.iter("a"))

    def images(self) -> list[Part]:
        return self._located(_address(each.attrib["src"]) for each in self._root.iter("img"))

    def formulas(self) -> list[Part]:
        return self._located(each.text or "" for each in self._root.iter() if is_formula(each))

    def code(self, language: str) -> list[Part]:
        fences = [each for each in self._root.iter("pre") if each.get("language") == language]
        openings = self._located(each.attrib["opening"] for each in fences)
        return [Part(opening.line, _inner_text(fence)) for opening, fence in zip(openings, fences, strict=True)]

    def text(self) -> str:
        return _inner_text(self._root)

    def html(self, url_of: Callable[[str], str], figures: Mapping[str, Path]) -> str:
        """Render the article, with each link to another article pointing at `url_of(slug)`."""
        root, stash = deepcopy(self._root), HtmlStash()
        for element in list(root.iter()):
            if element.tag == "a":
                _point(element, url_of)
            elif element.tag == "img":
                _replace(element, _figure(element, figures), stash)
            elif element.tag == "pre":
                _replace(element, _highlighted(element), stash)
            elif is_formula(element):
                _replace(element, _typeset(element), stash)
            elif element.tag == "table":  # Whatever can scroll takes the focus, for those with only a keyboard.
                table = Element("table")
                table.extend(element)
                element.tag, element.attrib, element[:] = "div", {"class": "wide", "tabindex": "0"}, [table]
            elif side := element.attrib.pop("align", ""):  # The pages' policy allows no style attribute.
                element.set("class", f"align-{side}")
        html = "".join(map(to_html_string, root))
        return HTML_PLACEHOLDER_RE.sub(lambda found: str(stash.rawHtmlBlocks[int(found[1])]), html)

    def _located(self, texts: Iterable[str]) -> list[Part]:
        """Find each text in the source, after the one before it, since Python-Markdown keeps no positions."""
        parts, position = [], 0
        for text in texts:
            start = text.strip().partition("\n")[0]
            found = self._source.find(start, position)
            position = found + 1 if found >= 0 else self._source.find(start) + 1 or position
            parts.append(Part(self._source.count("\n", 0, position) + 1, text))
        return parts


class _KeepTree(Treeprocessor):
    root = Element("div")

    def run(self, root: Element) -> None:
        self.root = root


def _parse(markdown: str) -> Element:
    """Return the element tree. As always in Python-Markdown, its texts and attributes still hold HTML entities."""
    md = Markdown(extensions=[*_EXTENSIONS, CommonMark(), Formulas()], extension_configs=_EXTENSIONS)
    md.preprocessors.deregister("html_block")
    md.inlinePatterns.deregister("html")
    md.inlinePatterns.deregister("entity")
    md.treeprocessors.deregister("prettify")
    md.treeprocessors.register(kept := _KeepTree(), "keep", -1)
    md.convert(markdown)
    for link in kept.root.iter("a"):  # Mail addresses are obfuscated, with a stand-in for the ampersand.
        link.text = (link.text or "").replace(AMP_SUBSTITUTE, "&")
        link.set("href", link.attrib["href"].replace(AMP_SUBSTITUTE, "&"))
    for verbatim in kept.root.iterfind(".//tr/*//*"):  # In a table, a pipe is escaped even in code and formulas.
        verbatim.text = (verbatim.text or "").replace("\\|", "|")
    return kept.root


def _add_anchors(root: Element) -> None:
    """Give headings GitHub's anchors. The `toc` extension numbers repeats differently, which would break links."""
    taken = set[str]()
    for heading in (each for each in root.iter() if each.tag in _HEADINGS):
        words = _without_formulas(heading)
        if slug := re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-"):
            numbered = (f"{slug}-{number}" if number else slug for number in count())
            heading.set("id", next(each for each in numbered if each not in taken))
            taken.add(heading.attrib["id"])


def _address(attribute: str) -> str:
    """Percent-encode an address, so that no space or control character can hide its scheme."""
    decoded = re.sub(r"&#?\w+;", lambda entity: unescape(entity[0]), attribute)
    return quote(decoded.strip(), safe="%/:?#@!$&'()*+,;=")


def _text(element: Element) -> str:
    if is_formula(element):
        return maths.text(element.text or "") + "\n" * (element.tag == "div")
    if element.tag in ("th", "td", "h1", *_HEADINGS):
        return f"{_inner_text(element)} · "
    if element.tag in ("p", "br", "li", "ul", "ol", "pre"):
        return f"\n{_inner_text(element)}\n"
    return unescape(element.get("alt", "")) + _inner_text(element)


def _without_formulas(element: Element) -> str:
    return "" if is_formula(element) else _inner_text(element, _without_formulas)


def _inner_text(element: Element, of_child: Callable[[Element], str] = _text) -> str:
    return unescape(element.text or "") + "".join(of_child(each) + unescape(each.tail or "") for each in element)


def _point(link: Element, url_of: Callable[[str], str]) -> None:
    href = _address(link.attrib.pop("href"))
    if article := ARTICLE_LINK.fullmatch(href):
        href = url_of(article[1]) + (article[2] or "")
    if _UNSAFE_LINK.match(href):
        link.tag = "span"
    else:
        link.set("href", escape(href))


def _replace(element: Element, html: str, stash: HtmlStash) -> None:
    """Put finished HTML in an element's place. An element without a tag is written as its text alone."""
    element.tag, element.text, element[:] = None, stash.store(html), []  # type: ignore[assignment]


def _figure(image: Element, figures: Mapping[str, Path]) -> str:
    """Inline a figure, so that it draws in the page's colours. Other images would need the network, so become text."""
    caption, drawing = escape(_text(image)), ""
    if (link := FIGURE_LINK.fullmatch(image.attrib["src"])) and link[1] in figures:
        with suppress(CatalogError):
            drawing = svg.sanitise(figures[link[1]])
    if not drawing:
        return caption
    return (
        f'<span class="drawing" role="img" aria-label="{caption}" tabindex="0">{drawing}</span>'
        f'<span class="caption" aria-hidden="true">{caption}</span>'
    )


def _highlighted(pre: Element) -> str:
    code = highlight(_inner_text(pre), pre.get("language", ""))
    return f'<pre tabindex="0"><code>{code}</code></pre>'


def _typeset(formula: Element) -> str:
    mathml = maths.html(formula.text or "", is_block=is_displayed(formula))
    return f'<{formula.tag} class="wide" tabindex="0">{mathml}</{formula.tag}>' if is_displayed(formula) else mathml
