"""Turns the bytes of a user's file into text. Every file is UTF-8, with or without a byte order mark."""

import io
from gzip import GzipFile
from typing import IO


def open_text(binary: IO[bytes] | GzipFile, errors: str = "strict") -> io.TextIOWrapper:
    """Read a binary stream as text, with every kind of line end turned into a newline."""
    return io.TextIOWrapper(binary, encoding="utf-8-sig", errors=errors)


def decode(content: bytes) -> str:
    """Return a whole file as text. Raises UnicodeDecodeError."""
    return open_text(io.BytesIO(content)).read()
