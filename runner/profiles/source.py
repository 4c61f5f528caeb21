"""Opens a profile, plain or gzipped, as a stream of text that reports its progress."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kernels.text import open_text
from runner.profiles import limits
from runner.profiles.limits import ProfileError

_CHUNK = 2**14


@dataclass(frozen=True)
class Source:
    head: str
    stream: io.TextIOBase
    fraction: Callable[[], float]
    progress: Callable[[float], None]

    def chunks(self) -> Iterator[str]:
        return self._metered(lambda: self.stream.read(_CHUNK))

    def lines(self) -> Iterator[str]:
        return self._metered(lambda: self.stream.readline(limits.MAX_STRETCH_CHARACTERS))

    def _metered(self, take: Callable[[], str]) -> Iterator[str]:
        characters, reported = 0, -1
        while piece := take():
            characters += len(piece)
            if characters > limits.MAX_TEXT_CHARACTERS:
                raise ProfileError(f"The file unpacks to more than {limits.MAX_TEXT_CHARACTERS >> 30} GiB.")
            if (percent := int(100 * self.fraction())) > reported:
                reported = percent
                self.progress(percent / 100)
            yield piece


@contextmanager
def open_profile(path: Path, progress: Callable[[float], None]) -> Iterator[Source]:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise ProfileError("This is a folder or a pipe, not a file.")
        if size > limits.MAX_FILE_BYTES:
            raise ProfileError(f"The file is larger than {limits.MAX_FILE_BYTES >> 30} GiB. Record fewer steps.")
        with path.open("rb") as raw:
            binary = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(b"\x1f\x8b") else raw
            # Profilers copy kernel names byte for byte, so one bad byte must not cost the whole trace.
            with open_text(binary, errors="replace") as stream:
                head = stream.read(_CHUNK)
                _require_text(head)
                stream.seek(0)
                yield Source(head, stream, lambda: min(raw.tell() / max(size, 1), 1), progress)
    except EOFError:
        raise ProfileError("The gzip file is cut short. Copy or export it again.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ProfileError(f"The gzip file is damaged: {error}.") from None
    except OSError as error:
        raise ProfileError(f"The file cannot be read: {error.strerror}.") from None


def _require_text(head: str) -> None:
    if not head:
        raise ProfileError("The file is empty.")
    if "\0" in head:
        raise ProfileError(
            "This is not UTF-8 text. Save UTF-16 text as UTF-8, unpack an archive, and export a .nsys-rep with "
            "`nsys stats --format csv` or a .ncu-rep with `ncu --csv --import`."
        )
