"""The readers of users' input, each with the shapes of input that are hardest on it. The tests share them."""

import gzip
import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kernels import imports, manifest, model_config, submission, traces
from kernels.manifest import ManifestError
from kernels.patches import parse_any_manifest
from knowledge import highlighting
from portal.attachments import results
from portal.pages.reviews import markdown
from portal.rejections import fingerprint
from portal.reviews import matching
from portal.search import snippets
from runner import profiles

Shape = Callable[[int], str]
"""Makes an input of about so many characters."""


@dataclass(frozen=True)
class Reader:
    read: Callable[[str], object]
    limit: int
    """The longest input that reaches it, in characters."""
    shapes: Mapping[str, Shape]
    refusals: tuple[type[Exception], ...] = ()


def repeated(*parts: str) -> Shape:
    """Join the parts, repeating the second, the fourth and so on to fill the size."""

    def make(size: int) -> str:
        times = size // len("".join(parts[1::2]))
        return "".join(part * times if at % 2 else part for at, part in enumerate(parts))

    return make


def numbered(*parts: str) -> Shape:
    """Do as `repeated` does, with each repeat's number in place of `§`."""

    def make(size: int) -> str:
        times = range(size // len("".join(parts[1::2]).replace("§", str(size))))
        filled = (
            "".join(part.replace("§", str(n)) for n in times) if at % 2 else part for at, part in enumerate(parts)
        )
        return "".join(filled)

    return make


def _highlight(text: str) -> None:
    for language in ("cu", "py", "ptx", "rs", "toml", "json", "sh", "diff"):
        highlighting.highlight(text, language)


def _compare(text: str) -> None:
    lines = text.split("\n")
    list(matching.hunks(lines, lines[1::2] + lines[::2]))


def _fingerprint(name: str) -> Callable[[str], object]:
    return lambda text: fingerprint.of({name: text}, [name])


def _import(text: str) -> None:
    problem = "class Model: pass\nclass ModelNew: pass\ndef get_init_inputs(): pass\ndef get_inputs(): pass\n"
    imports.convert({"problem.py": problem + text})


def _import_flashinfer(text: str) -> None:
    tensor = {"shape": [], "dtype": "float32"}
    definition = {"name": "a", "axes": {}, "inputs": {"x": tensor}, "outputs": {"y": tensor}, "reference": "run = 1"}
    solution = {"name": "b", "definition": "a", "spec": {"language": "triton", "entry_point": "a.py::run"}}
    imports.convert(
        {
            "definition.json": f"{json.dumps(definition).removesuffix('}')}, {text}}}",
            "solution.json": json.dumps(solution | {"sources": [{"path": "a.py", "content": "run = 1"}]}),
        }
    )


def _unzip(text: str) -> None:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in text.split():
            archive.writestr(name[-60_000:], "")
    submission.from_zip(buffer)


def _profile(text: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "profile")).write_bytes(gzip.compress(text.encode(), 1))
        profiles.read(path)


_MIB = 2**20
_PYTHON = {
    "short statements": repeated("", "a\n"),
    "an f-string of many fields": repeated('f"', "{a}", '"'),
    "a long import, often used": repeated("import ", "a.", "a as x\n", "x\n"),
    "a long name, often used": repeated("import ", "aaaaaaaa", " as x\n", "x\n"),
    "functions and strings": numbered("", "def f§(a): b = 'c'\n"),
    "parameters and keywords": numbered("def f(", "a§,", "): pass\nf(", "b§=1,", ")"),
    "deep scopes": repeated("lambda:" * 140 + "[", "a,", "]"),
    "many scopes": numbered("def f():\n", " a§ = lambda: a\n"),
    "a huge integer": repeated("def f(a: 0x", "f", "): pass"),
    "an error at the end": repeated("[", "a,", "a b]"),
}
_CLAIM = "[claim]\ntarget = 'tiny-cpu'\n"
_REQUESTS = "seconds,prompt_tokens,output_tokens"
_KERNEL = '{"ph": "X", "cat": "kernel", "ts": §, "dur": 1, "name": '
_LAST = '{"ph": "M"}]'

READERS = {
    "highlighting": Reader(
        _highlight,
        highlighting.MAX_CHARACTERS,
        {
            "spaces after a type": repeated("int", " "),
            "words": repeated("", "int a "),
            "open comments": repeated("", "/* "),
            "open strings": repeated("", "\\\"\\'"),
            "open brackets": repeated("", "void f("),
            "blank lines": repeated("", " \n"),
        },
    ),
    "Markdown": Reader(
        markdown.render,
        10_000,
        {
            "a table of short rows": repeated("", "|", "|\n", "-|", "\n", "a\n"),
            "open brackets": repeated("", "["),
            "open links": repeated("", "[a]("),
            "a long reference, often used": repeated("[a]: /", "bbb", "\n\n", "[a]"),
            "deep quotes": repeated("", "> ", "a\n", "a\n"),
            "emphasis": repeated("", "*a_ "),
            "list items": repeated("", "- a\n"),
        },
    ),
    "kernel.toml": Reader(
        parse_any_manifest,
        manifest.MAX_CHARACTERS,
        {
            "a dotted key": repeated("", "a.", "a = 1"),
            "a dotted key in quotes": repeated("", '"a" . ', "a = 1"),
            "a dotted key in an inline table": repeated("a = {", "a.", "a = 1}"),
            "a dotted table with many keys": numbered("[", "a.", "a]\n", "b§ = 1\n"),
            "nested lists": repeated("a = ", "["),
            "nested tables": repeated("a = ", "{a = "),
            "a huge integer": repeated("title = 0x", "f"),
            "unknown keys": numbered(_CLAIM, "a§ = 1\n"),
            "wrong entries": repeated("envelope.dtypes = [", "'', ", "]"),
        },
        (ManifestError,),
    ),
    "comparing": Reader(
        _compare,
        matching.MAX_LINES * 5,
        {
            "lines that repeat": lambda size: "".join(f"{line % 101:4}\n" for line in range(size // 5)),
            "lines that all differ": lambda size: "".join(f"{line:4}\n" for line in range(size // 5)),
        },
    ),
    "fingerprints of Python": Reader(_fingerprint("a.py"), fingerprint.MAX_CHARACTERS, _PYTHON),
    "fingerprints of C": Reader(
        _fingerprint("a.cu"),
        fingerprint.MAX_CHARACTERS,
        {
            "spaces after a type": repeated("int", " "),
            "declarations": numbered("", "int a§;"),
            "open strings": repeated('"', '\\"'),
            "directives": repeated("", "#  "),
            "open functions in PTX": repeated("", ".func ("),
        },
    ),
    "fingerprints of a patch": Reader(
        _fingerprint("a.diff"),
        fingerprint.MAX_CHARACTERS,
        {"files": numbered("", "diff --git a/§ b/§\n"), "long names": repeated("", f"diff --git {' b/' * 600}\n")},
    ),
    "KernelBench": Reader(_import, submission.MAX_BYTES - 1000, _PYTHON, (submission.SubmissionError,)),
    "FlashInfer Trace": Reader(
        _import_flashinfer,
        submission.MAX_BYTES - 1000,
        {
            "constraints": repeated('"constraints": [', '"1",', '"1"]'),
            "wrong entries": repeated('"inputs": {"x": {"shape": [', "1,", "1]}}"),
            "nesting": repeated('"axes": ', "["),
        },
        (submission.SubmissionError,),
    ),
    "zips": Reader(
        _unzip,
        submission.MAX_BYTES,
        {"many files": numbered("", "folder/folder/§.o "), "deep folders": repeated("", "a/", "kernel.toml")},
        (submission.SubmissionError,),
    ),
    "snippets": Reader(
        lambda text: snippets.snippet(text, {"sum"}, [["sum", "sum"]]),
        25_000,
        {"one word throughout": repeated("", "sum "), "different words": numbered("", "a§ ")},
    ),
    "authors' figures": Reader(
        results.read,
        results.MAX_BYTES,
        {
            "titles": repeated("", "Serving Benchmark Result\n"),
            "headers": repeated("", "|Tasks|Metric|Value|\n"),
            "a wide table of short rows": repeated("|Tasks|Metric|Value", "|", "\n", "|a|b|c|d|e|f|g|h|i|j|\n"),
            "objects": repeated("", '{"a": 1}\n'),
            "nesting": repeated('{"a": ', "["),
            "escapes": repeated("", "\x1b]0;"),
            "times": repeated("", "00:00:00" * 25 + "\n"),
        },
        (results.ResultError,),
    ),
    "request traces": Reader(
        traces.read_trace,
        traces.MAX_BYTES,
        {
            "rows": numbered(f"{_REQUESTS}\n", "§,100,100\n"),
            "a wide table of short rows": repeated(_REQUESTS, ",", "\n", "1,1,1" + " " * 20 + "\n"),
            "blank lines": repeated(_REQUESTS, " \n"),
            "a long number": repeated(f"{_REQUESTS}\n", "1 ", ",1,1"),
            "nesting": repeated('{"a": ', "["),
            "hash ids": numbered(f"{_REQUESTS},hash_ids\n1,999999999,1,", "§ "),
        },
        (traces.TraceError,),
    ),
    "model configs": Reader(
        model_config.read_config,
        model_config.MAX_BYTES,
        {
            "nesting": repeated('{"a": ', "["),
            "a huge integer": repeated('{"hidden_size": ', "9", "}"),
            "wrong entries": repeated('{"model_type": "qwen3", "layer_types": [', "1,", "1]}"),
        },
        (model_config.ConfigError,),
    ),
    "profiles": Reader(
        _profile,
        4 * _MIB,
        {
            "nesting after brackets in a string": repeated('{"a": "', "]", '", "b": ', "["),
            "many keys under a long one": numbered('{"', "aaaaaaaaaa", '": {', '"§": 1,', '"a": 1}}'),
            "long names": numbered("[", f'{_KERNEL}"§{"enable_if<allreduce_nccl_act_and_mul" * 110}"}},', _LAST),
            "many devices": numbered("[", f'{_KERNEL}"a", "pid": §}},{" " * 2000}', _LAST),
            "a wide table of short rows": repeated("ID,Kernel Name", ",Duration", "\n", "1,a" + " " * 300 + "\n"),
        },
        (profiles.ProfileError,),
    ),
}
