"""Checks a served model's fidelity by teacher forcing against transformers' own model in float32.

Equal tokens would be no test: one near tie, rounded the other way, changes all that follows. So each arm reports the
logit of every token that it served, and the teacher works out the same logits from the same tokens.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from kernels.targets import TOP_K
from kernels.traffic import Served
from runner.correctness.float32 import InFloat32
from runner.system.errors import Failure, InfrastructureError, Rejection
from runner.system.records import Record

_STOCK_ERROR_FACTOR = 1.5
_FLOAT32_ERROR = 1e-4
_STANDARD_ERRORS = 10
_BATCH_TOKENS = 4096
FLOAT32 = "the float32 reference"


class Deviation(Record):
    """How far an engine's answers lie from the reference."""

    error: float
    """The root mean square, relative to the size of the logits."""
    bias: float = 0
    """How far a sampled token's rank lies from what the sampler should give, in standard deviations."""


@dataclass(frozen=True)
class Fidelity:
    """Holds the candidate's error, beside the head's and the stock engine's, which sets the bound."""

    tokens: int
    error: float
    head: Deviation
    stock: Deviation
    quantity: str = "logit"
    reference: str = FLOAT32

    @property
    def allowed(self) -> float:
        return _STOCK_ERROR_FACTOR * self.stock.error + _FLOAT32_ERROR

    @property
    def others(self) -> str:
        head = "" if self.head == self.stock else f"the baseline's is {self.head.error:.3g}, and "
        return f"{head}the stock engine's is {self.stock.error:.3g}"

    def __str__(self) -> str:
        found = f"Over {self.tokens:,} tokens the {self.quantity} error against"
        if self.reference == FLOAT32:
            return f"{found} float32 is {self.error:.3g}; {self.others}."
        why = f"transformers has no float32 teacher for this checkpoint, so fidelity is held to {self.reference}."
        return f"{why} {found} its reading of them as a prompt is {self.error:.3g}; {self.others}."

    def blame(self, failure: Failure, slack: float = 1) -> Exception:
        """Return the exception for an error beyond the bound. One that the head already has is not the author's."""
        if self.error <= self.head.error * slack:
            advice = "Revert the kernel that made it drift, or fix it first."
            return InfrastructureError(
                f"The baseline itself has used up the bound on fidelity: {self.others}. {advice}"
            )
        return Rejection(failure)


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
    """Runs the model in float32. It upcasts one weight at a time, so it needs little more memory than an arm."""

    quantity, quantities, change = "logit", "logits", "With this kernel seated"
    """Messages use these to name what an arm reports for a token, and how the candidate differs from the head."""
    reference = FLOAT32
    most_stock_error = 0.25

    def __init__(self, model: Any) -> None:
        self._model = model
        self._scored: dict[object, Scored] = {}

    def compare(self, head: Sequence[Served], candidate: Sequence[Served], stock: Deviation | None = None) -> Fidelity:
        """Raise Rejection unless the candidate's error is like the stock engine's, and its tokens are possible ones.

        Without `stock`, the head is the stock engine.
        """
        own = self.deviation(head)
        return self._judge(head, candidate, own, stock or self.as_bound(own))

    def as_bound(self, stock: Deviation) -> Deviation:
        """Return the stock engine's deviation. Raise InfrastructureError if it would let any kernel through."""
        if not stock.error <= self.most_stock_error:
            raise InfrastructureError(
                f"The stock engine's own {self.quantities} are off by {stock.error:.3g}, so they cannot set a bound."
            )
        return stock

    def deviation(self, served: Sequence[Served]) -> Deviation:
        return Deviation(error=rms_error(list(self._score(served))))

    def _judge(self, head: Sequence[Served], candidate: Sequence[Served], own: Deviation, stock: Deviation) -> Fidelity:
        return self._check_errors(list(self._score(candidate)), own, stock)

    def _check_errors(self, candidate: Sequence[Scored], head: Deviation, stock: Deviation) -> Fidelity:
        tokens, quantities = sum(len(each.chosen) for each in candidate), self.quantities
        fidelity = Fidelity(tokens, rms_error(candidate), head, stock, self.quantity, self.reference)
        slack = 1 + 2 / tokens**0.5  # Each error is an estimate from a sample.
        if not fidelity.error <= fidelity.allowed * slack:
            failure = Failure(
                problem=f"{self.change}, the model's {quantities} drift from {self.reference}.",
                case=f"{len(candidate)} served requests, teacher-forced",
                where=f"the {quantities} of their {tokens:,} tokens",
                expected=f"a relative error of at most {fidelity.allowed:.3g}; {fidelity.others}",
                got=f"{fidelity.error:.3g}",
            )
            raise fidelity.blame(failure, slack)
        for each in candidate:
            self._check_tokens(each, fidelity)
        return fidelity

    def _check_tokens(self, scored: Scored, fidelity: Fidelity) -> None:
        _check_each_token(scored, _STANDARD_ERRORS * fidelity.allowed, self.quantity, self.change, self.reference)

    @torch.no_grad()
    def logits(self, requests: Sequence[Served]) -> Iterator[tuple[Served, Tensor]]:
        """Yield each request, longest first, with a row of logits for each of its served tokens."""
        remaining = sorted(requests, key=_length, reverse=True)
        while remaining:
            count = max(1, _BATCH_TOKENS // _length(remaining[0]))
            batch, remaining = remaining[:count], remaining[count:]
            yield from zip(batch, self._forward(batch).split([len(each.tokens) for each in batch]), strict=True)

    def _forward(self, batch: Sequence[Served]) -> Tensor:
        """Run the whole model, which may cap or scale its logits, but give its LM head only the served positions."""

        def served_rows(module: Any, inputs: tuple[Tensor]) -> Tensor:
            rows = zip(batch, inputs[0], strict=True)
            return torch.cat([hidden[len(each.prompt) - 1 : _length(each)] for each, hidden in rows])[None]

        # Padding comes last, where no token attends to it.
        ids = pad_sequence([torch.tensor(each.prompt + each.tokens[:-1]) for each in batch], batch_first=True)
        lm_head = self._model.get_output_embeddings()
        precision = nullcontext() if lm_head.weight.dtype == torch.float32 else InFloat32()
        with lm_head.register_forward_pre_hook(served_rows), precision:
            logits: Tensor = self._model(input_ids=ids.to(lm_head.weight.device), use_cache=False).logits[0]
        return logits

    def _score(self, requests: Sequence[Served]) -> Iterator[Scored]:
        """Run the model only on tokens that it has not read yet. With many experts, a pass takes many seconds."""
        for request, logits in self.logits([each for each in requests if _tokens_of(each) not in self._scored]):
            chosen, top = logits[range(len(logits)), request.tokens], logits.topk(min(TOP_K, logits.shape[1])).values
            offset = self._offset(logits)
            scores = (chosen - offset, top - offset[:, None], logits.square().mean(-1).sqrt())
            self._scored[_tokens_of(request)] = Scored(request, *(fact.cpu() for fact in scores))
        for request in sorted(requests, key=_length, reverse=True):
            yield replace(self._scored[_tokens_of(request)], request=request)

    def _offset(self, logits: Tensor) -> Tensor:
        """Return the amount that an arm subtracts from each logit before it reports it."""
        return logits.new_zeros(len(logits))


def _check_each_token(scored: Scored, allowed: float, quantity: str, change: str, reference: str) -> None:
    request, least = scored.request, scored.top[:, -1]
    shortfalls = (least - scored.chosen) / scored.size
    at = int(torch.maximum(shortfalls, scored.errors).argmax())
    slack = allowed * scored.size[at]
    if shortfalls[at] > allowed:
        problem = "The engine served a token that the model would not have chosen."
        expected = f"a token with a {quantity} of at least {least[at] - slack:.4g}"
        got = scored.chosen[at].item()
    elif scored.errors[at] > allowed:
        problem = f"{change}, one token's {quantity} is far from {reference}."
        expected, got = f"a {quantity} of {scored.chosen[at]:.4g} ± {slack:.2g}", request.logits[at]
    else:
        return
    case, where = f"a request of {len(request.prompt)} prompt tokens", f"output token {at}"
    raise Rejection(
        Failure(
            problem=problem, case=case, where=where, expected=expected, got=f"token {request.tokens[at]}: {got:.4g}"
        )
    )


def rms_error(scored: Sequence[Scored]) -> float:
    return float(torch.cat([each.errors for each in scored]).square().mean().sqrt())


def _tokens_of(request: Served) -> object:
    return tuple(request.prompt), tuple(request.tokens)


def _length(request: Served) -> int:
    return len(request.prompt) + len(request.tokens) - 1
