"""Reads the tensors that a workload recorded in safetensors files, and stores them as text. It needs no torch."""

import base64
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import prod
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO

from pydantic import NonNegativeInt

from kernels.imports.trace import Definition, Input, Workload
from kernels.submission import MAX_BYTES, SubmissionError
from kernels.validation import FailFastModel

Opener = Callable[[PurePosixPath], IO[bytes] | None]
"""Opens a file by its path in the data set, or returns None if the user has no such file."""

_SIZE = struct.Struct("<Q")
_MOST_HEADER_BYTES = 2**16
MOST_BYTES = MAX_BYTES // 4
"""The most that all of an import's recorded tensors may take, before they are compressed."""
_DTYPES = {
    "BOOL": ("bool", 1), "I8": ("int8", 1), "I16": ("int16", 2), "I32": ("int32", 4), "I64": ("int64", 8),
    "F8_E4M3": ("float8_e4m3fn", 1), "F8_E5M2": ("float8_e5m2", 1),
    "F16": ("float16", 2), "BF16": ("bfloat16", 2), "F32": ("float32", 4),
}  # fmt: skip


class Unavailable(Exception):
    """The recording cannot be taken along. The message says why."""


class _Stored(FailFastModel):
    dtype: str
    shape: list[NonNegativeInt]
    data_offsets: tuple[NonNegativeInt, NonNegativeInt]


def read(workload: Workload, definition: Definition, opener: Opener, room: int) -> dict[str, bytes]:
    """Return the bytes of each input that the workload recorded, if they take at most `room` together."""
    found: dict[str, bytes] = {}
    axes = {**workload.axes, **definition.constants}
    for name, tensor in definition.inputs.items():
        if (given := workload.inputs.get(name)) and given.path:
            shape = [axes[axis] for axis in tensor.shape or ()]
            found[name] = _tensor(given, name, (tensor.dtype, shape), opener, room - sum(map(len, found.values())))
    return found


def among(uploads: Sequence[tuple[str, IO[bytes]]]) -> Opener:
    """Find recordings by their names among uploaded files or in one archive. As much is read as a submission holds."""
    room = MAX_BYTES

    @cache
    def content(name: str) -> bytes | None:
        nonlocal room
        for upload, stream in uploads:
            if upload == name or (len(uploads) == 1 and zipfile.is_zipfile(stream)):
                found = stream.read(room + 1) if upload == name else _in_archive(stream, name, room + 1)
                if len(found or b"") > room:
                    room = 0
                    raise Unavailable(f"an upload may bring {MAX_BYTES >> 20} MiB of them")
                room -= len(found or b"")
                return found
        return None

    return lambda path: None if (found := content(path.name)) is None else io.BytesIO(found)


def _in_archive(stream: IO[bytes], name: str, most: int) -> bytes | None:
    try:
        with zipfile.ZipFile(stream) as archive:
            named = (each for each in archive.infolist() if PureWindowsPath(each.filename).name == name)
            return next((archive.open(each).read(most) for each in named), None)
    except Exception as error:  # zipfile passes on whatever its decompressors raise.
        raise SubmissionError(f"The archive cannot be read: {error}") from None


def as_text(axes: Mapping[str, int], tensors: Mapping[str, bytes]) -> str:
    packed = {name: base64.b64encode(zlib.compress(content)).decode() for name, content in tensors.items()}
    return json.dumps({"axes": axes, "tensors": packed}) + "\n"


def _tensor(given: Input, name: str, declared: tuple[str, list[int]], opener: Opener, room: int) -> bytes:
    path = PurePosixPath(given.path.replace("\\", "/"))
    if path.suffix.lower() != ".safetensors":
        raise SubmissionError(f"A workload takes {name!r} from {given.path[:200]!r}, which is no safetensors file.")
    if not (stream := opener(path)):
        raise Unavailable(f"{path.name} was not found")
    with stream:
        start = stream.read(_SIZE.size)
        if start == b"version ":
            raise Unavailable(f"{path.name} is only a pointer of Git LFS")
        try:
            [length] = _SIZE.unpack(start)
            header = dict(json.loads(stream.read(min(length, _MOST_HEADER_BYTES))))
            if (key := given.tensor_key or name) not in header:
                raise SubmissionError(f"{path.name} holds no tensor named {key!r}.")
            stored = _Stored.model_validate(header[key])
        except SubmissionError:
            raise
        except (struct.error, ValueError, TypeError, RecursionError):
            raise SubmissionError(f"{path.name} is not a safetensors file.") from None
        dtype, width = _DTYPES.get(stored.dtype, (stored.dtype, 0))
        if (dtype, stored.shape) != declared:
            raise SubmissionError(
                f"{key!r} in {path.name} is {dtype[:20]}{stored.shape[:8]}, "
                f"but its workload needs {declared[0]}{declared[1]}."
            )
        if (size := width * prod(stored.shape)) > room:
            raise Unavailable(f"they would take more than {MOST_BYTES / 2**20:g} MiB")
        first, end = stored.data_offsets
        content = b""
        if end - first == size and first < 2**62:
            stream.seek(_SIZE.size + length + first)
            content = stream.read(size)
    if len(content) != size:
        raise SubmissionError(f"{path.name} is cut short or damaged: {key!r} is not whole.")
    return content
