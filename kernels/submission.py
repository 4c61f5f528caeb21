"""Defines a submission, which is `kernel.toml` and source files as text, identified by a hash of their content."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO

from kernels import listing
from kernels.languages import NATIVE, SUFFIXES
from kernels.manifest import MANIFEST, Manifest, ManifestError
from kernels.patches import PatchManifest, parse_any_manifest
from kernels.source import FOLDER, ORIGIN, Origin, read_origin
from kernels.text import decode

MAX_FILES = 1000
MAX_BYTES = 7 * 2**20
"""With JSON's escapes this still fits in one request to a portal."""
MAX_DEPTH = 12

_NAME = re.compile(r"(\w[\w .,=()\[\]+-]{0,99}/)*\w[\w .,=()\[\]+-]{0,199}", re.ASCII)
_BUILT_BY_NVCC = re.compile(r"libkernel\.so|cpp_extension|TORCH_LIBRARY|PYBIND11_MODULE|TVM_FFI_DLL_EXPORT")


class SubmissionError(ValueError):
    """The files cannot be taken as a submission."""


@dataclass(frozen=True)
class Submission:
    files: Mapping[str, str]
    left_out: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Why each other file of the folder, archive or upload was not taken, by its name."""
    needs_claim: bool = field(default=True, compare=False)
    """Only a run on the author's own machine unsets this."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(dict(self.files), sort_keys=True).encode()).hexdigest()

    @cached_property
    def manifest(self) -> Manifest:
        """Parse the manifest and check that the files it names are present, or raise ManifestError."""
        if MANIFEST not in self.files:
            raise ManifestError({"": "is missing"})
        manifest = parse_any_manifest(self.files[MANIFEST], needs_claim=self.needs_claim)
        for key, entry in manifest.entries.items():
            name = entry.partition(":")[0]
            if name not in self.files:
                raise ManifestError({key: f"names {name}, which is not among the files"})
            if not self.files[name].strip():
                raise ManifestError({key: f"names {name}, which is empty"})
        if isinstance(manifest, PatchManifest):
            manifest.patch.check_diff(self.files)
        if manifest.source.is_carried and not self.origin:
            problem = "names source that is not among the files. `headroom submit` takes it along from your machine"
            raise ManifestError({"source": problem})
        if self.origin and not self.origin.answers(manifest.source):
            raise ManifestError(
                {"source": f"is not what {ORIGIN} records. Delete the folder {FOLDER}, and submit again"}
            )
        return manifest

    @property
    def parts(self) -> list["Submission"]:
        """Return each kernel as a submission of its own. Those of a change all have its files."""
        if not self.manifest.is_change:
            return [self]
        return [replace(self, files={**self.files, MANIFEST: part.to_toml()}) for part in self.manifest.parts]

    @cached_property
    def origin(self) -> Origin | None:
        """Return where the source that it carries came from, if it carries any, or raise ManifestError."""
        try:
            return read_origin(self.files)
        except ValueError as error:
            raise ManifestError({"source": str(error)}) from None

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
            raise SubmissionError(f"A submission holds at most {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB.")
        name = MANIFEST if name.lower() == MANIFEST else name
        _check_name(name, files)
        files[name] = _text(name, content)
    return Submission(files)


def from_texts(texts: Iterable[tuple[str, str]]) -> Submission:
    return from_streams(as_streams(texts))


def as_streams(texts: Iterable[tuple[str, str]]) -> Iterator[tuple[str, IO[bytes]]]:
    return ((name, io.BytesIO(text.encode())) for name, text in texts)


def from_folder(folder: Path) -> Submission:
    try:
        return _from_listing(listing.of_folder(folder))
    except OSError as error:
        raise SubmissionError(str(error)) from None


def from_zip(stream: IO[bytes]) -> Submission:
    """Read an archive of a submission's files, which may lie in a folder at any depth."""
    try:
        with zipfile.ZipFile(stream) as archive:
            return _from_listing(listing.of_zip(archive))
    except (SubmissionError, listing.ListingError) as error:
        raise SubmissionError(str(error)) from None
    except Exception as error:  # zipfile passes on whatever its decompressors raise.
        raise SubmissionError(f"The archive cannot be read: {error}") from None


def from_uploads(uploads: Iterable[tuple[str, IO[bytes]]]) -> Submission:
    """Read files that were chosen one by one, among which may be some that are not source."""
    return _from_listing(listing.of_uploads(uploads))


def _from_listing(found: listing.Listing) -> Submission:
    return replace(from_streams((name, opened()) for name, opened in found.sources), left_out=found.left_out)


def _check_name(name: str, taken: Iterable[str]) -> None:
    if name.count("/") > MAX_DEPTH:
        raise SubmissionError(f"{name[:80]!r} lies more than {MAX_DEPTH} folders deep.")
    if not _NAME.fullmatch(name) or listing.left_out_as(name):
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
    manifest, files = submission.manifest, submission.files
    is_built = any(_BUILT_BY_NVCC.search(text) for name, text in files.items() if name.endswith((".py", *NATIVE)))
    has_cuda = any(part.language == "cuda" for part in manifest.parts)
    return has_cuda and (is_built or manifest.build is not None)
