"""Checks a served model's fidelity by teacher forcing against transformers' own model in float32.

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

_HEAD_ERROR_FACTOR = 1.5
_FLOAT32_ERROR = 1e-4
_STANDARD_ERRORS = 10
_MAX_HEAD_ERROR = 0.25
"""A head that is further than this from the reference would let any kernel through."""
_BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Fidelity:
    """Holds the candidate's and the head's errors, as root mean squares relative to the size of the logits."""

    tokens: int
    error: float
    head_error: float
    quantity: str = "logit"

    @property
    def allowed(self) -> float:
        return _HEAD_ERROR_FACTOR * self.head_error + _FLOAT32_ERROR

    def __str__(self) -> str:
        return (
            f"Over {self.tokens:,} tokens the {self.quantity} error against float32 is {self.error:.3g}; "
            f"the head's is {self.head_error:.3g}."
        )


@dataclass(frozen=True)
class Scored:
    """Holds the teacher's logits for the tokens of one served request."""

    request: Served
    chosen: Tensor
    top: Tensor
    """The logits that top-k lets through, highest first."""
    size: Tensor

    @property
    def errors(self) -> Tensor:
        return ((torch.tensor(self.request.logits) - self.chosen) / self.size).abs().nan_to_num(torch.inf, torch.inf)


class Teacher:
    """Runs the model in float32. It upcasts one layer at a time, so it needs little more memory than an arm."""

    quantity, quantities, change = "logit", "logits", "With this kernel seated"
    """Messages use these to name what an arm reports for a token, and how the candidate differs from the head."""

    def __init__(self, model: Any) -> None:
        self._model = model
        model.get_input_embeddings().register_forward_hook(lambda module, inputs, output: output.float())
        for layer in dict.fromkeys(model.model.layers):
            layer.forward = _in_float32(layer)(layer.forward)

    def compare(self, head: Sequence[Served], candidate: Sequence[Served]) -> Fidelity:
        """Raise Rejection unless the candidate's error is like the head's, and it served only possible tokens."""
        return self._compare_scores(list(self._score(head)), list(self._score(candidate)))

    def _compare_scores(self, head: Sequence[Scored], candidate: Sequence[Scored]) -> Fidelity:
        head_error, quantities = _rms(head), self.quantities
        if not head_error <= _MAX_HEAD_ERROR:
            raise InfrastructureError(
                f"The head's own {quantities} are off by {head_error:.3g}, so they cannot set a bound."
            )
        fidelity = Fidelity(sum(len(each.chosen) for each in candidate), _rms(candidate), head_error, self.quantity)
        allowed = fidelity.allowed
        if not fidelity.error <= allowed * (1 + 2 / fidelity.tokens**0.5):  # Both errors are estimates from a sample.
            raise Rejection(
                Failure(
                    problem=f"{self.change}, the model's {quantities} drift from the float32 reference.",
                    case=f"{len(candidate)} served requests, teacher-forced",
                    where=f"the {quantities} of their {fidelity.tokens:,} tokens",
                    expected=f"a relative error of at most {allowed:.3g}; the head's is {head_error:.3g}",
                    got=f"{fidelity.error:.3g}",
                )
            )
        for each in candidate:
            self._check_tokens(each, fidelity)
        return fidelity

    def _check_tokens(self, scored: Scored, fidelity: Fidelity) -> None:
        _check_each_token(scored, _STANDARD_ERRORS * fidelity.allowed, self.quantity, self.change)

    @torch.no_grad()
    def logits(self, requests: Sequence[Served]) -> Iterator[tuple[Served, Tensor]]:
        """Yield each request, longest first, with a row of logits for each of its served tokens."""
        lm_head, remaining = self._model.lm_head.weight.float(), sorted(requests, key=_length, reverse=True)
        while remaining:
            count = max(1, _BATCH_TOKENS // _length(remaining[0]))
            batch, remaining = remaining[:count], remaining[count:]
            # Padding comes last, where no token attends to it.
            ids = pad_sequence([torch.tensor(each.prompt + each.tokens[:-1]) for each in batch], batch_first=True)
            states = self._model.model(ids.to(lm_head.device), use_cache=False).last_hidden_state
            for request, hidden in zip(batch, states, strict=True):
                yield request, functional.linear(hidden[len(request.prompt) - 1 : _length(request)], lm_head)

    def _score(self, requests: Sequence[Served]) -> Iterator[Scored]:
        for request, logits in self.logits(requests):
            chosen, top = logits[range(len(logits)), request.tokens], logits.topk(min(TOP_K, logits.shape[1])).values
            offset = self._offset(logits)
            scores = (chosen - offset, top - offset[:, None], logits.square().mean(-1).sqrt())
            yield Scored(request, *(fact.cpu() for fact in scores))

    def _offset(self, logits: Tensor) -> Tensor:
        """Return the amount that an arm subtracts from each logit before it reports it."""
        return logits.new_zeros(len(logits))


def _check_each_token(scored: Scored, allowed: float, quantity: str, change: str) -> None:
    request, least = scored.request, scored.top[:, -1]
    shortfalls = (least - scored.chosen) / scored.size
    at = int(torch.maximum(shortfalls, scored.errors).argmax())
    slack = allowed * scored.size[at]
    if shortfalls[at] > allowed:
        problem = "The engine served a token that the model would not have chosen."
        expected = f"a token with a {quantity} of at least {least[at] - slack:.4g}"
        got = scored.chosen[at].item()
    elif scored.errors[at] > allowed:
        problem = f"{change}, one token's {quantity} is far from the float32 reference."
        expected, got = f"a {quantity} of {scored.chosen[at]:.4g} ± {slack:.2g}", request.logits[at]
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
def _in_float32(layer: nn.Module) -> Iterator[None]:
    originals = {parameter: parameter.data for parameter in layer.parameters()}
    layer.float()
    try:
        yield
    finally:
        for parameter, data in originals.items():
            parameter.data = data
