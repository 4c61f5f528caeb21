"""Converts kernels in other projects' formats into submissions. Nothing here runs the code that it reads."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from kernels.imports import flashinfer, kernelbench
from kernels.imports.draft import Draft, Options
from kernels.manifest import MANIFEST
from kernels.submission import MAX_BYTES, MAX_FILES, Submission, SubmissionError
from kernels.targets import TARGETS, Target

_FORMATS = (flashinfer, kernelbench)


def recognises(files: Mapping[str, str]) -> bool:
    """Return whether the files are in a format that `convert` takes, even if some are broken or missing."""
    texts = _normalised(files)
    return not _has_manifest(texts) and any(each.recognises(texts) for each in _FORMATS)


def convert(files: Mapping[str, str], *, target: str | Target | None = None, **options: Any) -> Submission:
    """Convert the files into a submission, or raise SubmissionError. The options are the other fields of `Options`."""
    if isinstance(target, str) and target not in TARGETS:
        raise SubmissionError(f"The target {target!r} is not one of {', '.join(TARGETS)}.")
    if len(files) > MAX_FILES or sum(map(len, files.values())) > MAX_BYTES:
        raise SubmissionError(f"A submission holds at most {MAX_FILES} files and {MAX_BYTES >> 20} MiB.")
    if _has_manifest(files):
        raise SubmissionError(f"These files have a {MANIFEST}, so they are a submission already.")
    texts, chosen = _normalised(files), TARGETS[target] if isinstance(target, str) else target
    match [each for each in _FORMATS if each.recognises(texts)]:
        case []:
            raise SubmissionError(
                "Found neither a KernelBench problem with its ModelNew, nor a FlashInfer Trace definition "
                "with its solution."
            )
        case [found]:
            try:
                draft: Draft = found.convert(texts, Options(target=chosen, **options))
            except RecursionError:
                raise SubmissionError("The source is nested too deeply to read.") from None
            return draft.submission()
        case _:
            raise SubmissionError("These files mix KernelBench and FlashInfer Trace. Import one kernel at a time.")


def _has_manifest(files: Mapping[str, str]) -> bool:
    return any(PurePosixPath(name).name.lower() == MANIFEST for name in files)


def _normalised(files: Mapping[str, str]) -> dict[str, str]:
    return {
        name: files[name].removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n") for name in sorted(files)
    }
