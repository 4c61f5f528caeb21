"""Fidelity of a server, which shows no logits. The log-probabilities that decide are the teacher's, never its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from kernels.targets import TEMPERATURE, TOP_K, TOP_P
from kernels.traffic import Served
from runner.correctness.fidelity import Fidelity, Scored, Teacher
from runner.system.errors import Failure, InfrastructureError, Rejection

_STANDARD_ERRORS = 6
_HEAD_SHORTFALLS = 2
_NEAR_TIE = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-1}
"""Relative to the size of the logits: how close two tokens may be for rounding to swap them."""
_BROKEN_HEAD = 0.5


class LogprobTeacher(Teacher):
    """For a server that samples as the target does, and reports the log-probability of each token."""

    reading, readings, change = "log-probability", "log-probabilities", "With this patch"

    def _judge(self, head: Sequence[Scored], candidate: Sequence[Scored]) -> Fidelity:
        found = super()._judge(head, candidate)
        _check_sampling(head, candidate)
        return found

    def _offset(self, logits: Tensor) -> Tensor:
        return logits.logsumexp(-1)


class PartialLogprobTeacher(LogprobTeacher):
    """Timed requests come with no log-probabilities, since asking changes the work. Their tokens are still checked."""

    change = "With this kernel seated"

    def _judge(self, head: Sequence[Scored], candidate: Sequence[Scored]) -> Fidelity:
        # Both sides served the same requests, and it is the head's answers that say which were timed.
        timed = {tuple(each.request.prompt) for each in head if not any(each.request.logits)}
        read = ([each for each in side if tuple(each.request.prompt) not in timed] for side in (head, candidate))
        found = Teacher._judge(self, *read)
        for each in candidate:
            if tuple(each.request.prompt) in timed:
                self._check_tokens(replace(each, request=replace(each.request, logits=each.chosen.tolist())), found)
        _check_sampling(head, candidate)
        return found


def _check_sampling(head: Sequence[Scored], candidate: Sequence[Scored]) -> None:
    """Right figures for tokens that were picked more cheaply, say always the likeliest, are no fidelity."""
    usual, bias = _bias(head), _bias(candidate)
    if abs(bias) > _STANDARD_ERRORS + abs(usual):
        raise Rejection(
            Failure(
                problem=f"The tokens are {'more' if bias > 0 else 'less'} likely than sampling would make them.",
                case=f"temperature {TEMPERATURE}, top-k {TOP_K}, top-p {TOP_P}",
                expected=f"within {_STANDARD_ERRORS} standard errors, beyond the head's {abs(usual):.1f}",
                got=f"{abs(bias):.1f} standard errors",
            )
        )


def _bias(requests: Sequence[Scored]) -> float:
    """In standard errors, how far the served tokens' ranks lie below what the sampler's distribution gives."""
    excess, variance = 0.0, 1.0
    for scored in requests:
        chances = (scored.top / TEMPERATURE).softmax(-1)
        chances = torch.nn.functional.normalize(chances * (chances.cumsum(-1) - chances < TOP_P), p=1)
        ranks = torch.arange(scored.top.shape[1]).float()
        served = (scored.top > scored.chosen[:, None]).sum(-1)
        excess += float((chances @ ranks - served).sum())
        variance += float((chances @ ranks**2 - (chances @ ranks) ** 2).sum())
    return float(excess / variance**0.5)


@dataclass(frozen=True)
class Shortfall(Fidelity):
    def __str__(self) -> str:
        return (
            f"Over {self.tokens:,} greedy tokens the log-probability falls short of the float32 reference's best by at "
            f"most {self.error:.3g}; the head's by {self.head_error:.3g}."
        )


class GreedyTeacher(Teacher):
    """For a server that reports no log-probabilities. It decodes greedily, so each token has to be the likeliest."""

    def __init__(self, model: Any, dtype: str) -> None:
        super().__init__(model)
        self._near_tie = _NEAR_TIE[dtype]

    def compare(self, head: Sequence[Served], candidate: Sequence[Served]) -> Fidelity:
        head_error, (error, request, at) = self._worst(head)[0], self._worst(candidate)
        if not head_error <= _BROKEN_HEAD:
            raise InfrastructureError(
                f"The head's own tokens fall short by {head_error:.3g}, so they cannot set a bound."
            )
        if not error <= (allowed := max(_HEAD_SHORTFALLS * head_error, self._near_tie)):
            raise Rejection(
                Failure(
                    problem="The engine served a token that the model would not have chosen.",
                    case=f"a greedy request of {len(request.prompt)} prompt tokens",
                    where=f"output token {at}",
                    expected=f"a log-probability within {allowed:.3g} of the best, relative to the size of the logits",
                    got=f"token {request.tokens[at]}: {error:.3g} short",
                )
            )
        return Shortfall(sum(len(each.tokens) for each in candidate), error, head_error)

    def _worst(self, requests: Sequence[Served]) -> tuple[float, Served, int]:
        found = []
        for request, logits in self.logits(requests):
            short = (logits.amax(-1) - logits[range(len(logits)), request.tokens]) / logits.square().mean(-1).sqrt()
            found.append((float(short.max()), request, int(short.argmax())))
        return max(found, key=lambda each: each[0])
