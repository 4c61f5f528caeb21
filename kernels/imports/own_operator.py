"""Drafts a FlashInfer Trace solution as an operator of its own, whose reference is the definition's."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from re import fullmatch

from kernels.envelope import Limits
from kernels.imports import recordings
from kernels.imports.draft import MOST_SIZES, REFERENCE, Draft, Options, adapter, guards, size_names
from kernels.imports.script import Script, check_size
from kernels.imports.trace import INTEGERS, Definition, Scalars, Tensor, Workload
from kernels.submission import SubmissionError

_FLOATING = ("bfloat16", "float16", "float32")
_MOST_SHAPES = 8
_DRAWS = 1024
"""A sampler is given this many rows at least once, which shows an error of a tenth in its distribution."""
_INTEGER_ROLES = {
    "query_starts": (1, "qo?_indptr|cu_seqlens(_q)?"),
    "key_starts": (1, "kv_indptr|cu_seqlens_kv?"),
    "pages": (1, "kv_indices"),
    "last_page_lengths": (1, "kv_last_page_len"),
    "positions": (1, "positions"),
    "slots": (1, r"\w{,32}state\w{,32}_indices"),
    "top_k": (1, "top_k"),
    "chosen_keys": (2, "sparse_indices"),
    "packed_experts": (2, "topk_ids"),
}
"""The integer tensors that FlashInfer's conventions give a meaning to, each with its rank and its names."""
_FLOAT_ROLES = {
    "probabilities": "probs",
    "top_p": "top_p",
    "routing_logits": "rout(ing|er)_logits",
    "scales": r"\w{1,32}_scales?(_\w{1,32})?",
    "weights": r"gemm\d_weights",
}


def drafted(
    draft: Draft, definition: Definition, workloads: Sequence[Workload], scalars: Scalars, options: Options
) -> tuple[Draft, str]:
    """Complete the draft. Return it, and the source of its entry function."""
    script = Script("The definition's reference", definition.reference)
    if not script.defines("run"):
        raise SubmissionError("The definition's reference has no function named run.")
    axes = _variable_axes(definition)
    if options.exact_sizes and axes and not workloads:
        raise SubmissionError("Exact sizes need the definition's workloads. Add its .jsonl file.")
    roles, samples = _roles(definition, scalars), _samples(definition)
    chosen = _spread(axes, workloads)
    files, notes = _recorded(chosen, definition, axes, options.opener)
    shapes = [{size: each.axes[axis] for size, axis in axes.items()} for each in chosen]
    if samples and len(axes) == 1 and not options.exact_sizes and max(max(each.values()) for each in shapes) < _DRAWS:
        shapes.append(dict.fromkeys(axes, _DRAWS))
    pinned = axes if options.exact_sizes else {}
    limits = {size: Limits(one_of=tuple(sorted({shape[size] for shape in shapes}))) for size in pinned}
    numbers = {name: _number(name, definition.inputs[name], value) for name, value in scalars.items()}
    dtypes = {tensor.dtype for name, tensor in definition.inputs.items() if name not in scalars}
    dtype = next((dtype for dtype in _FLOATING if dtype in dtypes), "float32")  # The least precise sets the tolerance.
    reference = adapter(
        "flashinfer_reference",
        dtype=dtype,
        sizes=repr(axes),
        exact=repr(options.exact_sizes),
        given=repr({name: each for name, each in numbers.items() if each is not None} | _left_out(definition, script)),
        roles=repr(roles),
        constraints="".join(_constraints(definition, axes.values())),
        call="distributions(arguments)" if samples else "ordered(run(*arguments))",
        sampler=adapter("flashinfer_sampler") if samples else "",
    )
    files += [
        (REFERENCE, reference),
        ("headroom_inputs.py", adapter("flashinfer_inputs")),
        ("headroom_definition.py", definition.reference),
    ]
    entry = adapter("flashinfer_own", guards=guards(limits, {size: f"axes[{axis!r}]" for size, axis in axes.items()}))
    return replace(
        draft, dtype=dtype, shapes=shapes, limits=limits, samples=samples, files=[*draft.files, *files],
        notes=[*draft.notes, *notes],
    ), entry  # fmt: skip


def _samples(definition: Definition) -> bool:
    """Return whether it draws one index for each row of probabilities. Refuse any other result that is random."""
    if definition.op_type != "sampling" and "multinomial" not in definition.reference:
        return False
    (name, first), (result, *others) = next(iter(definition.inputs.items())), definition.outputs.values()
    rows = (first.shape or ())[:-1]
    is_by_row = all(each.shape in (None, rows) for each in list(definition.inputs.values())[1:])
    is_drawn = "multinomial" in definition.reference and result.dtype == "int64" and result.shape == rows
    if not (is_drawn and is_by_row and len(rows) == 1 and fullmatch(_FLOAT_ROLES["probabilities"], name)) or others:
        raise SubmissionError(
            "This definition has a random result. It can be checked only if its reference draws one int64 for each row "
            "of probs, with torch.multinomial."
        )
    return True


def _roles(definition: Definition, scalars: Scalars) -> dict[str, str]:
    """Say how to draw each tensor that cannot be normal noise."""
    roles = {}
    for name, tensor in definition.inputs.items():
        if name in scalars or tensor.dtype == "bool":
            continue
        if tensor.dtype not in INTEGERS:
            role = next((role for role, names in _FLOAT_ROLES.items() if fullmatch(names, name)), "")
            if role and tensor.shape:
                roles[name] = role
            continue
        rank = len(tensor.shape or ())
        found = [role for role, (wanted, names) in _INTEGER_ROLES.items() if fullmatch(names, name) and rank == wanted]
        if not found or (found == ["packed_experts"] and ">> 16" not in definition.reference):
            raise SubmissionError(
                f"The input {name!r} holds integers, such as indices or packed bytes, and the definition does not say "
                "which are valid. Write a [reference] whose inputs function draws them."
            )
        roles[name] = found[0]
    if "slots" in roles.values() and "dt" in definition.inputs and "A" in definition.inputs:
        roles["A"] = "decay_rates"
    if "A_log" in definition.inputs:  # The delta rule is stable only with keys of length 1.
        roles |= dict.fromkeys(definition.inputs.keys() & {"q", "k"}, "unit_rows")
    return dict(sorted(roles.items()))


def _number(name: str, tensor: Tensor, value: bool | int | float | None) -> bool | int | float | None:
    if value is None and tensor.dtype in INTEGERS and name.endswith("_offset"):
        return 0
    if value is None and tensor.dtype not in _FLOATING:
        raise SubmissionError(f"The scalar {name!r} needs a value. Add a workload that gives one.")
    return value


def _left_out(definition: Definition, script: Script) -> dict[str, None]:
    """Find the optional inputs that the reference writes to. A kernel may not change its inputs, so they are None."""
    nodes = (node for statement in script.statements for node in ast.walk(statement.node))
    stores = (node for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
    written = {node.value.id for node in stores if isinstance(node.value, ast.Name)}
    return {name: None for name, tensor in definition.inputs.items() if tensor.optional and name in written}


def _variable_axes(definition: Definition) -> dict[str, str]:
    """Return the variable axes, by the name of the size that each becomes."""

    def among(tensors: Mapping[str, Tensor]) -> list[str]:
        used = {axis for tensor in tensors.values() for axis in tensor.shape or ()}
        return [name for name, axis in definition.axes.items() if axis.type == "var" and name in used]

    axes = among(definition.inputs)
    if len(axes) > MOST_SIZES:
        raise SubmissionError(f"The definition has more than {MOST_SIZES} variable axes.")
    if unbound := [axis for axis in among(definition.outputs) if axis not in axes]:
        raise SubmissionError(f"No input has the variable axis {unbound[0]!r}, so an output's shape is not known.")
    return dict(zip(size_names(axes), axes, strict=True))


def _spread(axes: Mapping[str, str], workloads: Sequence[Workload]) -> list[Workload]:
    """Pick workloads from the smallest to the largest, or make up two."""
    for workload in workloads:
        if missing := [axis for axis in axes.values() if axis not in workload.axes]:
            raise SubmissionError(f"A workload gives no size for the axis {missing[0]!r}.")
    usual = [Workload(axes=dict.fromkeys(axes.values(), size)) for size in (8, 1024 if len(axes) < 3 else 32)]
    by_sizes = {tuple(each.axes[axis] for axis in axes.values()): each for each in reversed(workloads or usual)}
    rows = sorted(filter(all, by_sizes), key=lambda row: (prod(row), row))
    if not rows:
        raise SubmissionError("Every workload has an axis of size 0.")
    picks = sorted({round(step * (len(rows) - 1) / (_MOST_SHAPES - 1)) for step in range(_MOST_SHAPES)})
    return [by_sizes[rows[pick]] for pick in picks]


def _recorded(
    workloads: Sequence[Workload], definition: Definition, axes: Mapping[str, str], opener: recordings.Opener
) -> tuple[list[tuple[str, str]], list[str]]:
    """Return a file for each workload whose tensors can be taken along, and a note on the others."""
    files, causes, room = list[tuple[str, str]](), [], recordings.MOST_BYTES
    for workload in workloads:
        try:
            tensors = recordings.read(workload, definition, opener, room)
        except recordings.Unavailable as cause:
            causes.append(str(cause))
            continue
        if tensors:
            room -= sum(map(len, tensors.values()))
            text = recordings.as_text({axis: workload.axes[axis] for axis in axes.values()}, tensors)
            files.append((f"recorded/{len(files) + 1}.json", text))
    notes = [f"{len(files)} of the {len(workloads)} workloads bring their recorded tensors."] * bool(files)
    if causes:
        notes.append(f"The recorded tensors of {len(causes)} of the workloads are drawn instead: {causes[0]}.")
    return files, notes


def _constraints(definition: Definition, variable: Iterable[str]) -> Iterable[str]:
    """Write the reference's lines that raise on axes which break a constraint, so that the ladder drops the case."""
    known = {*variable, *definition.constants}
    check_size("The list of constraints", "\n".join(definition.constraints or ()))
    for constraint in definition.constraints or ():
        match Script(f"The constraint {constraint[:80]!r}", constraint.strip()).statements:
            case [statement] if isinstance(statement.node, ast.Expr) and statement.reads <= known:
                test = ast.unparse(_Axes().visit(statement.node.value))
                yield f"\n    if not ({test}):\n        raise ValueError({constraint!r})"


class _Axes(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Subscript(ast.Name("axes"), ast.Constant(node.id))
