"""Builds a fusion's contract. Its inputs, reference, tolerance and controls all come from its two operators."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from torch import Tensor

from kernels.contract import Contract, Control, Kernel, Values
from kernels.domain import Domain, factors
from kernels.draw import Draw, Tensors
from kernels.families import fp8
from kernels.families.chain_spec import Chain
from kernels.families.fp8_spec import QUANTISERS
from kernels.faults import common_controls
from kernels.tolerance import Bound, allowed_error


def contract(first: Contract, second: Contract) -> Contract:
    chain = Chain(first.spec, second.spec)
    spec, piped = chain.spec(), partial(_piped, len(first.spec.arguments))
    plain = piped(first.plain, second.plain)

    def ordinary(draw: Draw) -> Tensors:
        case = replace(draw.case, dims=chain.seen_by_second(draw.case.dims))
        later = second.ordinary(replace(draw, spec=second.spec, case=case, seed=draw.seed + 1))
        return _for(first, first.ordinary)(draw) | {own: later[theirs] for own, theirs in chain.later_arguments.items()}

    fused = Contract(
        spec=spec,
        plain=plain,
        ordinary=ordinary,
        hard={name: _for(first, values) for name, values in first.hard.items()},
        domain=_domain(chain, first, second),
        controls=(*common_controls(spec, plain, last_dim=None), *_controls(chain, first, second)),
        honest={name: piped(kernel, second.plain) for name, kernel in first.honest.items()}
        | {name: piped(first.plain, kernel) for name, kernel in second.honest.items()},
    )
    assert first.reference
    if second.spec.name in QUANTISERS:
        unrounded = {"not rounded between the two": piped(_in_float32(first.plain), second.plain)}
        return replace(fused, bounds=partial(_quantised, first), honest={**fused.honest, **unrounded})
    assert second.reference
    assert second.terms
    terms = piped(first.reference, second.terms_in_a_fusion or second.terms, lambda output: None)
    return replace(fused, reference=piped(first.reference, second.reference), terms=terms)


def _for(first: Contract, values: Values) -> Values:
    return lambda draw: values(replace(draw, spec=first.spec))


def _domain(chain: Chain, first: Contract, second: Contract) -> Domain:
    """Widen the first one's domain by the second one's weights.

    What passes between the two may grow with the inputs of any of the first one's products, or with none.
    """
    before, after = first.domain, second.domain
    own = {theirs: [name] for name, theirs in chain.later_arguments.items()}
    sources = [[], *(list(dict.fromkeys(factors(each))) for each in (*before.stored, *before.products))]

    def through(products: tuple[str, ...]) -> Iterator[str]:
        for each, source in product(products, sources):
            yield " * ".join(name for theirs in factors(each) for name in own.get(theirs, source))

    return replace(
        before,
        inputs=(*before.inputs, *(own[name][0] for name in after.inputs[1:])),
        stored=(*before.stored, *through(("x", *after.stored) if after.products else ())),
        products=(*before.products, *through(after.products)),
        distributions={
            name: replace(each, values=_for(first, each.values)) for name, each in before.distributions.items()
        },
    )


def _piped(count: int, first: Kernel, second: Kernel, others: Kernel = lambda output: output) -> Kernel:
    """Compose two kernels. The first `count` arguments go to `first`, whose further outputs come last in the result."""

    def kernel(*args: Any) -> Any:
        passed, *rest = _several(first(*args[:count]))
        result = second(passed, *args[count:])
        return (*_several(result), *map(others, rest)) if rest else result

    return kernel


def _quantised(first: Contract, outputs: tuple[Tensor, ...], *args: Any) -> Iterator[Bound]:
    """Apply the quantiser's own bounds, allowing any input that the first operator's tolerance would have accepted."""
    assert first.reference
    exact = _several(first.reference(*(arg.double() if isinstance(arg, Tensor) else arg for arg in args)))
    errors = list(map(allowed_error, exact, _several(first.plain(*args))))
    yield from fp8.bounds(outputs[:2], exact[0], errors[0])
    yield from map(Bound, first.spec.outputs[1:], outputs[2:], exact[1:], errors[1:])


def _in_float32(first: Kernel) -> Kernel:
    def kernel(*args: Any) -> tuple[Tensor, ...]:
        passed, *rest = _several(first(*(arg.float() if isinstance(arg, Tensor) else arg for arg in args)))
        return passed, *(output.to(args[0].dtype) for output in rest)

    return kernel


def _controls(chain: Chain, first: Contract, second: Contract) -> Iterator[Control]:
    """Yield both operators' own controls.

    The hard values are the first one's, so the second gives only those of parity.
    """
    common = {each.name for each in common_controls(first.spec, first.plain, last_dim=chain.width)}
    piped = partial(_piped, len(first.spec.arguments))
    for each in first.controls:
        if each.name not in common:
            yield replace(each, kernel=piped(each.kernel, second.plain))
    for each in second.controls:
        if each.name not in common and each.rung == "parity":

            def shows_in(case: Any, control: Control = each) -> bool:
                return control.shows_in(replace(case, dims=chain.seen_by_second(case.dims)))

            yield replace(each, kernel=piped(first.plain, each.kernel), shows_in=shows_in)


def _several(result: Any) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)
