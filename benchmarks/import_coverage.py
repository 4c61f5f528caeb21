"""Counts what `headroom import` makes of FlashInfer Trace's definitions and of KernelBench's problems.

    python -m benchmarks.import_coverage FLASHINFER_TRACE KERNELBENCH

Each argument is a checkout's folder of data: the one with `definitions`, and the one with `level1`. A definition is
given its own reference as its solution, and its workloads. A problem is given a ModelNew that is its Model. Its inputs
and outputs are counted on the meta device, which runs the problem's code.
"""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch
from torch.utils._pytree import tree_leaves

from kernels import imports
from kernels.custom_operator import USUAL_ELEMENTS, most_elements
from kernels.submission import Submission, SubmissionError
from kernels.targets import H100, H200, TARGETS

_PACKAGE = "imported"


def solved_by_its_reference(definition: str) -> dict[str, str]:
    parsed = json.loads(definition)
    spec = {"language": "triton", "entry_point": "main.py::run", "destination_passing_style": False}
    sources = [{"path": "main.py", "content": parsed["reference"]}]
    solution = {"name": "reference", "definition": parsed["name"], "spec": spec, "sources": sources}
    return {"definition.json": definition, "solution.json": json.dumps(solution)}


def with_workloads(definition: Path) -> dict[str, str]:
    workloads = definition.parents[2] / "workloads" / definition.parent.name / f"{definition.stem}.jsonl"
    found = {workloads.name: workloads.read_text()} if workloads.exists() else {}
    return solved_by_its_reference(definition.read_text()) | found


@contextmanager
def loaded(submission: Submission) -> Iterator[Callable[[str], ModuleType]]:
    """Yield a function that imports a module of the submission into this process."""
    path = list(sys.path)
    with tempfile.TemporaryDirectory() as folder:
        submission.write(Path(folder))
        sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
        sys.modules[_PACKAGE].__path__ = [folder]
        try:
            yield lambda name: import_module(f"{_PACKAGE}.{name}")
        finally:
            sys.path[:] = path
            for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
                del sys.modules[name]


def _definition(path: Path) -> str:
    try:
        manifest = imports.convert(with_workloads(path), may_add_target=True).manifest
    except SubmissionError as error:
        return f"refused: {error}"
    if manifest.reference:
        return "an operator of its own"
    return f"{manifest.operator}, on {'a built-in target' if manifest.claim.target in TARGETS else 'a stand-in'}"


def _problem(path: Path) -> list[str]:
    try:
        submission = imports.convert({path.name: f"{path.read_text()}\n\nclass ModelNew(Model):\n    pass\n"})
    except SubmissionError as error:
        return [f"refused: {error}"]
    assert submission.manifest.reference
    try:
        with loaded(submission) as module, torch.device("meta"):
            make_model, get_init_inputs, get_inputs = module("headroom_problem").problem(
                submission.manifest.reference.shapes[0]
            )
            model, arguments = make_model(*get_init_inputs()), get_inputs()
            inputs, outputs = [arguments, model.state_dict()], model(*arguments)
    except Exception as error:
        return [f"imported, not counted: {type(error).__name__}"]
    given, made = (sum(x.numel() for x in tree_leaves(each) if torch.is_tensor(x)) for each in (inputs, outputs))
    cards = [
        f"past the limit of an {card.label}" for card in (H100, H200) if given + made > most_elements(card.memory_bytes)
    ]
    return ["counted", *["inputs past a usual case"] * (given > USUAL_ELEMENTS), *cards]


def main(trace: str, kernelbench: str) -> None:
    definitions = sorted(Path(trace).glob("definitions/*/*.json"))
    counts = Counter(f"{path.parent.name}: {_definition(path)}" for path in definitions)
    problems = sorted(Path(kernelbench).glob("level[123]/*.py"))
    counts.update(f"KernelBench: {each}" for path in problems for each in _problem(path))
    print(f"{len(definitions)} definitions, {len(problems)} problems")
    for name, count in sorted(counts.items()):
        print(f"{count:4} {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
