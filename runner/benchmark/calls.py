"""Turns the calls that an engine made to an operator into cases to time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernels.cases import Case
from kernels.spec import Spec
from kernels.targets import Hardware, Target
from runner.results.evidence import Bound, Roofline
from runner.sandbox.messages import CallCount


@dataclass(frozen=True)
class ServedCall:
    spec: Spec
    case: Case
    count: int
    """The number of such calls in one block of requests."""

    @property
    def label(self) -> str:
        return f"{self.case.name}, {' × '.join(map(str, self.case.dims.values()))}"

    @property
    def work(self) -> tuple[int, int]:
        """The bytes that one call moves, and its FLOPs."""
        return self.spec.work(self.case.dims, self.case.dtype, self.case.request_tokens)

    def floor(self, roofline: Roofline, hardware: Hardware) -> tuple[float, Bound]:
        return roofline.for_operator(self.spec, hardware).floor(*self.work)


def served_calls(spec: Spec, target: Target, counted: Iterable[CallCount]) -> list[ServedCall]:
    """Return the calls that the engine counted, heaviest first. Padding, chunking and fusion all change the spec's."""
    workload, expected = target.workload, spec.served(target)
    names = {tuple(shape.dims.items()): shape.seat for shape in expected}
    calls = []
    for each in counted:
        case = Case(
            names.get(tuple(each.dims.items()), expected[0].seat if len(expected) == 1 else "in the engine"),
            each.dims,
            target.dtype,
            scalars=expected[0].scalars,
            request_tokens=workload.request_tokens_at(each.dims),
        )
        calls.append(ServedCall(spec, case, each.count))
    return sorted(calls, key=lambda call: call.count * call.work[0], reverse=True)


def roofline_distance(
    seconds: float, calls: Sequence[ServedCall], roofline: Roofline, hardware: Hardware
) -> tuple[float, Bound]:
    """Return how many times longer the calls took than the roofline allows, and what bounds the costliest of them."""
    floors = [(call.count * least, bound) for call in calls for least, bound in [call.floor(roofline, hardware)]]
    return max(1, seconds / sum(least for least, _ in floors)), max(floors)[1]
