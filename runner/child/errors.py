"""Describes an exception so that the kernel's author can find its cause."""

import re
import traceback

from runner.child import source
from runner.child.tampering import TamperingError
from runner.export.runtime import importing
from runner.export.runtime.native.recipe import CompileError
from runner.sandbox.messages import RemoteException

_ABOUT_A_GPU = re.compile(r"cuda|nvidia|active drivers", re.IGNORECASE)
_DIAGNOSTIC = re.compile(
    r"^(?:ptxas )?(?P<file>[^\s(:,]+)(?:\(|:|, line )(?P<line>\d+)[):;][\d: ]*"
    r"(?P<reason>(?:fatal|catastrophic|error).*)(?:\n *(?:\d+ \|)?(?P<source>.*))?",
    re.MULTILINE,
)
"""Matches an error as gcc, nvcc, NVRTC or ptxas prints it, with the source line that follows."""
_INTERPRETER = ("triton/runtime/interpreter.py", "runner/child/interpreted_build.py")
_SELF_EXPLAINED = (SyntaxError, ImportError, CompileError)


def describe(error: BaseException) -> RemoteException:
    report = traceback.TracebackException.from_exception(error)
    frames = list(report.stack)
    authored = source.authored_frames(frames)
    if authored or isinstance(error, _SELF_EXPLAINED):  # The frames above the author's are ours.
        del report.stack[: frames.index(authored[0]) if authored else None]
    report.stack[:] = [frame for frame in report.stack if frame.filename != importing.__file__]
    # Triton's compiler ends its message with the reason, after a listing of the source.
    lines = source.strip_paths(str(error)).strip().splitlines() or [""]
    reason = lines[-1] if "triton.compiler" in type(error).__module__ else lines[0]
    kind = type(error).__name__
    cause = error
    while type(cause).__name__ == "InterpreterError" and cause.__cause__:  # It hides the kernel's own frames.
        cause = cause.__cause__
        authored += source.authored_frames(traceback.extract_tb(cause.__traceback__))
    diagnosis, where = _diagnosis(error)
    in_triton = type(error).__module__.startswith("triton")
    is_about_a_gpu = bool(_ABOUT_A_GPU.search(f"{error} {frames[-1].line if frames else ''}"))
    # A package with compiled parts sees the real machine, and without a GPU it may fail in any way.
    in_compiled_package = any(source.is_installed(frame.filename) for frame in frames)
    return RemoteException(
        message=f"{kind}: {(diagnosis or reason)[:300]}".removesuffix(": "),
        where=where or (source.format_frame(authored[-1]) if authored else ""),
        traceback=source.strip_paths("".join(report.format()))[-6000:],
        in_interpreter=any(frame.filename.endswith(_INTERPRETER) for frame in frames)
        or type(getattr(error, "obj", None)).__name__.startswith("Interpreted"),  # It lacks an attribute.
        wants_gpu=not (in_triton or isinstance(error, CompileError | SyntaxError | TamperingError))
        and (is_about_a_gpu or in_compiled_package),
    )


def _diagnosis(error: BaseException) -> tuple[str, str]:
    """Return a compiler's error message and the author's line that it refers to. Either may be empty."""
    if isinstance(error, SyntaxError):
        return "", source.line_of(error.filename or "", error.lineno or 0)
    if "triton.compiler" in type(error).__module__:
        while "triton.compiler" in type(error.__cause__).__module__ and _triton_line(error.__cause__):
            error = error.__cause__ or error  # An error in a helper is wrapped by each of its callers.
        return source.strip_paths(str(error)).strip().splitlines()[-1], _triton_line(error)
    if found := _DIAGNOSTIC.search(re.sub(r"^.*(?:Error building extension '\w+'|failed): ", "", str(error))):
        where = source.line_of(found["file"], int(found["line"])) or source.find(found["source"] or "")
        return ": ".join(filter(None, [where.partition(": ")[0], found["reason"]])), where
    return "", ""


def _triton_line(error: object) -> str:
    lines, number = (getattr(error, "src", None) or "").splitlines(), getattr(getattr(error, "node", None), "lineno", 0)
    return source.find(lines[number - 1], after=lines[0]) if 0 < number <= len(lines) else ""
