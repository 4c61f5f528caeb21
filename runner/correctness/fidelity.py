"""Fidelity by teacher forcing against transformers' own model in float32.

Equal tokens would be no test: one near tie, rounded the other way, changes all that follows. So each arm reports the
logit of every token that it served, and the teacher works out the same logits from the same tokens.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from kernels.targets import TOP_K
from kernels.traffic import Served
from runner.system.errors import Failure, InfrastructureError, Rejection

_HEAD_ERRORS = 1.5
_FLOAT32_ERROR = 1e-4
_STANDARD_ERRORS = 10
_BROKEN_HEAD = 0.25
"""A head this far from the reference would let any kernel through."""
_BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Fidelity:
    """Errors are root mean squares, relative to the size of the logits."""

    tokens: int
    error: float
    head_error: float
    reading: str = "logit"

    @property
    def allowed(self) -> float:
        return _HEAD_ERRORS * self.head_error + _FLOAT32_ERROR

    def __str__(self) -> str:
        return (
            f"Over {self.tokens:,} tokens the {self.reading} error against float32 is {self.error:.3g}; "
            f"the head's is {self.head_error:.3g}."
        )


@dataclass(frozen=True)
class Scored:
    """A request's tokens as the teacher sees them."""

    request: Served
    chosen: Tensor
    top: Tensor
    """The logits that top-k lets through, highest first."""
    size: Tensor

    @property
    def errors(self) -> Tensor:
        return ((torch.tensor(self.request.logits) - self.chosen) / self.size).abs().nan_to_num(torch.inf, torch.inf)


class Teacher:
    """Holds the served weights and widens one layer at a time, so it needs little more memory than an arm."""

    reading, readings, change = "logit", "logits", "With this kernel seated"
    """What an arm reports for a token, and what sets the candidate apart."""

    def __init__(self, model: Any) -> None:
        self._model = model
        model.get_input_embeddings().register_forward_hook(lambda module, inputs, output: output.float())
        for layer in dict.fromkeys(model.model.layers):
            layer.forward = _widened(layer)(layer.forward)

    def compare(self, head: Sequence[Served], candidate: Sequence[Served]) -> Fidelity:
        """Raises Rejection unless the candidate's error is like the head's, and it served only possible tokens."""
        return self._judge(list(self._score(head)), list(self._score(candidate)))

    def _judge(self, head: Sequence[Scored], candidate: Sequence[Scored]) -> Fidelity:
        head_error, readings = _rms(head), self.readings
        if not head_error <= _BROKEN_HEAD:
            raise InfrastructureError(
                f"The head's own {readings} are off by {head_error:.3g}, so they cannot set a bound."
            )
        found = Fidelity(sum(len(each.chosen) for each in candidate), _rms(candidate), head_error, self.reading)
        allowed = found.allowed
        if not found.error <= allowed * (1 + 2 / found.tokens**0.5):  # Both errors are estimates from a sample.
            raise Rejection(
                Failure(
                    problem=f"{self.change}, the model's {readings} drift from the float32 reference.",
                    case=f"{len(candidate)} served requests, teacher-forced",
                    where=f"the {readings} of their {found.tokens:,} tokens",
                    expected=f"a relative error of at most {allowed:.3g}; the head's is {head_error:.3g}",
                    got=f"{found.error:.3g}",
                )
            )
        for each in candidate:
            self._check_tokens(each, found)
        return found

    def _check_tokens(self, scored: Scored, found: Fidelity) -> None:
        _check_each_token(scored, _STANDARD_ERRORS * found.allowed, self.reading, self.change)

    @torch.no_grad()
    def logits(self, requests: Sequence[Served]) -> Iterator[tuple[Served, Tensor]]:
        """A row for each served token. The longest request comes first."""
        lm_head, left = self._model.lm_head.weight.float(), sorted(requests, key=_length, reverse=True)
        while left:
            count = max(1, _BATCH_TOKENS // _length(left[0]))
            batch, left = left[:count], left[count:]
            # Padding comes last, where no token attends to it.
            ids = pad_sequence([torch.tensor(each.prompt + each.tokens[:-1]) for each in batch], batch_first=True)
            states = self._model.model(ids.to(lm_head.device), use_cache=False).last_hidden_state
            for request, hidden in zip(batch, states, strict=True):
                yield request, functional.linear(hidden[len(request.prompt) - 1 : _length(request)], lm_head)

    def _score(self, requests: Sequence[Served]) -> Iterator[Scored]:
        for request, logits in self.logits(requests):
            chosen, top = logits[range(len(logits)), request.tokens], logits.topk(min(TOP_K, logits.shape[1])).values
            offset = self._offset(logits)
            facts = (chosen - offset, top - offset[:, None], logits.square().mean(-1).sqrt())
            yield Scored(request, *(fact.cpu() for fact in facts))

    def _offset(self, logits: Tensor) -> Tensor:
        """What an arm has taken off each logit that it reports."""
        return logits.new_zeros(len(logits))


def _check_each_token(scored: Scored, allowed: float, reading: str, change: str) -> None:
    request, least = scored.request, scored.top[:, -1]
    shortfalls = (least - scored.chosen) / scored.size
    at = int(torch.maximum(shortfalls, scored.errors).argmax())
    slack = allowed * scored.size[at]
    if shortfalls[at] > allowed:
        problem = "The engine served a token that the model would not have chosen."
        expected = f"a token with a {reading} of at least {least[at] - slack:.4g}"
        got = scored.chosen[at].item()
    elif scored.errors[at] > allowed:
        problem = f"{change}, one token's {reading} is far from the float32 reference."
        expected, got = f"a {reading} of {scored.chosen[at]:.4g} ± {slack:.2g}", request.logits[at]
    else:
        return
    case, where = f"a request of {len(request.prompt)} prompt tokens", f"output token {at}"
    raise Rejection(
        Failure(
            problem=problem, case=case, where=where, expected=expected, got=f"token {request.tokens[at]}: {got:.4g}"
        )
    )


def _rms(scored: Sequence[Scored]) -> float:
    return float(torch.cat([each.errors for each in scored]).square().mean().sqrt())


def _length(request: Served) -> int:
    return len(request.prompt) + len(request.tokens) - 1


@contextmanager
def _widened(layer: nn.Module) -> Iterator[None]:
    narrow = {parameter: parameter.data for parameter in layer.parameters()}
    layer.float()
    try:
        yield
    finally:
        for parameter, data in narrow.items():
            parameter.data = data
