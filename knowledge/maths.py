"""Converts LaTeX to MathML, which a browser typesets without a script, and to a line of text for search."""

import re
import unicodedata
from html import escape, unescape
from xml.etree.ElementTree import Element, tostring

import nh3
from latex2mathml.converter import convert_to_element

from knowledge.latex import as_rows, rewritten

_LINEAR = {
    "mfrac": "{}/{}",
    "msub": "{}_{}",
    "msup": "{}^{}",
    "msubsup": "{}_{}^{}",
    "munder": "{}_{}",
    "munderover": "{}_{}^{}",
}
_TAGS = {*_LINEAR, "math", "mi", "mn", "mo", "mtext", "mrow", "mspace", "msqrt", "mroot", "mover", "mstyle"}
_TAGS |= {"mpadded", "mphantom", "mtable", "mtr", "mtd", "menclose"}
_ATTRIBUTES = {"display", "displaystyle", "scriptlevel", "mathvariant", "stretchy", "fence", "form", "accent", "width"}
_ATTRIBUTES |= {"lspace", "rspace", "minsize", "maxsize", "movablelimits", "linethickness", "columnalign"}
_ATTRIBUTES |= {"notation", "columnspacing"}
_CLEANER = nh3.Cleaner(tags=_TAGS, attributes={"*": _ATTRIBUTES})  # \href and \style would pass otherwise.


def parse(latex: str, *, is_block: bool = False) -> Element | None:
    """Return the formula as MathML, or None if it cannot be typeset."""
    display = "block" if is_block else "inline"
    try:
        root = convert_to_element(source := rewritten(latex.strip()), display=display)
        if any(map(_is_row_mark, root.iter())):
            root = convert_to_element(as_rows(source), display=display)
    except Exception:  # The library's errors have no base of their own.
        return None
    if any(_is_row_mark(node) or _is_unconverted(node) for node in root.iter()):
        return None
    for node in root.iter():
        node.text = unescape(node.text or "")
        _adapt_to_browsers(node)
    return root


def html(latex: str, *, is_block: bool) -> str:
    root = parse(latex, is_block=is_block)
    if root is None:
        return f'<code class="latex" title="This formula could not be typeset">{escape(latex.strip())}</code>'
    return _CLEANER.clean(tostring(root, encoding="unicode", short_empty_elements=False))


def text(latex: str) -> str:
    root = parse(latex)
    return latex if root is None else " ".join(_linear(root).split())


def _is_row_mark(node: Element) -> bool:
    """Tell if the node is the end of a row or of a cell that stands in no table."""
    return (node.tag, node.text) == ("mi", "&") or node.get("linebreak") == "newline"


def _is_unconverted(node: Element) -> bool:
    """Tell if the node is a command that the library passed through, or lacks an argument."""
    is_source = re.search(r"\\[a-zA-Z]", node.text or "") or node.text in ("$", r"\[", r"\]")
    return bool(is_source) or (node.tag in _LINEAR and len(node) != _LINEAR[node.tag].count("{}"))


def _adapt_to_browsers(node: Element) -> None:
    """Make up for the attributes that MathML Core lacks, and for its defaults that differ from TeX's."""
    text = node.text or ""
    if node.tag == "mo" and text in "()[]|" and "fence" not in node.attrib and "minsize" not in node.attrib:
        node.attrib.setdefault("stretchy", "false")  # As in TeX, only \left and \right grow.
    if node.tag in ("mi", "mo") and text.isalpha() and len(text) > 1:  # A function, such as log.
        node.tag = "mo"
        node.attrib |= {"lspace": "0.1em", "rspace": "0.1em"}
    if node.tag != "mtext" and (style := node.get("mathvariant")):
        node.text = "".join(_styled(character, style) for character in text)
    for before, table, after in zip(node, node[1:], node[2:], strict=False):
        if table.tag == "mtable" and before.tag == after.tag == "mo" and not (before.attrib or after.attrib):
            before.attrib = after.attrib = {"stretchy": "true"}  # The brackets of a matrix.


def _styled(character: str, style: str) -> str:
    """Return the letter or digit from Unicode's mathematical alphabets, or as it is if they lack it."""
    name = re.sub("LATIN |GREEK |LETTER ", "", unicodedata.name(character, ""))
    try:
        return unicodedata.lookup(f"MATHEMATICAL {style.replace('bold-', 'bold ').upper()} {name}")
    except KeyError:
        return character


def _linear(node: Element) -> str:
    parts, form = [_linear(child) for child in node], _LINEAR.get(node.tag, "")
    if parts and form.count("{}") == len(parts):
        return form.format(*map(_grouped, parts)) + " " * (node.tag != "mfrac")
    if node.tag == "msqrt":
        return f"√{_grouped(''.join(parts))}"
    if node.tag == "mspace" or node.text in tuple("=+−×·⋅≈≤≥<>"):
        return f" {node.text} "
    return (node.text or "") + {"mtable": "; ", "mtr": " "}.get(node.tag, "").join(parts)


def _grouped(part: str) -> str:
    part = part.strip()
    return part if re.fullmatch(r"[\w.]*|.", part) else f"({part})"
