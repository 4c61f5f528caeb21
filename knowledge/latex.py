"""Rewrites LaTeX as people write it into the part of it that latex2mathml converts rightly."""

import re

_TABLES = {"array", "cases", "smallmatrix", "align*"}
_TABLES |= {f"{fence}matrix{star}" for fence in ("", "p", "b", "B", "v", "V") for star in ("", "*")}
_ALIGNED = (r"\begin{align*}{}", r"\end{align*}")  # Without the braces, a leading [x] would be read as an option.
_CENTRED = (r"{\displaystyle\begin{matrix}", r"\end{matrix}}")
_INSTEAD = {
    **dict.fromkeys(("align", "aligned", "alignat", "alignedat", "flalign", "split"), _ALIGNED),
    **dict.fromkeys(("gather", "gathered", "multline", "multlined"), _CENTRED),
    **dict.fromkeys(("equation", "displaymath", "math"), ("", "")),
    "eqnarray": (r"{\displaystyle\begin{array}{rcl}", r"\end{array}}"),
    "dcases": (r"{\displaystyle\begin{cases}", r"\end{cases}}"),
    "rcases": (r"\left.\begin{array}{ll}", r"\end{array}\right\}"),
    "subarray": (r"\begin{smallmatrix}", r"\end{smallmatrix}"),
}
"""The opening and the closing that stand in for an environment, with or without its star."""

_GROUP = r"\{((?:\\.|[^\\{}]|\{(?:\\.|[^\\{}])*\})*)\}"
_ENVIRONMENT = re.compile(r"\\(begin|end)\s*\{([a-zA-Z]+\*?)\}")
_UNUSED = re.compile(
    r"(\\\\)\*?(?:\[\s*-?[\d.]+\s*[a-z]{2}\s*\])?"  # The space after a row.
    r"|(\\begin\{(?:aligned|gathered|array)\})\[[tbc]\]"
    r"|(\\begin\{(?:alignat\*?|alignedat|subarray)\})\{\w+\}"
    r"|(?<!\\)&[&\s]*(?=\\end)"  # The library drops a last row whose last cell is empty.
    r"|\\label\{[^}]*\}|\\(?:nonumber|notag|nolimits)(?![a-zA-Z])"
)
_TEXT = re.compile(rf"\\(text(?:bf|it|normal|rm|sf|tt)?|mbox)\s*{_GROUP}")
_OPERATOR = re.compile(rf"\\operatorname(\*?)\s*{_GROUP}")
_ESCAPED = re.compile(r"\\([ #$%&_{}])|\\[,:;]|~|[{}]")


def rewritten(latex: str) -> str:
    """Raises ValueError for an unknown environment or an unmatched brace, which the library would let pass."""
    latex = _UNUSED.sub(lambda found: found[1] or found[2] or found[3] or "", latex)
    braces = re.sub(r"\\.|[^{}]", "", latex, flags=re.DOTALL)
    if braces.count("{") != braces.count("}"):
        raise ValueError("unmatched brace")
    latex = _OPERATOR.sub(_operator, _TEXT.sub(_text, latex))
    return _ENVIRONMENT.sub(_environment, latex.replace(r"\tag", r"\qquad\tag"))


def as_rows(latex: str) -> str:
    """Put a formula that has `\\\\` or `&`, and no environment around them, into one."""
    opening, closing = _ALIGNED if re.search(r"(?<!\\)&(?!#)", latex) else _CENTRED
    return f"{opening} {latex}\n{closing}"


def _environment(found: re.Match[str]) -> str:
    if instead := _INSTEAD.get(found[2].rstrip("*")):
        return instead[found[1] == "end"] + " "
    if found[2] not in _TABLES:
        raise ValueError(f"unknown environment {found[2]}")
    return found[0]


def _text(found: re.Match[str]) -> str:
    """Take the formulas out of a text, and replace its escapes, since the library copies a text as it is."""
    parts = enumerate(re.split(r"(?<!\\)\$", found[2]))
    joined = "".join(part if index % 2 else rf"\{found[1]}{{{_unescaped(part)}}}" for index, part in parts if part)
    return f"{{{joined}}}"


def _operator(found: re.Match[str]) -> str:
    """Write a name that is more than letters, such as top\\_k, as text. The library would split it up."""
    name = re.sub(r"\\[,;: ]", " ", found[2])
    if re.fullmatch(r"[a-zA-Z ]+", name):
        return rf"\operatorname{found[1]}{{{name}}}"
    return rf"{{\text{{{_unescaped(name)}}}}}" if re.fullmatch(r"(?:[\w .-]|\\_)+", name) else rf"\mathrm{{{name}}}"


def _unescaped(text: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        return f"&#{ord(found[1])};" if (found[1] or " ") != " " else "" if found[0] in "{}" else " "

    return _ESCAPED.sub(replacement, text)
