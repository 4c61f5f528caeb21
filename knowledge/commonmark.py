"""A Python-Markdown extension for the CommonMark rules that articles rely on and no published extension provides.

Python-Markdown cuts a text into blocks at blank lines and nests by four spaces. In CommonMark a list, a fence or a
table may follow a paragraph directly, and a list item holds whatever is indented as far as its own text.
"""

import re
import string
from xml.etree.ElementTree import Element, SubElement

from markdown import Extension, Markdown
from markdown.blockprocessors import BlockProcessor
from markdown.inlinepatterns import LINK_RE, LinkInlineProcessor, ReferenceInlineProcessor, SubstituteTagInlineProcessor
from markdown.util import AtomicString, code_escape, nearing_recursion_limit

from knowledge import formulas

_RULE = re.compile(r" {0,3}(?:(?:- *){3,}|(?:\* *){3,}|(?:_ *){3,})$", re.MULTILINE)
_ITEM = re.compile(r"(?P<marker> {0,3}(?:[-+*]|(?P<number>\d{1,9})[.)]))(?P<gap> {1,4}(?=\S)| |$)", re.MULTILINE)
_FENCE = re.compile(r"(?P<indent> {0,3})(?P<fence>`{3,}(?!.*`)|~{3,})(?P<language>.*)\n?")
_HEADING = re.compile(r" {0,3}(?P<level>#{1,6})(?: +(?P<text>.*?))?(?: +#+)? *$", re.MULTILINE)
_TABLE = r" {0,3}(?=\S).*\|.*\n {0,3}(?=.*\|)\|? *:?-+:? *(?:\| *:?-+:? *)*\|? *$"
_LIST_OR_QUOTE = r" {0,3}(?:(?:[-+*]|1[.)]) +\S|>)"
_INTERRUPTION = re.compile(
    "|".join([_LIST_OR_QUOTE, _TABLE, *(each.pattern for each in (_RULE, _FENCE, _HEADING, formulas.OPENING))]),
    re.MULTILINE,
)
"""Matches a line that ends a paragraph without a blank line before it."""
_COMPLETE = re.compile(r" {0,3}(?![>#]).+\n(?:=+|-+) *$", re.MULTILINE)
"""Matches an underlined heading, which needs no blank line after it."""


class CommonMark(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        blocks = md.parser.blockprocessors
        for name in ("indent", "olist", "ulist"):
            blocks.deregister(name)
        blocks.register(_Fence(md.parser), "fence", 95)
        blocks.register(_List(md.parser), "list", 94)
        blocks.register(_Heading(md.parser), "hashheader", 93)
        blocks.register(_Splitter(md.parser), "splitter", 79.95)  # Just after indented code.
        md.inlinePatterns.register(_Link(LINK_RE, md), "link", 160)
        md.inlinePatterns.register(_Reference(LINK_RE, md), "reference", 170)
        md.inlinePatterns.register(SubstituteTagInlineProcessor(r"\\\n", "br"), "backslash_break", 101)
        md.ESCAPED_CHARS = list(string.punctuation)


class _Fence(BlockProcessor):
    """Parse fenced code. As a block processor, unlike the published ones, it sees a list item's text dedented."""

    def test(self, parent: Element, block: str) -> bool:
        return bool(_FENCE.match(block))

    def run(self, parent: Element, blocks: list[str]) -> None:
        text = "\n\n".join(blocks)
        opening = _FENCE.match(text)
        assert opening
        closing = rf"(?m)^ {{0,3}}{opening['fence']}+ *$"
        code, *rest = re.split(closing, text[opening.end() :], maxsplit=1)
        code = re.sub(rf"(?m)^ {{0,{len(opening['indent'])}}}", "", code)
        if (language := opening["language"].strip()) == "math":
            formulas.add_displayed(parent, code)
        else:
            pre = SubElement(parent, "pre", language=language, opening=opening[0].strip())
            pre.text = AtomicString(code_escape(code))  # A <code> child would be given the blank lines that follow.
        blocks[:] = "".join(rest).lstrip("\n").split("\n\n")


class _List(BlockProcessor):
    """Parse a whole list, and then each item's text as blocks of its own."""

    def test(self, parent: Element, block: str) -> bool:
        return bool(_ITEM.match(block)) and not _RULE.match(block) and not nearing_recursion_limit()

    def run(self, parent: Element, blocks: list[str]) -> None:
        text = "\n\n".join(blocks)
        first = _ITEM.match(text)
        assert first
        element = SubElement(parent, "ol" if first["number"] else "ul")
        if first["number"] and int(first["number"]) != 1:
            element.set("start", str(int(first["number"])))
        items, end = [], 0
        while (item := _ITEM.match(text, end)) and item["marker"][-1] == first["marker"][-1]:
            if _RULE.match(text, end):
                break
            content, end = _item_content(text, item)
            items.append(content)
        # In the state "list", paragraphs get no element of their own.
        self.parser.state.set("looselist" if "\n\n" in text[:end].rstrip() else "list")
        for content in items:
            self.parser.parseChunk(SubElement(element, "li"), content)
        self.parser.state.reset()
        blocks[:] = text[end:].split("\n\n")


def _item_content(text: str, item: re.Match[str]) -> tuple[str, int]:
    """Return the dedented text of a list item, and the position at which the item ends."""
    indent = " " * (len(item["marker"]) + max(len(item["gap"]), 1))
    first, *following = text[item.end() :].split("\n")
    lines, end = [first], item.end() + len(first) + 1
    for line in following:
        if not line.strip() or line.startswith(indent):
            lines.append(line[len(indent) :])
        elif lines[-1] and not (_ITEM.match(line) or _INTERRUPTION.match(text, end) or _FENCE.match(lines[-1])):
            lines.append(line)  # A paragraph may go on without its indentation.
        else:
            break
        end += len(line) + 1
    return "\n".join(lines).strip("\n"), end


class _Heading(BlockProcessor):
    """Parse a heading, which may be indented, and whose hashes are set off by spaces: "#5" is none, "## C#" is one."""

    def test(self, parent: Element, block: str) -> bool:
        return bool(_HEADING.match(block))

    def run(self, parent: Element, blocks: list[str]) -> None:
        heading = _HEADING.match(blocks[0])
        assert heading
        SubElement(parent, f"h{len(heading['level'])}").text = heading["text"]
        blocks[0] = blocks[0][heading.end() + 1 :]


class _Splitter(BlockProcessor):
    """Cut a block in two where CommonMark starts another without a blank line."""

    def test(self, parent: Element, block: str) -> bool:
        return _first_end(block) < len(block)

    def run(self, parent: Element, blocks: list[str]) -> None:
        end = _first_end(blocks[0])
        blocks[:1] = [blocks[0][:end], blocks[0][end + 1 :]]


def _first_end(block: str) -> int:
    """Return the position at which the first of the CommonMark blocks in `block` ends."""
    if complete := _COMPLETE.match(block):
        return complete.end()
    is_quote, in_formulas = block.lstrip().startswith(">"), formulas.spans(block)
    for newline in re.finditer(r"\n(?! {0,3}>)" if is_quote else r"\n", block):
        if _INTERRUPTION.match(block, newline.end()) and not any(newline.start() in each for each in in_formulas):
            return newline.start()
    return len(block)


class _Link(LinkInlineProcessor):
    """Leave `kernel[grid](x, y)` as text: an address has no space in it, unless it is in angle brackets."""

    def getLink(self, data: str, index: int) -> tuple[str, str | None, int, bool]:
        href, title, end, is_link = super().getLink(data, index)
        return href, title, end, is_link and (" " not in href or data.startswith("(<", index))


class _Reference(ReferenceInlineProcessor):
    """Read `[1] [2]` as two links, and not as a text and its label."""

    RE_LINK = re.compile(r"\[([^\]]*)\]")
