"""Checks the fidelity of a server, which exposes no logits. The teacher's log-probabilities decide, not its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from kernels.targets import TEMPERATURE, TOP_K, TOP_P
from kernels.traffic import Served
from runner.correctness.fidelity import Deviation, Fidelity, Scored, Teacher, rms_error
from runner.system.errors import Failure, Rejection

_STANDARD_ERRORS = 6
_STOCK_SHORTFALL_FACTOR = 2
_NEAR_TIE = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-1}
"""Rounding may swap two tokens whose logits are this close, relative to the size of the logits."""


class LogprobTeacher(Teacher):
    """Checks a server that samples as the target does, and reports the log-probability of each token."""

    quantity, quantities, change = "log-probability", "log-probabilities", "With this patch"

    def deviation(self, served: Sequence[Served]) -> Deviation:
        scored = list(self._score(served))
        reported = [each for each in scored if any(each.request.logits)]
        return Deviation(error=rms_error(reported or scored), bias=abs(_bias(scored)) / _tokens(scored) ** 0.5)

    def _judge(self, head: Sequence[Served], candidate: Sequence[Served], own: Deviation, stock: Deviation) -> Fidelity:
        scored, timed = list(self._score(candidate)), self._prompts_without_figures(head)
        found = self._check_errors([each for each in scored if tuple(each.request.prompt) not in timed], own, stock)
        for each in scored:
            if tuple(each.request.prompt) in timed:
                self._check_tokens(replace(each, request=replace(each.request, logits=each.chosen.tolist())), found)
        _check_sampling(scored, stock)
        return found

    def _prompts_without_figures(self, head: Sequence[Served]) -> set[tuple[int, ...]]:
        return set()

    def _offset(self, logits: Tensor) -> Tensor:
        return logits.logsumexp(-1)


class PartialLogprobTeacher(LogprobTeacher):
    """Checks a server whose timed requests ask for no log-probabilities, which add work. Their tokens still count."""

    change = "With this kernel seated"

    def _prompts_without_figures(self, head: Sequence[Served]) -> set[tuple[int, ...]]:
        """Both sides served the same requests, and it is the head's answers that say which were timed."""
        return {tuple(each.prompt) for each in head if not any(each.logits)}


def _check_sampling(candidate: Sequence[Scored], stock: Deviation) -> None:
    """Reject tokens that a cheaper sampler picked, say always the likeliest, even if their figures are right."""
    stock_bias, bias = stock.bias * _tokens(candidate) ** 0.5, _bias(candidate)
    if abs(bias) > _STANDARD_ERRORS + stock_bias:
        raise Rejection(
            Failure(
                problem=f"The tokens are {'more' if bias > 0 else 'less'} likely than sampling would make them.",
                case=f"temperature {TEMPERATURE}, top-k {TOP_K}, top-p {TOP_P}",
                expected=f"within {_STANDARD_ERRORS} standard errors, beyond the stock engine's {stock_bias:.1f}",
                got=f"{abs(bias):.1f} standard errors",
            )
        )


def _tokens(requests: Sequence[Scored]) -> float:
    return sum(len(each.chosen) for each in requests)


def _bias(requests: Sequence[Scored]) -> float:
    """Return how many standard errors the served tokens' ranks lie below those that the sampler should give."""
    excess, variance = 0.0, 1.0
    for scored in requests:
        probabilities = (scored.top / TEMPERATURE).softmax(-1)
        probabilities = torch.nn.functional.normalize(
            probabilities * (probabilities.cumsum(-1) - probabilities < TOP_P), p=1
        )
        ranks = torch.arange(scored.top.shape[1]).float()
        served = (scored.top > scored.chosen[:, None]).sum(-1)
        excess += float((probabilities @ ranks - served).sum())
        variance += float((probabilities @ ranks**2 - (probabilities @ ranks) ** 2).sum())
    return float(excess / variance**0.5)


@dataclass(frozen=True)
class GreedyFidelity(Fidelity):
    def __str__(self) -> str:
        return (
            f"Over {self.tokens:,} greedy tokens the log-probability falls short of the float32 reference's best by at "
            f"most {self.error:.3g}; the stock engine's by {self.stock.error:.3g}."
        )


class GreedyTeacher(Teacher):
    """Checks a server that reports no log-probabilities. It decodes greedily, so each token must be the likeliest."""

    quantities, most_stock_error = "tokens", 0.5

    def __init__(self, model: Any, dtype: str) -> None:
        super().__init__(model)
        self._near_tie = _NEAR_TIE[dtype]

    def deviation(self, served: Sequence[Served]) -> Deviation:
        return Deviation(error=self._worst(served)[0])

    def _judge(self, head: Sequence[Served], candidate: Sequence[Served], own: Deviation, stock: Deviation) -> Fidelity:
        error, request, at = self._worst(candidate)
        fidelity = GreedyFidelity(sum(len(each.tokens) for each in candidate), error, own, stock)
        if not error <= (allowed := max(_STOCK_SHORTFALL_FACTOR * stock.error, self._near_tie)):
            raise fidelity.blame(
                Failure(
                    problem="The engine served a token that the model would not have chosen.",
                    case=f"a greedy request of {len(request.prompt)} prompt tokens",
                    where=f"output token {at}",
                    expected=f"a log-probability within {allowed:.3g} of the best, relative to the size of the logits",
                    got=f"token {request.tokens[at]}: {error:.3g} short",
                )
            )
        return fidelity

    def _worst(self, requests: Sequence[Served]) -> tuple[float, Served, int]:
        found = []
        for request, logits in self.logits(requests):
            short = (logits.amax(-1) - logits[range(len(logits)), request.tokens]) / logits.square().mean(-1).sqrt()
            found.append((float(short.max()), request, int(short.argmax())))
        return max(found, key=lambda each: each[0])
