"""An article's Markdown: its parts, and its forms as HTML and as plain text. Raw HTML stays text."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import Any

import pygments
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from knowledge import maths, svg
from knowledge.catalog import NAME, Broken

# Links name files, so that they work in a checkout, over the Markdown routes and in an exported skill.
ARTICLE_LINK = re.compile(rf"(?:\./)?({NAME.pattern})\.md(#.*)?", re.ASCII)
FIGURE_LINK = re.compile(rf"\.\./figures/({NAME.pattern})\.svg", re.ASCII)


@dataclass(frozen=True)
class Heading:
    level: int
    anchor: str
    text: str


@dataclass(frozen=True)
class Part:
    line: int
    """Where its paragraph or block starts, from 1."""
    text: str


class Document:
    def __init__(self, markdown: str) -> None:
        tokens = _parser.parse(markdown)
        # The catalog has the title.
        self._tokens = tokens[3:] if tokens and tokens[0].tag == "h1" else tokens

    def headings(self) -> list[Heading]:
        return [
            Heading(int(opening.tag[1]), str(opening.attrs["id"]), _plain(inline.children or ()))
            for opening, inline in pairwise(self._tokens)
            if opening.type == "heading_open" and "id" in opening.attrs
        ]

    def links(self) -> list[Part]:
        return [Part(line, str(token.attrs["href"])) for line, token in self._find("link_open")]

    def images(self) -> list[Part]:
        return [Part(line, str(token.attrs["src"])) for line, token in self._find("image")]

    def formulas(self) -> list[Part]:
        return [Part(line, token.content) for line, token in self._find("math_inline", "math_block")]

    def code(self, language: str) -> list[Part]:
        return [Part(line, token.content) for line, token in self._find("fence") if token.info.strip() == language]

    def text(self) -> str:
        return _plain(self._tokens)

    def html(self, url_of: Callable[[str], str], figures: Mapping[str, Path]) -> str:
        """Each link to an article points at `url_of(slug)`."""
        return str(_parser.renderer.render(self._tokens, _parser.options, {"url_of": url_of, "figures": figures}))

    def _find(self, *types: str) -> Iterator[tuple[int, Token]]:
        line = 1
        for block in self._tokens:
            line = block.map[0] + 1 if block.map else line
            yield from ((line, token) for token in (block, *(block.children or ())) if token.type in types)


def _plain(tokens: Sequence[Token]) -> str:
    def of(token: Token) -> str:
        if token.children:
            return _plain(token.children)
        if token.type.startswith("math_"):
            return maths.text(token.content) + "\n" * token.block
        if token.type in ("th_close", "td_close", "heading_close"):
            return " · "
        return "\n" if token.type in ("softbreak", "hardbreak", "paragraph_close") else token.content

    return "".join(map(of, tokens))


def _link(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> Any:
    token = tokens[index]
    if link := ARTICLE_LINK.fullmatch(str(token.attrs["href"])):
        token = token.copy(attrs=token.attrs | {"href": env["url_of"](link[1]) + (link[2] or "")})
    return f"<a{renderer.renderAttrs(token)}>"


def _figure(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """Inlined, so that it draws in the page's colours. Any other image would need the network, and becomes its text."""
    caption, drawing = escape(_plain(tokens[index].children or ())), ""
    if (link := FIGURE_LINK.fullmatch(str(tokens[index].attrs["src"]))) and link[1] in env["figures"]:
        with suppress(Broken):
            drawing = svg.clean(env["figures"][link[1]])
    if not drawing:
        return caption
    return (
        f'<span class="drawing" role="img" aria-label="{caption}" tabindex="0">{drawing}</span>'
        f'<span class="caption" aria-hidden="true">{caption}</span>'
    )


def cell(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """Aligned by a class, as the pages' policy allows no style attribute."""
    side = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="align-{side}">' if side else f"<{tokens[index].tag}>"


def _code(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    try:
        lexer = get_lexer_by_name(tokens[index].info.strip())
    except ClassNotFound:
        lexer = get_lexer_by_name("text")
    code = pygments.highlight(tokens[index].content, lexer, HtmlFormatter(nowrap=True))
    return f'<pre tabindex="0"><code>{code}</code></pre>\n'


def _formula(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    token = tokens[index]
    typeset = maths.html(token.content, is_block=token.block)
    return f'<div class="wide" tabindex="0">{typeset}</div>\n' if token.block else typeset


_parser = MarkdownIt("js-default", {"html": False})
_parser.use(anchors_plugin, min_level=2, max_level=6)
_parser.use(dollarmath_plugin, allow_labels=False, allow_space=False)  # "$2 or $3" is not maths.
_parser.add_render_rule("link_open", _link)
_parser.add_render_rule("image", _figure)
_parser.add_render_rule("fence", _code)
_parser.add_render_rule("code_block", _code)
_parser.add_render_rule("math_inline", _formula)
_parser.add_render_rule("math_block", _formula)
_parser.add_render_rule("th_open", cell)
_parser.add_render_rule("td_open", cell)
# What can scroll takes the focus, for those with only a keyboard.
_parser.add_render_rule("table_open", lambda *_: '<div class="wide" tabindex="0"><table>\n')
_parser.add_render_rule("table_close", lambda *_: "</table></div>\n")
