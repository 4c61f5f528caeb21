"""Imports a KernelBench problem (`Model`, `get_inputs`, `get_init_inputs`) and the `ModelNew` that answers it."""

import ast
import builtins
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from kernels.envelope import Limits
from kernels.imports import language, sizes
from kernels.imports.draft import ENTRY, REFERENCE, Draft, Options, adapter, file_name, guards, only
from kernels.imports.problem import PARTS, as_function
from kernels.imports.script import Script, check_size, imports_unnamed
from kernels.submission import SubmissionError

_PROBLEM = re.compile(r"^def get_(init_)?inputs\(", re.MULTILINE)
_SOLUTION = re.compile(r"^(class ModelNew\b|ModelNew *=)", re.MULTILINE)
_HALVES = {"bfloat16": "bfloat16", "float16": "float16", "half": "float16"}


def recognises(files: Mapping[str, str]) -> bool:
    return bool(_candidates(files))


def convert(files: Mapping[str, str], options: Options) -> Draft:
    candidates = _candidates(files)
    check_size(" with ".join(candidates), "\n".join(files[name] for name in candidates))
    scripts = {name: Script(name, files[name]) for name in candidates}
    problem_file, solution_file = _pair(scripts)
    problem, solution = scripts[problem_file], scripts[solution_file]
    _check_stands_alone(solution_file, solution, problem)
    # ModelNew is imported as it is, so a size that it reads as a global cannot change.
    varied = sizes.find(problem, fixed=problem.needs(solution.needs(["ModelNew"])))
    if options.exact_sizes:
        limits = {size.name: Limits(one_of=(size.value,)) for size in varied}
    else:
        limits = {size.name: Limits(multiple_of=size.multiple_of) for size in varied if size.multiple_of > 1}
    dtype = _dtype(problem)
    stored = {name: file_name(name, ".py") for name in (problem_file, solution_file)}
    entry = adapter(
        "kernelbench_entry",
        module=repr("." + stored[solution_file].removesuffix(".py")),
        dtype=dtype,
        guards=guards(limits, {size.name: f"sizes[{index}]" for index, size in enumerate(varied)}),
    )
    generated = {
        ENTRY: entry,
        REFERENCE: adapter("kernelbench_reference", sizes=repr(tuple(size.name for size in varied))),
        "headroom_problem.py": as_function(problem, varied),
    }
    kernel_files = (name for name in files if name == solution_file or _is_helper(name, scripts))
    return Draft(
        origin="KernelBench",
        name=PurePosixPath(stored[problem_file]).stem,
        kernel=f"ModelNew in {stored[solution_file]}",
        reference=f"Model in {stored[problem_file]}",
        language=language.detect(files[name] for name in kernel_files),
        target=options.target_or_default,
        dtype=dtype,
        shapes=[{size.name: size.value for size in varied}],
        limits=limits,
        files=[*generated.items(), *((stored.get(name, name), text) for name, text in files.items())],
    )


def _candidates(files: Mapping[str, str]) -> list[str]:
    """Find problems and solutions by pattern, so that a file with a syntax error is found and reported as such."""
    return [name for name, text in files.items() if _PROBLEM.search(text) or _SOLUTION.search(text)]


def _is_helper(name: str, scripts: Mapping[str, Script]) -> bool:
    return name not in scripts and not name.endswith((".md", ".txt", ".json"))


def _pair(scripts: Mapping[str, Script]) -> tuple[str, str]:
    solutions = [name for name, script in scripts.items() if script.defines("ModelNew")]
    solution = only(solutions, "a ModelNew", "The KernelBench problem has no ModelNew. Add the file that defines it.")
    # A solution often repeats its problem, with changes. The problem's own file is the authority.
    problems = [name for name, script in scripts.items() if name != solution and script.defines("Model")]
    problem = only(
        problems or [name for name, script in scripts.items() if script.defines("Model")],
        "a KernelBench problem",
        f"{solution} has a ModelNew but no problem. Add the file that defines Model, get_inputs and get_init_inputs.",
    )
    if missing := [part for part in PARTS if not scripts[problem].defines(part)]:
        raise SubmissionError(f"The KernelBench problem {problem} does not define {' or '.join(missing)}.")
    return problem, solution


def _check_stands_alone(name: str, solution: Script, problem: Script) -> None:
    """Refuse a ModelNew that needs its problem's globals.

    KernelBench shares them, but here it is a module of its own.
    """
    if any(imports_unnamed(statement.node) and not statement.writes for statement in solution.statements):
        return
    for used in sorted(solution.needs(["ModelNew"])):
        if problem.defines(used) and not solution.defines(used) and not hasattr(builtins, used):
            raise SubmissionError(f"{name} uses {used}, which only the problem defines. Define or import it there too.")


def _dtype(problem: Script) -> str:
    """Return float32, as KernelBench uses, unless the problem asks for a narrower dtype."""
    nodes = (node for statement in problem.slice(["get_inputs"]) for node in ast.walk(statement))
    named = (node.attr for node in nodes if isinstance(node, ast.Attribute))
    return next((_HALVES[name] for name in named if name in _HALVES), "float32")
