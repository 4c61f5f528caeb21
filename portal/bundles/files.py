"""Writes and reads a bundle's file, which is JSON and may be gzipped."""

import gzip
import io
import re
import zlib
from typing import IO

from pydantic import ValidationError
from pydantic_core import from_json

from kernels.text import decode
from portal.bundles.format import FORMAT, VERSION, Bundle
from portal.workflow.errors import NotAllowed

MAX_BYTES = 64 * 2**20
"""This limit applies after decompression."""
_TOO_LARGE = f"A bundle holds at most {MAX_BYTES >> 20} MiB, unpacked. Export fewer reviews at a time."
_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")


class BundleError(NotAllowed):
    """A bundle is refused. The message says what is wrong with it, and where."""


def dump(bundle: Bundle, *, gzipped: bool = True) -> bytes:
    """Serialise a bundle. The same reviews always give the same bytes."""
    text = bundle.model_dump_json(indent=1).encode() + b"\n"
    if len(text) > MAX_BYTES:
        raise BundleError(_TOO_LARGE)
    return gzip.compress(text, mtime=0) if gzipped else text


def read(stream: IO[bytes]) -> Bundle:
    text = stream.read(MAX_BYTES + 1)
    if text.startswith(b"\x1f\x8b") and len(text) <= MAX_BYTES:
        try:
            text = gzip.GzipFile(fileobj=io.BytesIO(text)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BundleError("The file is damaged or cut short. Download it again.") from None
    if len(text) > MAX_BYTES:
        raise BundleError(_TOO_LARGE)
    if b"\\u0000" in text and _NUL.search(text):
        raise BundleError("The bundle holds NUL characters, which no portal exports.")
    try:
        values = from_json(decode(text), allow_inf_nan=False)
    except UnicodeDecodeError:
        raise BundleError("A bundle is UTF-8 text, which may be gzipped, and this is not.") from None
    except ValueError as error:
        raise BundleError(f"A bundle is JSON, which may be gzipped, and this is not: {error}.") from None
    return _checked(values)


def _checked(values: object) -> Bundle:
    if not isinstance(values, dict) or values.get("format") != FORMAT:
        raise BundleError("This is not a bundle of reviews. Make one with export_reviews.")
    if values.get("version") != VERSION:
        version = str(values.get("version"))[:20]
        raise BundleError(f"The bundle has version {version!r}, and this Headroom reads {VERSION}. Upgrade it.")
    try:
        return Bundle.model_validate(values)
    except ValidationError as error:
        raise BundleError(f"The bundle is malformed. {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))[:200]!r}: {first['msg']}."
