"""Defines a submission, which is `kernel.toml` and source files as text, identified by a hash of their content."""

import codecs
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO

from kernels import diffs
from kernels.languages import SUFFIXES
from kernels.manifest import MANIFEST, Manifest, ManifestError
from kernels.patches import PatchManifest, parse_any_manifest
from kernels.text import decode

MAX_FILES = 32
MAX_BYTES = 1024 * 1024

_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_NAME = re.compile(r"(\w[\w .()+-]{0,99}/){0,4}\w[\w .()+-]{0,99}", re.ASCII)
_PATCH_TABLE = re.compile(rb"""^[ \t\["']*patch["' \t]*[].=]""", re.MULTILINE)


class SubmissionError(ValueError):
    """The files cannot be taken as a submission."""


@dataclass(frozen=True)
class Submission:
    files: Mapping[str, str]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(dict(self.files), sort_keys=True).encode()).hexdigest()

    @cached_property
    def manifest(self) -> Manifest:
        """Parse the manifest and check that the files it names are present, or raise ManifestError."""
        if MANIFEST not in self.files:
            raise ManifestError({"": "is missing"})
        manifest = parse_any_manifest(self.files[MANIFEST])
        for key, entry in manifest.entries.items():
            name = entry.partition(":")[0]
            if name not in self.files:
                raise ManifestError({key: f"names {name}, which is not among the files"})
            if not self.files[name].strip():
                raise ManifestError({key: f"names {name}, which is empty"})
        if isinstance(manifest, PatchManifest):
            manifest.check_diff(self.files)
        return manifest

    def write(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")

    def to_zip(self, folder: str) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in self.files.items():
                archive.writestr(f"{folder}/{name}", text)
        return buffer.getvalue()


def from_streams(streams: Iterable[tuple[str, IO[bytes]]]) -> Submission:
    """Read named files within the limits. A BOM and the kind of line end do not change the result."""
    files: dict[str, str] = {}
    budget = MAX_BYTES
    for name, stream in streams:
        with stream:
            content = stream.read(budget + 1)
        budget -= len(content)
        if budget < 0 or len(files) == MAX_FILES:
            raise SubmissionError(f"A submission holds at most {MAX_FILES} files and {MAX_BYTES >> 20} MiB.")
        name = MANIFEST if name.lower() == MANIFEST else name
        _check_name(name, files)
        files[name] = _text(name, content)
    return Submission(files)


def from_texts(texts: Iterable[tuple[str, str]]) -> Submission:
    return from_streams((name, io.BytesIO(text.encode())) for name, text in texts)


def from_folder(folder: Path) -> Submission:
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    try:
        return from_streams(_sources(names, lambda name: (folder / name).open("rb")))
    except OSError as error:
        raise SubmissionError(str(error)) from None


def from_zip(stream: IO[bytes]) -> Submission:
    """Read an archive of a submission's files, or of the one folder that holds them."""
    try:
        with zipfile.ZipFile(stream) as archive:
            names = [name for name in archive.namelist() if _is_source(name)]
            # zipfile expands the other methods with no bound, however little is read.
            if any(archive.getinfo(name).compress_type not in _METHODS for name in names):
                raise SubmissionError("The archive is not compressed with Deflate. Make an ordinary zip.")
            top = names[0].partition("/")[0] + "/" if names else ""
            prefix = top if all(name.startswith(top) for name in names) else ""
            return from_streams(
                _sources([name.removeprefix(prefix) for name in names], lambda name: archive.open(prefix + name))
            )
    except SubmissionError:
        raise
    except Exception as error:  # zipfile passes on whatever its decompressors raise.
        raise SubmissionError(f"The archive cannot be read: {error}") from None


def _sources(names: Sequence[str], opened: Callable[[str], IO[bytes]]) -> Iterator[tuple[str, IO[bytes]]]:
    """Open the source files. A diff counts only in a patch, and is ignored beside a kernel."""
    is_patch = False
    if manifest := next((name for name in names if name.lower() == MANIFEST), None):
        with opened(manifest) as stream:
            is_patch = _PATCH_TABLE.search(stream.read(MAX_BYTES).removeprefix(codecs.BOM_UTF8)) is not None
    return ((name, opened(name)) for name in names if _is_source(name) and (is_patch or not diffs.is_diff(name)))


def _is_source(name: str) -> bool:
    """Return False for the files that editors, compilers and archivers leave beside the source."""
    path = PurePosixPath(name)
    litter = any(re.match(r"\.[^.]|__pycache__$|__MACOSX$", part) for part in path.parts)
    return path.suffix.lower() in SUFFIXES and not litter


def _check_name(name: str, taken: Iterable[str]) -> None:
    if not _NAME.fullmatch(name) or not _is_source(name):
        raise SubmissionError(
            f"{name[:80]!r} is not a usable file name: use ASCII letters, digits, _ and -, "
            f"ending in one of {' '.join(SUFFIXES)}."
        )
    if any(f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/") for other in taken):
        raise SubmissionError(f"The name {name} is used twice.")


def _text(name: str, content: bytes) -> str:
    try:
        text = decode(content)
    except UnicodeDecodeError:
        raise SubmissionError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise SubmissionError(f"{name} holds NUL bytes. Save it as UTF-8 text.")
    return text


def needs_nvcc(submission: Submission) -> bool:
    """Return whether building it needs nvcc. CUDA that NVRTC compiles does not."""
    python = [text for name, text in submission.files.items() if name.endswith(".py")]
    return submission.manifest.language == "cuda" and any(
        re.search("libkernel.so|cpp_extension", each) for each in python
    )
