"""Renders people's Markdown as HTML that can run nothing and fetch nothing."""

import re
from typing import Any

from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

_SAFE_LINK = re.compile(r"https?://|mailto:|#|/(?!/)", re.IGNORECASE)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


def _link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    tokens[index].attrSet("rel", "nofollow noreferrer")
    return renderer.renderToken(tokens, index, options, env)


def _cell(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    """Align a table's cell by a class, as the pages' policy allows no style attribute."""
    side = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="align-{side}">' if side else f"<{tokens[index].tag}>"


# An image would tell its host who reads the review, so it becomes a link.
_parser = _Parser("js-default", {"html": False, "breaks": True}).disable(["image", "heading", "lheading"])
_parser.add_render_rule("link_open", _link)
_parser.add_render_rule("th_open", _cell)
_parser.add_render_rule("td_open", _cell)


def render(text: str) -> SafeString:
    return SafeString(_parser.render(text))
