"""Damaging a valid file a little at a time, so that a parser is met deep inside and not only at its door."""

import json
import re
from contextlib import suppress

_NUMBERS = [
    "0",
    "-1",
    "1",
    "3",
    "-0.0",
    "1e-320",
    "1e308",
    "1e999",
    "nan",
    "inf",
    "NaN",
    "Infinity",
    "9" * 19,
    "9" * 5000,
]
_PIECES = [*"\"'\\\n\r\t\0,;=[]{}()<>#$%*_`|/.-: ", "\ufeff", "\u202e", "\u2028", "ﷺ", "İ", "²", "🙂", "../", "\\ud800"]
_PIECES += ["\\u0000", "<i id=x>", "javascript:", "[" * 2000, "(" * 300, "> " * 500, "x" * 5000, "true", "null", "None"]
_VALUES = [
    None,
    True,
    0,
    -1,
    3,
    1.5,
    1e308,
    10**30,
    float("nan"),
    "",
    "x",
    "\0",
    "\ud800",
    "../x.py",
    [],
    [[]],
    [None],
    {},
]
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)


def of_text(draw, text):
    with suppress(ValueError, RecursionError):
        if draw.random() < 0.6:
            return json.dumps(_of_json(draw, json.loads(text)))
    tokens = _TOKEN.findall(text) or [""]
    for _ in range(draw.choice([1, 1, 1, 2, 3, 8])):
        numbers = [at for at, token in enumerate(tokens) if token[:1].isdigit()]
        at, span = draw.randrange(len(tokens)), draw.choice([1, 1, 2, 10])
        match draw.randrange(7):
            case 0 | 1 if numbers:
                tokens[draw.choice(numbers)] = draw.choice(_NUMBERS)
            case 2:
                tokens[at : at + span] = [""]
            case 3:
                tokens[at] = draw.choice(tokens)
            case 4:
                lines = "".join(tokens).split("\n")
                lines[draw.randrange(len(lines))] = draw.choice(["", *lines])
                tokens = _TOKEN.findall("\n".join(lines)) or [""]
            case _:
                tokens[at : at + draw.randrange(2)] = [draw.choice(_PIECES)]
    return "".join(tokens)


def of_bytes(draw, content):
    content = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 5])):
        at = draw.randrange(len(content) + 1)
        content[at : at + draw.choice([1, 1, 1, 0, 4, 10**6])] = draw.choice(
            [b"", b"\0", b"\xff" * 4, draw.randbytes(1)]
        )
    return bytes(content)


def of_files(draw, files):
    name = draw.choice(sorted(files))
    if draw.random() < 0.15:
        return {of_text(draw, each) if each == name else each: text for each, text in files.items()}
    return {**files, name: of_text(draw, files[name])}


def _of_json(draw, value):
    if isinstance(value, dict | list) and value and draw.random() < 0.9:
        key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if draw.random() < 0.1:
            del value[key]
        else:
            value[key] = _of_json(draw, value[key])
        return value
    return of_text(draw, value) if isinstance(value, str) and draw.random() < 0.5 else draw.choice(_VALUES)
