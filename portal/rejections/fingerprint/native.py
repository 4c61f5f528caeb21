"""Tokenises C, CUDA and PTX. Only names that the source declares are the author's, so `expf` and `logf` differ."""

import re
from collections.abc import Iterable, Iterator, Set

from portal.rejections.fingerprint.tokens import LINKED, Name, Unit

_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_C_TOKEN = re.compile(
    r"""#[ \t]*include[^\n\0]*|#[ \t]*\w+|"(?:\\.|[^"\\\n])*"?|'\\?.'|\.?\d(?:[eEpP][+-]|[\w.])*|\w+|"""
    r"::|->|\+\+|--|&&|\|\||[-+*/%&|^<>=!]=|\S"
)
_END_OF_DIRECTIVE = "\0"
_PTX = re.compile(r"\.(?:entry|func)\s")
_PTX_TOKEN = re.compile(r"[%$\w]+(?:\.[\w:]+)*|\.[\w:]+|\S")
_PTX_FUNCTION = re.compile(r"\.(?:entry|func)\s+(?:\([^()]*\)\s*)?([$\w]+)")
_PTX_OWN = re.compile(
    r"(?!(?:ret|bra|exit|call|trap|sm_\w+|WARP_SZ|%(?:lane|n?warp|n?sm|grid)id|%(?:clock|lanemask|globaltimer)\w*)$)"
    r"[%$A-Za-z_][$\w]*"
)
_NOT_A_TYPE = {"return", "else", "case", "goto", "sizeof", "do", "new", "delete", "throw", "namespace"}
_BUILT_IN = re.compile(r"void|bool|char|short|int|long|float|double|unsigned|const|restrict|if|for|while|\w+_t|__\w+")


def looks_like_source(text: str) -> bool:
    return ";" in text and "(" in text


def symbols(sources: Iterable[str], attributes: Set[str]) -> set[str]:
    """Return the names declared outside any function, and those that a macro declares and Python uses as attributes."""
    found: set[str] = set()
    for source in map(_uncommented, sources):
        if _PTX.search(source):
            found.update(_PTX_FUNCTION.findall(source))
            continue
        for tokens in _top_level(source):
            found.update(name for name, is_outer in _declared(tokens) if is_outer)
            if tokens[0] in found:
                found.update(
                    tokens[at + 2] for at in range(len(tokens) - 2) if _macro_declares(tokens, at, found, attributes)
                )
    return found


def units(source: str, linked: Set[str]) -> Iterator[Unit]:
    source = _uncommented(source)
    if _PTX.search(source):
        source = re.sub(r"^[ \t]*\.(?:file|loc)\s.*", "", source, flags=re.MULTILINE)
        tokens = _PTX_TOKEN.findall(source)
        yield [Name(each, LINKED if each in linked else "") if _PTX_OWN.fullmatch(each) else each for each in tokens]
        return
    unit: Unit = []
    for number, tokens in enumerate(_top_level(source)):
        own = {name for name, is_outer in _declared(tokens) if not is_outer}
        for before, token in zip(["", *tokens], tokens, strict=False):
            if before in (".", "->") or not (token in own or token in linked):
                unit.append(token)
            else:
                unit.append(Name(f"{number} {token}") if token in own else Name(token, LINKED))
    yield unit  # The whole file is one unit, since a macro's effect depends on its place.


def _macro_declares(tokens: list[str], at: int, macros: Set[str], attributes: Set[str]) -> bool:
    return tokens[at] in macros and tokens[at + 1] == "(" and tokens[at + 2] in attributes


def _uncommented(source: str) -> str:
    return _COMMENT.sub(lambda match: match[1] or " ", source.replace("\\\n", " "))


def _top_level(source: str) -> Iterator[list[str]]:
    """Yield the tokens of each function, declaration and directive."""
    tokens, depth = list[str](), 0
    for token in _C_TOKEN.findall(_DIRECTIVE.sub(lambda line: line[0] + _END_OF_DIRECTIVE, source)):
        tokens.append(re.sub(r'".*"|\s', "", token) if token.startswith("#") else token)
        depth += (token == "{") - (token == "}")
        ends = (_END_OF_DIRECTIVE,) if tokens[0].startswith("#") else (";", "}")
        if depth <= 0 and token in ends:
            yield tokens
            tokens, depth = [], 0
    if tokens:
        yield tokens


def _declared(tokens: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield each name that follows a type, with True if code elsewhere can see it."""
    variables, depth, listing, in_pragma, kind = set[str](), 0, None, False, ""
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        depth += (token in "({[") - (token in ")}]")
        in_pragma = token == "#pragma" or (in_pragma and token != _END_OF_DIRECTIVE)
        if token == ";" or (listing is not None and depth < listing):
            listing = None
        if token.isidentifier() and not (in_pragma or _BUILT_IN.fullmatch(token) or before in (".", "->", "::")):
            is_typed = kind.isidentifier() and kind not in _NOT_A_TYPE and kind not in variables
            is_listed = before == "," and listing == depth
            if before == "#define" or after == "=" or ((is_typed or is_listed) and after in ";,)[({:>"):
                is_type = before in ("typename", "class", "struct")
                if not is_type:
                    variables.add(token)
                yield token, before == "#define" or (depth == 0 and before not in ("typename", "class"))
                listing = depth + (before == "#define")  # A macro's parameters have no types.
            elif before == "(" and listing == depth and tokens[0] == "#define":
                yield token, False
        if token not in ("*", "&"):
            kind = "" if before in (".", "->") else token
