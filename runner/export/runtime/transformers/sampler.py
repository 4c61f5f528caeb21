"""Replaces the sampler of continuous batching: temperature, top-k, top-p and the draw."""

from math import inf
from typing import Any

import torch
from torch import Tensor
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from ..dispatch import Seats

OPERATORS = ("sampling", "topk")
_WARPERS = (TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper)


def seat(seats: Seats, runner: Any, vocab: int) -> None:
    """Take over sampling in the engine's `ModelRunner`, unless its settings differ from the operator's."""
    warpers = list(runner.logit_processor.logits_processor)
    if not runner.do_sample:
        obstacle = "the requests are greedy"
    elif [type(each) for each in warpers] != [kind for kind in _WARPERS if kind in map(type, warpers)]:
        obstacle = "there are other logits processors than one temperature, top-k and top-p for all requests"
    elif any(
        vars(each).get("min_tokens_to_keep", 1) > 1 or vars(each).get("filter_value", -inf) > -inf for each in warpers
    ):
        obstacle = "top-k or top-p does not have its usual settings"
    else:
        runner.logit_processor = sampler = _Sampler(seats, runner, warpers, vocab)
        runner._sample = sampler.sample
        return
    for operator in OPERATORS:
        seats.fall_back(operator, obstacle, obstacle)


class _Sampler:
    do_processing = False
    """This makes the runner hand over the logits as they are, only widened to float32."""

    def __init__(self, seats: Seats, runner: Any, warpers: list[Any], vocab: int) -> None:
        self._seats, self._runner, self._warpers, self._dtype = seats, runner, warpers, runner.cache.dtype
        asked = {name: value for each in warpers for name, value in vars(each).items()}
        self._top_k = min(asked.get("top_k", 0), vocab)
        self._settings = [
            torch.full([runner.cb_config.max_requests_per_batch], value, dtype=dtype, device=runner.cache.device)
            for value, dtype in (
                (asked.get("temperature", 1.0), torch.float32),
                (self._top_k or vocab, torch.int32),
                (asked.get("top_p", 1.0), torch.float32),
            )
        ]

    def sample(self, scores: Tensor, output_ids: Tensor) -> None:
        """Sample into `output_ids`. Kernels get the logits in the model's dtype, which they were checked in."""
        seats, scores, warpers = self._seats, scores[0], self._warpers
        if self._runner.return_logprobs:
            seats.fall_back("sampling", "logprobs", "it gives no log-probabilities")
        elif seats.has("sampling"):
            settings = [each[: len(scores)] for each in self._settings]
            tokens = seats.try_call("sampling", scores.to(self._dtype), *settings, torch.rand_like(settings[0]))
            if tokens is not None:
                output_ids[0, : len(tokens)].copy_(tokens)
                return
        # A temperature changes no order, so top-k may come first. As in transformers, ties with the last one stay.
        if self._top_k and seats.has("topk") and (top := seats.try_call("topk", scores.to(self._dtype), self._top_k)):
            scores = scores.masked_fill((scores < top[0][:, -1:]).scatter_(1, top[1], False), -inf)
            warpers = [each for each in warpers if type(each) is not TopKLogitsWarper]
        for warper in warpers:
            scores = warper(None, scores)
        type(self._runner)._sample(self._runner, scores[None], output_ids)
