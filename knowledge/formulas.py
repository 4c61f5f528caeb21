"""A Python-Markdown extension that finds formulas, in the ways that GitHub, LaTeX and notebooks write them.

Arithmatex finds `$...$` and `\\(...\\)`. It takes a displayed formula only as a paragraph with no blank line in it.
"""

import re
from xml.etree.ElementTree import Element, SubElement

from markdown import Extension, Markdown
from markdown.blockprocessors import BlockProcessor
from markdown.inlinepatterns import InlineProcessor
from markdown.util import AtomicString

OPENING = re.compile(r" {0,3}(?:\$\$|\\\[(?=\s|\\[a-zA-Z])|\\begin\{)")
"""Matches the start of a line on which a displayed formula begins."""
_DELIMITED = (
    r"(?<!\\)\$\$(?P<dollars>.+?)\$\$"
    r"|(?<!\\)\\\[(?=\s|\\[a-zA-Z]|[^\]\n]*[=^_])(?P<brackets>.+?)(?<!\\)\\\]"  # \[1\] is a pair of escaped brackets.
)
_ENVIRONMENT = r"(?P<environment>\\begin\{(?P<name>[a-zA-Z]+\*?)\}.+?\\end\{(?P=name)\})"
_DISPLAYED = f"(?:{_DELIMITED}|{_ENVIRONMENT})"
_QUOTED = r"(?<![`$\\])\$`(?P<quoted>[^`]+)`\$(?!`)"
_LEADING = re.compile(rf" {{0,3}}{_DISPLAYED}(?P<punctuation>[.,;](?= *$))?", re.DOTALL | re.MULTILINE)
_CODE_OR_DISPLAYED = re.compile(rf"(?P<ticks>`+).+?(?P=ticks)|{_DISPLAYED}", re.DOTALL)


class Formulas(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.parser.blockprocessors.register(_Block(md.parser), "formula", 92)
        # Code has the priority 190, and Arithmatex 189.9.
        for pattern, priority in ((_QUOTED, 191), (_DELIMITED, 189.95), (_ENVIRONMENT, 189)):
            md.inlinePatterns.register(_Inline(pattern, md), f"formula {priority}", priority)


def is_formula(element: Element) -> bool:
    return element.get("class") == "arithmatex"


def is_displayed(formula: Element) -> bool:
    return "displayed" in formula.attrib


def add_displayed(parent: Element, latex: str) -> None:
    SubElement(parent, "div", {"class": "arithmatex", "displayed": ""}).text = AtomicString(latex)


def spans(block: str) -> list[range]:
    """Return the positions of the displayed formulas in a block. A line inside one starts no list and no quote."""
    return [range(*found.span()) for found in _CODE_OR_DISPLAYED.finditer(block) if not found["ticks"]]


def _latex(found: re.Match[str]) -> str:
    return next(filter(None, found.groups()))


class _Block(BlockProcessor):
    """Parse a formula that begins a block. It may hold blank lines."""

    def test(self, parent: Element, block: str) -> bool:
        return bool(OPENING.match(block))

    def run(self, parent: Element, blocks: list[str]) -> None:
        text = "\n\n".join(blocks)
        if found := _LEADING.match(text):
            add_displayed(parent, _latex(found) + (found["punctuation"] or ""))
            blocks[:] = text[found.end() :].lstrip(" ").lstrip("\n").split("\n\n")
        else:  # It is never closed. With its opening it cannot be typeset, so it is shown as it is, and reported.
            add_displayed(parent, blocks.pop(0))


class _Inline(InlineProcessor):
    """Parse a displayed formula inside a paragraph or a table, or GitHub's $`...`$."""

    def handleMatch(self, m: re.Match[str], data: str) -> tuple[Element, int, int]:  # type: ignore[override]
        formula = Element("span", {"class": "arithmatex"} | ({} if m.lastgroup == "quoted" else {"displayed": ""}))
        formula.text = AtomicString(_latex(m))
        return formula, m.start(), m.end()
