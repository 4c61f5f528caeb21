"""Builds a fusion's contract. Its inputs, reference, tolerance and controls all come from its parts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Control, Kernel
from kernels.families.fp8_spec import QUANTISERS
from kernels.faults import common_controls
from kernels.fusion import attending, heads_projection
from kernels.fusion.parts import Part, Run, one_or_all, several
from kernels.fusion.tolerance import Tolerance
from kernels.fusion.values import Inputs
from kernels.spec import Spec


def build(run: Run, spec: Spec, parts: Sequence[Contract]) -> Contract:
    contracts = [
        each if part.spec is each.spec else heads_projection.by_head(each, part.spec)
        for part, each in zip(run.parts, map(_without_common_controls, parts), strict=True)
    ]
    tolerance, inputs = Tolerance(run, contracts), Inputs(run, spec, contracts)
    plain, quantises = run.kernel([each.plain for each in contracts]), run.names[-1] in QUANTISERS
    common = common_controls(spec, plain, last_dim=None if quantises else spec.size_domain.outputs[0][-1])
    return Contract(
        spec=spec,
        plain=plain,
        reference=None if quantises else tolerance.reference,
        terms=None if quantises else tolerance.terms,
        bounds=tolerance.of_a_quantiser if quantises else tolerance.of_the_caches if run.written else None,
        controls=(*common, *_controls(run, contracts)),
        honest=_honest(run, contracts),
        **(attending.fields(run, *contracts) if run.attends else inputs.fields()),
    )


def _controls(run: Run, contracts: Sequence[Contract]) -> Iterable[Control]:
    """Put each part's faults in its place in the run."""
    found = {each.name: each for each in attending.controls(run, *contracts)} if run.attends else {}
    for index, (part, contract) in enumerate(zip(run.parts, contracts, strict=True)):
        # At a model's sizes, the roundings of later parts can hide one term of a product. At small ones they cannot.
        is_blurred = bool(part.spec.cold) and part is not run.parts[-1]
        for each in contract.controls if part is run.lead or not run.attends else ():
            name = run.name_for(index, each.name, found)
            rung = "boundaries" if is_blurred and each.rung == "parity" else each.rung
            kernel = _having(run, contracts, index, each.kernel)
            found[name] = Control(name, rung, kernel, partial(_shows_in, part, each))
    return found.values()


def _honest(run: Run, contracts: Sequence[Contract]) -> dict[str, Kernel]:
    found = {} if run.attends else {"not rounded between the parts": _unrounded(run, contracts)}
    for index, contract in enumerate(contracts):
        for name, kernel in contract.honest.items():
            found[run.name_for(index, name, found)] = _having(run, contracts, index, kernel)
    return found


def _having(run: Run, contracts: Sequence[Contract], index: int, kernel: Kernel) -> Kernel:
    return run.kernel([kernel if at == index else each.plain for at, each in enumerate(contracts)])


def _shows_in(part: Part, control: Control, case: Case) -> bool:
    return control.shows_in(part.case(case))


def _without_common_controls(contract: Contract) -> Contract:
    """Leave out the controls that every operator gets, since the fusion gets its own."""
    common = {each.name for each in common_controls(contract.spec, contract.plain, last_dim=contract.spec.dims[-1])}
    return replace(contract, controls=tuple(each for each in contract.controls if each.name not in common))


def _unrounded(run: Run, contracts: Sequence[Contract]) -> Kernel:
    """Make a kernel that keeps float32 from its inputs to its outputs, as one that holds them in registers does."""

    def widened(contract: Contract, *inputs: Any) -> Any:
        if contract.spec.written:
            k, v, k_cache, *rest = inputs
            return contract.plain(k.to(k_cache.dtype), v.to(k_cache.dtype), k_cache, *rest)
        return contract.plain(*(each.float() if _is_float(each) else each for each in inputs))

    wide = run.kernel([partial(widened, each) for each in contracts])
    kept = 2 * (run.names[-1] in QUANTISERS)  # Codes and scales have dtypes of their own.

    def kernel(*args: Any) -> Any:
        results = several(wide(*args))
        return one_or_all((*results[:kept], *(each.to(args[0].dtype) for each in results[kept:])))

    return kernel


def _is_float(arg: Any) -> bool:
    return isinstance(arg, Tensor) and arg.is_floating_point()
