"""Converts LaTeX to MathML, which a browser typesets without a script, and to a line of text for search."""

import re
from html import escape, unescape
from xml.etree.ElementTree import Element, tostring

import nh3
from latex2mathml.converter import convert_to_element

_LINEAR = {
    "mfrac": "{}/{}",
    "msub": "{}_{}",
    "msup": "{}^{}",
    "msubsup": "{}_{}^{}",
    "munder": "{}_{}",
    "munderover": "{}_{}^{}",
}
_TAGS = {*_LINEAR, "math", "mi", "mn", "mo", "mtext", "mrow", "mspace", "msqrt", "mroot", "mover", "mstyle"}
_TAGS |= {"mpadded", "mphantom", "mtable", "mtr", "mtd"}
_ATTRIBUTES = {"display", "displaystyle", "scriptlevel", "mathvariant", "stretchy", "fence", "form", "accent", "width"}
_ATTRIBUTES |= {"lspace", "rspace", "minsize", "maxsize", "movablelimits", "linethickness", "columnalign"}
_CLEANER = nh3.Cleaner(tags=_TAGS, attributes={"*": _ATTRIBUTES})  # \href and \style would pass otherwise.


def parse(latex: str, *, is_block: bool = False) -> Element | None:
    """Return the formula as MathML, or None if it cannot be typeset."""
    try:
        root = convert_to_element(latex.strip(), display="block" if is_block else "inline")
    except Exception:  # The library's errors have no base of their own.
        return None
    for node in root.iter():
        node.text = unescape(node.text or "")
        if re.match(r"\\[a-zA-Z]", node.text):  # An unknown command is passed through.
            return None
        if node.tag == "mo" and node.text in "()[]|" and "fence" not in node.attrib and "minsize" not in node.attrib:
            node.set("stretchy", "false")  # As in TeX, only \left and \right grow.
        if node.tag == "mo" and node.text.isalpha() and len(node.text) > 1:
            node.attrib |= {"lspace": "0.1em", "rspace": "0.1em"}
    return root


def html(latex: str, *, is_block: bool) -> str:
    root = parse(latex, is_block=is_block)
    if root is None:
        return f"<code>{escape(latex)}</code>"
    return _CLEANER.clean(tostring(root, encoding="unicode", short_empty_elements=False))


def text(latex: str) -> str:
    root = parse(latex)
    return latex if root is None else " ".join(_linear(root).split())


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
