"""Works out how a FlashInfer Trace solution is laid out, loaded and called."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from kernels.imports import language
from kernels.imports.draft import adapter
from kernels.imports.script import Script
from kernels.imports.trace import Definition, Solution
from kernels.languages import CPP_UNITS
from kernels.submission import SubmissionError

_FOLDER = "solution"
_RETURNING = "result = run(*arguments)"
_BY_KEYWORD = "result = run(**dict(zip(INPUTS, arguments)))"
_DESTINATIONS = "result = destinations(arguments, axes)\n    run(*arguments, *result)"
_FROM_DLPACK = "result = as_torch(run(*arguments))"
_WAIT = re.compile(r"\.item[(<]|\.tolist\(|[sS]ynchronize\(|cudaMemcpyDeviceToHost")


@dataclass(frozen=True)
class Binding:
    language: str
    files: list[tuple[str, str]]
    load: str
    """The entry's imports, and source that defines `run`."""
    call: str
    """Source that calls it with `arguments`, and sets `result`."""
    build: Mapping[str, object] = field(default_factory=dict)
    """The `[build]` table, if Headroom compiles the sources."""

    @cached_property
    def wait(self) -> str:
        """Name the first line that reads a tensor on the host or waits for the device, if there is one."""
        for name, text in self.files:
            for number, line in enumerate(text.partition("if __name__ ==")[0].split("\n"), 1):
                if _WAIT.search(re.split("#|//", line, maxsplit=1)[0]):
                    return f"Line {number} of {name}"
        return ""


def bind(solution: Solution, definition: Definition) -> Binding:
    if solution.spec.language.lower() not in ("python", "triton", "cuda"):
        raise language.unsupported(solution.spec.language)
    files = [(_inside(source.path), source.content) for source in solution.sources]
    path, _, function = solution.spec.entry_point.partition("::")
    if not function.isidentifier():
        raise SubmissionError(f"The entry point {solution.spec.entry_point!r} is not of the form file::function.")
    if _inside(path) not in dict(files):
        raise SubmissionError(f"The entry point names {path!r}, which is not among the solution's sources.")
    if path.endswith(".py"):
        return _python(solution, definition, files, _inside(path), function)
    return _extension(solution, files, function)


def _inside(path: str) -> str:
    source = PurePosixPath(path)
    if source.is_absolute() or ".." in source.parts:
        raise SubmissionError(f"The source path {path!r} leads outside the solution's folder.")
    return str(_FOLDER / source)


def _python(
    solution: Solution, definition: Definition, files: list[tuple[str, str]], path: str, function: str
) -> Binding:
    script = Script(path, dict(files)[path].removeprefix("\ufeff"))
    module = path.removesuffix(".py")
    if "." in module:
        raise SubmissionError(f"Python cannot import {path}, which has a dot in its name.")
    takes_outputs = solution.spec.destination_passing_style
    call = _DESTINATIONS if takes_outputs else _RETURNING
    # Solutions older than this key return their outputs and are called by keyword. Newer ones may leave it out.
    if takes_outputs is None and (found := script.function(function)):
        required = len(found.args.posonlyargs) + len(found.args.args) - len(found.args.defaults)
        keywords = {parameter.arg for parameter in (*found.args.args, *found.args.kwonlyargs)}
        if required > len(definition.inputs):
            call = _DESTINATIONS
        elif keywords >= definition.inputs.keys() or (found.args.kwarg and not required):
            call = _BY_KEYWORD
    load = adapter("flashinfer_python", module=repr("." + module.replace("/", ".")), function=repr(function))
    return Binding(language.detect(text for _, text in files), files, load, call)


def _extension(solution: Solution, files: list[tuple[str, str]], function: str) -> Binding:
    text = "\n".join(text for _, text in files)
    # Solutions older than this key are all PyTorch extensions. Newer ones default to TVM-FFI.
    binding = (solution.spec.binding or ("torch" if "PYBIND11_MODULE" in text else "tvm-ffi")).lower().replace("_", "-")
    if binding not in ("torch", "tvm-ffi"):
        raise SubmissionError(f"The binding {binding!r} is not supported. A CUDA solution needs 'torch' or 'tvm-ffi'.")
    sources = [name for name, _ in files if name.endswith((".cu", ".c", *CPP_UNITS))]
    if not any(name.endswith(".cu") for name in sources):
        raise SubmissionError("The solution's entry point is not in Python, and it has no .cu file.")
    takes_outputs = solution.spec.destination_passing_style
    if binding == "tvm-ffi":
        load = adapter("flashinfer_tvm_ffi", function=repr(function))
        call = _FROM_DLPACK if takes_outputs is False else _DESTINATIONS
        return Binding("cuda", files, load, call, {"include": [_FOLDER]})
    if takes_outputs is None:
        bound = re.search(rf'"{function}"\s*,\s*&?(\w+)', text)
        takes_outputs = bool(re.search(rf"\bvoid\s+{bound[1] if bound else function}\s*\(", text))
    load = adapter("flashinfer_extension", sources=repr(sources), function=repr(function))
    return Binding("cuda", files, load, _DESTINATIONS if takes_outputs else _RETURNING)
