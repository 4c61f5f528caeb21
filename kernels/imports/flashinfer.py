"""Imports a FlashInfer Trace definition, a solution to it, and optionally its workloads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kernels.imports import our_operator, own_operator, recognition, trace
from kernels.imports.draft import ENTRY, Draft, Options, adapter, file_name, only
from kernels.imports.recognition import Match
from kernels.imports.solution import bind
from kernels.imports.trace import DTYPES, Definition, Scalars, Solution, Tensor, Workload
from kernels.submission import SubmissionError

_OWN = "It keeps the definition's reference, so it is checked and cannot become eligible"


def recognises(files: Mapping[str, str]) -> bool:
    return any(map(trace.kind, files.values()))


def convert(files: Mapping[str, str], options: Options) -> Draft:
    kinds = {name: trace.kind(text) for name, text in files.items()}
    definition, solution, workloads = _read(files, kinds)
    for name, tensor in (*definition.inputs.items(), *definition.outputs.items()):
        if tensor.dtype not in DTYPES:
            raise SubmissionError(f"{name!r} has the dtype {tensor.dtype!r}, which cannot be imported.")
    scalars, binding = _scalars(definition, workloads), bind(solution, definition)
    signature = adapter(
        "flashinfer_signature",
        constants=repr(definition.constants),
        inputs=_table(definition.inputs, scalars),
        outputs=_table(definition.outputs, ()),
    )
    suffixes = {"definition": ".json", "solution": ".json", "workloads": ".jsonl.txt"}
    originals = [(file_name(name, suffixes[kind]) if kind else name, files[name]) for name, kind in kinds.items()]
    waiting = f"{binding.wait} seems to wait for the GPU. A CUDA graph cannot capture that, and determinism needs one."
    draft = Draft(
        origin="FlashInfer Trace",
        name=definition.name,
        kernel=f"The solution {solution.name}",
        reference=f"the reference of {definition.name}",
        language=binding.language,
        build=binding.build,
        target=options.target_or_default,
        files=[("headroom_signature.py", signature), *binding.files, *originals],
        notes=[waiting] * bool(binding.wait),
    )
    matches = [] if options.own_operator or options.exact_sizes else recognition.matches(definition, list(scalars))
    usable = [match for match in matches if match.engines and (binding.language == "triton" or not match.has_kernel)]
    if found := our_operator.drafted(draft, usable, definition, workloads, options):
        draft, function = found[0], our_operator.entry(found[1], definition, waits=bool(binding.wait))
    else:
        notes = [] if options.own_operator or options.exact_sizes else [_why_own(matches, usable, options)]
        draft = replace(draft, notes=[*notes, *draft.notes])
        draft, function = own_operator.drafted(draft, definition, workloads, scalars, options)
    entry = adapter("flashinfer_entry", load=binding.load.rstrip(), call=binding.call, entry=function.rstrip())
    return replace(draft, files=[(ENTRY, entry), *draft.files])


def _why_own(matches: Sequence[Match], usable: Sequence[Match], options: Options) -> str:
    if not matches:
        return f"{_OWN}: none of Headroom's operators has this signature and formula."
    match = (usable or matches)[0]
    if not match.engines:
        return f"{_OWN}: as {match.operator} it would need vLLM's cache in pages of {match.page} tokens."
    if not usable:
        return f"{_OWN}: {match.operator} also returns the sum, which an adapter can add only beside Triton."
    operators = " or ".join(dict.fromkeys(each.operator for each in usable))
    who = f"{options.target.name} does not call" if options.target else "no built-in target calls"
    return (
        f"{_OWN}: {who} {operators} with these sizes in {match.dtype}. "
        "Import it with `headroom import --target`, for a target that does."
    )


def _read(
    files: Mapping[str, str], kinds: Mapping[str, trace.Kind | None]
) -> tuple[Definition, Solution, list[Workload]]:
    def named(kind: trace.Kind) -> list[str]:
        return [name for name in files if kinds[name] == kind]

    definitions = {name: trace.read(Definition, name, files[name]) for name in named("definition")}
    solutions = {name: trace.read(Solution, name, files[name]) for name in named("solution")}
    missing = "The FlashInfer Trace {} is missing. Add its .json file."
    definition = definitions[only(list(definitions), "a definition", missing.format("definition"))]
    solution = solutions[only(list(solutions), "a solution", missing.format("solution"))]
    if solution.definition != definition.name:
        raise SubmissionError(f"The solution is for the definition {solution.definition!r}, not {definition.name!r}.")
    workloads = [
        each for name in named("workloads") for each in trace.read_workloads(name, files[name], definition.name)
    ]
    return definition, solution, workloads


def _scalars(definition: Definition, workloads: Sequence[Workload]) -> Scalars:
    """Return the inputs that are Python numbers, each with its first value among the workloads."""
    scalars = {}
    for name, tensor in definition.inputs.items():
        values = (workload.inputs[name].value for workload in workloads if name in workload.inputs)
        value = next((value for value in values if value is not None), None)
        # The older schema has no null shape, and leaves it to a workload to say that [] is a Python number.
        if tensor.shape is None or (not tensor.shape and value is not None):
            scalars[name] = value
    return scalars


def _table(tensors: Mapping[str, Tensor], scalars: Iterable[str]) -> str:
    shapes = {name: tensor.shape or () for name, tensor in tensors.items()} | dict.fromkeys(scalars)
    rows = (f"    {name!r}: ({shapes[name]!r}, torch.{tensor.dtype}),\n" for name, tensor in tensors.items())
    return "{\n" + "".join(rows) + "}"
