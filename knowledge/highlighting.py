"""Colours source code in one pass, so that time follows the length of the text whatever it holds.

Pygments' lexers backtrack: one line of C can take them minutes. Here a token that has begun always matches, to the end
of its line or of the text if it is never closed, and no repeat gives back what it took. Keep both when adding a rule.
A repeated group is made atomic and not possessive, which Python before 3.11.5 matches wrongly.
"""

import builtins
import keyword
import re
from collections.abc import Iterable
from html import escape

MAX_CHARACTERS = 2**20
"""The rest of a longer text stays plain."""


def _words(words: Iterable[str]) -> str:
    return rf"(?<![\w.])(?:{'|'.join(words)})\b"


def _quoted(quote: str) -> str:
    return rf"{quote}(?>(?:[^{quote}\\\n]++|\\[\s\S])*){quote}?"


def _long_quoted(quote: str) -> str:
    return rf"{quote * 3}(?>(?:[^{quote}\\]++|\\[\s\S]|{quote}(?!{quote * 2}))*)(?:{quote * 3})?"


def _syntax(**rules: str) -> re.Pattern[str]:
    """Join the patterns of a language's tokens. Each is named after its class in `code.css`."""
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in rules.items()), re.MULTILINE)


_NUMBER = r"(?<![\w.])\.?\d(?>(?:[eEpP][+-]|'(?=\w)|[\w.])*)"
_STRING = "|".join(map(_quoted, "\"'"))
_LONG_STRING = "|".join(map(_long_quoted, "\"'"))
_SLASH_COMMENT = r"//.*+|/\*(?>(?:[^*]++|\*(?!/))*)(?:\*/)?"
_HASH_COMMENT = r"(?<!\S)#.*+"
_CHARACTER = r"'(?:[^\\'\n]|\\[^\n]\w{0,8})'"

_C_KEYWORDS = """alignas alignof asm auto break case catch class concept const const_cast consteval constexpr continue
decltype default delete do dynamic_cast else enum explicit extern false final for friend goto if inline mutable
namespace new noexcept nullptr operator override private protected public register reinterpret_cast requires restrict
return sizeof static static_assert static_cast struct switch template this throw true try typedef typename union using
virtual volatile while __[a-z][a-z_]{0,30}__"""
_C_TYPES = r"bool dim3 (?:char|double|float|half|u?int)[1-4]? long short signed unsigned void \w{1,40}_t"
_RUST_KEYWORDS = """as async await break const continue crate dyn else enum extern false fn for if impl in let loop
match mod move mut pub ref return self Self static struct super trait true type unsafe use where while"""

_C = _syntax(
    c1=_SLASH_COMMENT,
    cp=r"^[ \t]*+#[ \t]*+\w*+",
    s=rf"""{_quoted('"')}|{_CHARACTER}|(?<=include )<[^>\n]*+>?""",
    mi=_NUMBER,
    k=_words(_C_KEYWORDS.split()),
    kt=_words(_C_TYPES.split()),
    nf=r"(?<=void )\w++(?=\()",
)
_PYTHON = _syntax(
    c1="#.*+",
    s=rf"(?:\b[bBfFrRuU]{{1,2}})?(?:{_LONG_STRING}|{_STRING})",
    mi=_NUMBER,
    nd=r"^[ \t]*+@[\w.]++",
    nf=r"(?:(?<=\bdef )|(?<=\bclass ))\w++",
    k=_words(keyword.kwlist),
    nb=_words(name for name, value in vars(builtins).items() if callable(value) and name.islower() and name[0] != "_"),
)
_PTX = _syntax(c1=_SLASH_COMMENT, s=_quoted('"'), mi=_NUMBER, k=r"(?<![\w.])\.\w++", nb=r"%[\w.]++")
_RUST = _syntax(c1=_SLASH_COMMENT, s=f"""{_quoted('"')}|{_CHARACTER}""", mi=_NUMBER, k=_words(_RUST_KEYWORDS.split()))
_TOML = _syntax(c1="#.*+", k=r"^\[.*+", s=f"{_LONG_STRING}|{_STRING}", mi=_NUMBER, kt=_words(["true", "false"]))
_SETTINGS = _syntax(c1=_HASH_COMMENT, s=rf"(?<!\w)(?:{_STRING})", mi=_NUMBER, kt=_words(["true", "false", "null"]))
_SHELL = _syntax(c1=_HASH_COMMENT, s=_STRING, nb=r"\$\{?\w++\}?")
_DIFF = _syntax(c1="^@@.*+", s=r"^\+.*+", mi="^-.*+")

_SYNTAXES = {
    name: syntax
    for names, syntax in {
        "c h cc cpp cxx c++ hh hpp hxx inc inl ipp tpp tcc def cu cuh cuda hip": _C,
        "py pyi python": _PYTHON,
        "ptx": _PTX,
        "rs rust": _RUST,
        "toml": _TOML,
        "json yaml yml": _SETTINGS,
        "sh bash shell cmake": _SHELL,
        "diff patch": _DIFF,
    }.items()
    for name in names.split()
}


def highlight(text: str, language: str) -> str:
    """Return the text as HTML, in which no tag spans two lines. `language` is a name, or a file's suffix."""
    syntax, html, done = _SYNTAXES.get(language.lower()), [], 0
    for token in syntax.finditer(text, 0, MAX_CHARACTERS) if syntax else ():
        opening = f'<span class="{token.lastgroup}">'
        inside = escape(token[0]).replace("\n", f"</span>\n{opening}")
        html.append(f"{escape(text[done : token.start()])}{opening}{inside}</span>")
        done = token.end()
    return "".join([*html, escape(text[done:])])
