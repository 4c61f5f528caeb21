"""Builds some units of a library of torch ops, run in a tree by the engine's Python as `side_extension.py JSON`.

The result takes the place of the link to the stock library, and depends on that. So importing it registers the stock
ops first, and then those that were built here, which torch lets override them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

_STRING = r'"(?:\\.|[^"\\\n])*"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_REGISTRATION = re.compile(rf'\b(\w+)\.(def|impl)\(\s*((?:{_STRING}\s*)+)((?:{_STRING}|[^";])*)\)\s*;')
_FUNCTION = re.compile(r"&\s*((?:\w+::)*(\w+))")
_BLOCK = re.compile(r"^(?=(?:STABLE_)?TORCH_LIBRARY\w*\()", re.MULTILINE)
_FIRST_DEFINITION = re.compile(r"^((?:STABLE_)?TORCH_LIBRARY)(?:_EXPAND)?\(", re.MULTILINE)
_MOST_AT_ONCE = 8

_PRELUDE = """
#include <fcntl.h>
#include <unistd.h>
#define HEADROOM_TORCH_LIBRARY(name, m) TORCH_LIBRARY_FRAGMENT(name, m)
#define HEADROOM_STABLE_TORCH_LIBRARY(name, m) STABLE_TORCH_LIBRARY_FRAGMENT(name, m)
template <class Function, Function function, const char* mark> struct HeadroomMarked;
template <class Result, class... Arguments, Result (*function)(Arguments...), const char* mark>
struct HeadroomMarked<Result (*)(Arguments...), function, mark> {
  static Result call(Arguments... arguments) {
    [[maybe_unused]] static const int marked = ::close(::open(mark, O_RDONLY));
    return function(static_cast<Arguments&&>(arguments)...);
  }
};
"""
# torch refuses a second schema for an op. The stock library finds this function before torch's own.
_SCHEMA_FILTER = """
#include <cstring>
#include <dlfcn.h>
extern "C" __attribute__((visibility("default"))) int aoti_torch_library_def(void* library, const char* schema) {
  static const char* const changed[][2] = {%s};
  for (auto& [start, own] : changed)
    if (!std::strncmp(schema, start, std::strlen(start)) && std::strcmp(schema, own)) return 0;
  static auto define = (int (*)(void*, const char*))dlsym(RTLD_NEXT, "aoti_torch_library_def");
  return define(library, schema);
}
"""


@dataclass
class SideExtension:
    library: str
    bindings: str
    units: list[str]
    include: list[str]
    flags: list[str]
    nvcc_flags: list[str]
    architecture: str
    folder: str
    schemas: list[str] = field(default_factory=list)
    """The schemas that the stock library lacks."""

    def build(self) -> None:
        stock, units = Path(self.library).resolve(), [each for each in self.units if Path(each).exists()]
        self._stock = stock.read_bytes()
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE)) as pool:
            objects = list(pool.map(lambda unit: self._compile(unit, self._registering(unit)), units))
        homes = {name: unit for unit, built in zip(units, objects, strict=True) for name in _functions_in(built)}
        objects.append(self._compile(self.bindings, self._registering(self.bindings, homes)))
        compiled = b"".join(each.read_bytes() for each in objects)
        if changed := [each for each in self.schemas if each.encode() in compiled]:
            rows = ", ".join(f"{{{json.dumps(each.partition('(')[0] + '(')}, {json.dumps(each)}}}" for each in changed)
            objects.append(self._compile(f"{self.library}.cpp", _SCHEMA_FILTER % rows))
        Path(self.library).unlink()
        linking = ["-shared", "-Wl,-Bsymbolic", "-Wl,--no-as-needed", "-Wl,--allow-shlib-undefined", "-ldl"]
        _run([os.environ.get("CXX", "c++"), *objects, *linking, stock, "-o", self.library])
        _run([sys.executable, "-c", "import ctypes, sys, torch; ctypes.CDLL(sys.argv[1])", f"./{self.library}"])

    def _registering(self, path: str, homes: dict[str, str] | None = None) -> str:
        """Return a file's text, registering only what is built here. `homes` gives each function's unit."""
        text = _STRING_OR_COMMENT.sub(
            lambda found: found[1] or " " + "\n" * found[0].count("\n"), Path(path).read_text(errors="replace")
        )
        if not (block := _BLOCK.search(text)):
            return ""

        def rewritten(found: re.Match[str]) -> str:
            library, method, literals, rest = found.groups()
            schema, lines = "".join(json.loads(each) for each in re.findall(_STRING, literals)), found[0].count("\n")
            op, function = schema.partition("(")[0].strip(), _FUNCTION.search(rest)
            is_new = method == "def" and schema.encode() + b"\0" not in self._stock
            self.schemas += [schema] * is_new
            home = function and (path if homes is None else homes.get(function[2]))
            if not (function and home):
                return found[0] if is_new or (method == "impl" and homes is None) else ";" + "\n" * lines
            mark = Path(self.folder, "ran", home, op).absolute()
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
            marked = f"HeadroomMarked<decltype(&{function[1]}), &{function[1]}, mark>"
            call = f"def({json.dumps(schema)}" if is_new else f"impl({json.dumps(op)}"
            arguments = " ".join(rest.replace(function[0], "&Marked::call").split())
            declared = f"static constexpr char mark[] = {json.dumps(str(mark))}; using Marked = {marked};"
            return f"{{ {declared} {library}.{call}{arguments}); }}" + "\n" * lines

        before, after = text[: block.start()], _REGISTRATION.sub(rewritten, text[block.start() :])
        return f"{_PRELUDE}#line 1 {json.dumps(path)}\n{before}" + _FIRST_DEFINITION.sub(r"HEADROOM_\1(", after)

    def _compile(self, path: str, text: str) -> Path:
        """Compile a file, or `text` in its place."""
        source, built = Path(self.folder, "source", path) if text else Path(path), Path(self.folder, f"{path}.o")
        for each in (source, built):
            each.parent.mkdir(parents=True, exist_ok=True)
        if text:
            source.write_text(text)
        torch = Path(getattr(find_spec("torch"), "origin", "")).with_name("include")
        folders = [Path(path).parent, *self.include, torch, torch / "torch/csrc/api/include"]
        folders += [sysconfig.get_path("include"), *([_cuda_headers()] if self.nvcc_flags else [])]
        common: list[str | Path] = [*self.flags, *(f"-I{each}" for each in folders), "-c", source, "-o", built]
        # A toolkit may lack the headers of cuBLAS and the like, which torch's wheels bring.
        host = [
            "-fPIC",
            "-fvisibility=hidden",
            *(f"-idirafter{each}" for each in torch.parents[1].glob("nvidia/*/include")),
        ]
        if source.suffix == ".cu":
            machine = f"-gencode=arch=compute_{self.architecture[3:]},code={self.architecture}"
            _run(["nvcc", machine, f"-Xcompiler={','.join(host)}", *self.nvcc_flags, *common])
        else:
            _run([os.environ.get("CXX", "c++"), *host, *common])
        return built


def _functions_in(built: Path) -> list[str]:
    symbols = _run(["nm", "--demangle", "--defined-only", "--extern-only", built])
    return re.findall(r"^\w+ T (?:\w+::)*(\w+)", symbols, re.MULTILINE)


def _cuda_headers() -> Path:
    return Path(shutil.which("nvcc") or sys.exit("nvcc is not installed.")).resolve().parents[1] / "include"


def _run(command: list[str | Path]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        print(done.stderr or done.stdout, flush=True)
        sys.exit(done.returncode if done.returncode > 0 else 128 - done.returncode)
    return done.stdout


if __name__ == "__main__":
    SideExtension(**json.loads(sys.argv[1])).build()
