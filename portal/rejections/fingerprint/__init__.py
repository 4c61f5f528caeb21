"""Fingerprints a kernel, ignoring its names, comments, formatting and file names. The source is parsed, never run."""

import hashlib
import heapq
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from kernels import diffs, source
from kernels.languages import NATIVE
from kernels.manifest import MANIFEST
from portal.rejections.fingerprint import native, python
from portal.rejections.fingerprint.tokens import Name, Unit

_SHINGLE = 6
_SKETCH = 128
MAX_CHARACTERS = 2**20


@dataclass(frozen=True)
class Code:
    digest: str
    """Two copies of the same kernel have the same digest."""
    sketch: list[int]
    """A MinHash sketch holds the smallest hashes of the runs of tokens, so similar kernels share many of them."""


def of(files: Mapping[str, str], entries: Sequence[str] = ()) -> Code:
    """Fingerprint a submission's files. `entries` are written as in the manifest, such as "kernel.py:rms_norm"."""
    read = dict(_to_tokenise(files))
    units = sorted(filter(None, _units(read, entries)), key=_shape)
    others = sorted(text for name, text in files.items() if name not in read and name not in (source.ORIGIN, MANIFEST))
    shingles = {
        zlib.crc32(" ".join(shape[start : start + _SHINGLE]).encode(errors="replace"))
        for shape in map(_shape, units)
        for start in range(len(shape) - _SHINGLE + 1)
    }
    digest = hashlib.sha256(ascii([*_numbered(units), *others]).encode()).hexdigest()
    return Code(digest, heapq.nsmallest(_SKETCH, shingles))


def resemblance(one: Sequence[int], other: Sequence[int]) -> float:
    """Estimate from two sketches the fraction of runs of tokens that both kernels have: their Jaccard similarity."""
    sample = heapq.nsmallest(_SKETCH, {*one, *other})
    return len(set(sample).intersection(one, other)) / len(sample) if sample else 0


def _to_tokenise(files: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield files up to a limit, and none that is only imported: two kernels of one library are not alike for those.

    The others count towards the digest as they stand.
    """
    left = MAX_CHARACTERS
    for name, text in source.to_read(files).items():
        if len(text) <= left:
            left -= len(text)
            yield name, text


def _units(files: Mapping[str, str], entries: Sequence[str]) -> Iterator[Unit]:
    modules = python.parse({name: text for name, text in files.items() if name.endswith(".py")})
    sources = [text for name, text in files.items() if name.endswith(NATIVE)]
    code = "\n".join([*sources, *(files[name] for name in modules)])
    symbols = native.symbols([*sources, *python.embedded_sources(modules)], set(re.findall(r"\.(\w+)", code)))
    program = python.Program(modules, symbols, {PurePosixPath(name).stem for name in files})
    yield from program.units(entries)
    for name, text in files.items():
        if name.endswith(NATIVE):
            yield from native.units(text, symbols)
        elif diffs.is_diff(name) and name in entries:  # Context and indentation are kept, as they carry meaning.
            for change in diffs.changes(text):
                lines = (line.text for line in change.lines if line.text.startswith((" ", "+", "-", "rename")))
                yield [word for line in lines for word in re.findall(r"^.\s*|\S+", line)] if change.path else []
        elif name not in (*modules, MANIFEST) and (name.endswith(".py") or PurePosixPath(name).name in code):
            yield [*text.split()]  # Python that does not parse, or data that the code reads.


def _shape(unit: Unit) -> list[str]:
    return ["$" if isinstance(token, Name) else token for token in unit]


def _numbered(units: Sequence[Unit]) -> Iterator[list[str | int]]:
    """Replace each name by the order of its first appearance, counting up within a unit and down for shared names."""
    shared: dict[Name, int] = {}
    for unit in units:
        own: dict[Name, int] = {}
        yield [
            token
            if isinstance(token, str)
            else (shared.setdefault(token, ~len(shared)) if token.scope else own.setdefault(token, len(own)))
            for token in unit
        ]
