"""Seats the LM head, and the samplers of both of vLLM's model runners."""

import inspect
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from ..dispatch import Seats
from .conditions import UNKNOWN, first_reason, has_only_fields, is_vllm_class, seat_each

OPERATORS = ("lm_head", "sampling")

_SEEDED = "a request has a seed"
_CHANGED = "a request changes the logits, as penalties, a bias, min_p and min_tokens do"


def seat(worker: Any, seats: Seats) -> dict[str, str]:
    places = {"lm_head": partial(_seat_lm_head, worker, seats), "sampling": partial(_seat_sampling, worker, seats)}
    return seat_each(seats, places)


def _seat_lm_head(worker: Any, seats: Seats) -> str:
    processors = [each for each in worker.get_model().modules() if is_vllm_class(each, "LogitsProcessor")]
    if not processors:
        return "the model has no LM head that the package knows"
    if any(each.head_dtype not in (None, worker.vllm_config.model_config.dtype) for each in processors):
        return "the LM head has another dtype than the model"
    for processor in processors:
        processor._apply_head = partial(_project, seats, processor._apply_head)
    return ""


def _project(seats: Seats, stock: Callable[..., Tensor], head: Any, x: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None or not is_vllm_class(
        head.quant_method, "UnquantizedEmbeddingMethod", "UnquantizedLinearMethod"
    ):
        seats.fall_back("lm_head", "weights", "the LM head has a bias, or is quantised")
    elif (logits := seats.try_call("lm_head", x, head.weight.data)) is not None:
        dense: Tensor = logits.contiguous()  # vLLM's samplers assume dense rows.
        return dense
    return stock(head, x, bias)


def _seat_sampling(worker: Any, seats: Seats) -> str:
    from vllm import envs

    sampler = worker.model_runner.sampler
    if not (kind := _SAMPLERS.get(type(sampler).__module__)):
        return "the model runner has no sampler that the package knows"
    reason = first_reason(
        {
            UNKNOWN: not kind.knows(sampler),
            "every rank of tensor parallelism must draw the same token": (
                worker.vllm_config.parallel_config.tensor_parallel_size > 1
            ),
            f"--logprobs-mode is {sampler.logprobs_mode}": sampler.logprobs_mode != "raw_logprobs",
            "sampling in float64 is on": sampler.use_fp64_gumbel,
            "the server returns sampling masks": getattr(sampler, "return_sampling_mask", False),
            "the server counts NaN in the logits": envs.VLLM_COMPUTE_NANS_IN_LOGITS,
        }
    )
    if not reason:
        setattr(sampler, kind.METHOD, kind(sampler, seats))
    return reason


def _draw(seats: Seats, logits: Tensor, settings: tuple[Tensor, ...], *, keep: bool) -> Tensor | None:
    uniform = torch.rand(len(logits), dtype=torch.float32, device=logits.device)
    tokens: Tensor | None = seats.try_call("sampling", logits, *settings, uniform, overwrite=["logits"] * (not keep))
    return None if tokens is None else tokens.contiguous()


@lru_cache(maxsize=512)
def _constant(value: float, count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.full((count,), value, dtype=dtype, device=device)


class _SamplerV1:
    """Takes the whole call, so that the kernel gets the logits before they are copied to float32."""

    METHOD = "forward"
    _METADATA = (
        "temperature", "all_greedy", "all_random", "top_p", "top_k", "generators", "max_num_logprobs", "no_penalties",
        "prompt_token_ids", "frequency_penalties", "presence_penalties", "repetition_penalties", "output_token_ids",
        "allowed_token_ids_mask", "bad_words_token_ids", "logitsprocs", "logprob_token_ids", "spec_token_ids",
        "thinking_budget_state_holder",
    )  # fmt: skip
    _BUSY_WITH = (
        ("MinPLogitsProcessor", "min_p_count"),
        ("LogitBiasLogitsProcessor", "biases"),
        ("MinTokensLogitsProcessor", "min_toks"),
    )

    def __init__(self, sampler: Any, seats: Seats) -> None:
        from vllm.v1.outputs import SamplerOutput

        self._sampler, self._seats, self._stock, self._output = sampler, seats, sampler.forward, SamplerOutput

    @classmethod
    def knows(cls, sampler: Any) -> bool:
        from vllm.v1.sample.metadata import SamplingMetadata

        return has_only_fields(SamplingMetadata, cls._METADATA)

    def __call__(self, logits: Tensor, sampling_metadata: Any, **options: Any) -> Any:
        """Sample by a kernel, unless the batch is all greedy and needs only vLLM's argmax."""
        batch = sampling_metadata
        if batch.all_greedy or options:
            return self._stock(logits, batch, **options)
        if reason := self._why_not(batch):
            self._seats.fall_back("sampling", reason, reason)
            return self._stock(logits, batch)
        (count, vocab), wanted = logits.shape, batch.max_num_logprobs
        top_k = _constant(vocab, count, torch.int32, logits.device) if batch.top_k is None else batch.top_k.int()
        top_p = _constant(1.0, count, torch.float32, logits.device) if batch.top_p is None else batch.top_p
        tokens = _draw(self._seats, logits, (batch.temperature, top_k, top_p), keep=wanted is not None)
        if tokens is None:
            return self._stock(logits, batch)
        logprobs = None
        if wanted is not None:
            logprobs = self._sampler.gather_logprobs(self._sampler.compute_logprobs(logits), wanted, token_ids=tokens)
        return self._output(sampled_token_ids=tokens.int()[:, None], logprobs_tensors=logprobs)

    def _why_not(self, batch: Any) -> str:
        thinking = batch.thinking_budget_state_holder
        is_changed = (
            not batch.no_penalties
            or batch.allowed_token_ids_mask is not None
            or batch.bad_words_token_ids
            or (thinking is not None and thinking.has_tracked_requests())
            or not all(map(self._is_idle, batch.logitsprocs.all))
        )
        return first_reason(
            {
                _SEEDED: batch.generators,
                _CHANGED: is_changed,
                "a request asks for the log-probabilities of given tokens, or of all": (
                    batch.logprob_token_ids or batch.max_num_logprobs == -1
                ),
            }
        )

    def _is_idle(self, processor: Any) -> bool:
        return any(
            is_vllm_class(processor, name) and not getattr(processor, work, True) for name, work in self._BUSY_WITH
        )


class _SamplerV2:
    """Takes the draw, and leaves log-probabilities and the bookkeeping to vLLM."""

    METHOD = "sample"
    _PARTS = frozenset((
        "logprobs_mode", "compute_nans", "use_fp64_gumbel", "req_states", "sampling_states", "penalties_state",
        "logit_bias_state", "bad_words_state", "logits_processors", "logprob_token_ids_state", "thinking_budget_state",
        "trace_replay_state", "needs_logits_processing", "num_speculative_tokens", "return_sampling_mask",
        "use_flashinfer", "use_xpu_sampler", "may_mask_logits",
    ))  # fmt: skip

    def __init__(self, sampler: Any, seats: Seats) -> None:
        self._seats, self._stock, self._states = seats, sampler.sample, sampler.sampling_states
        self._signature = inspect.signature(sampler.sample)
        bias, penalties, words = self._processors(sampler)
        # Each says, for every place in vLLM's table of requests, whether that request uses it.
        self._changes = [bias.use_logit_bias, penalties.use_penalty, words.num_bad_words.np, self._states.min_p.np]
        if (thinking := getattr(sampler, "thinking_budget_state", None)) and thinking.enabled:
            self._changes.append(thinking.use_thinking_budget)
        self._values = b""
        self._settings: tuple[Tensor, ...] = ()

    @classmethod
    def knows(cls, sampler: Any) -> bool:
        """Return whether the sampler has only known parts. A user's own logits processor would be a fourth."""
        names = {"logits", "expanded_idx_mapping", "idx_mapping_np", "return_logprobs"}
        has_names = names <= inspect.signature(sampler.sample).parameters.keys()
        return has_names and vars(sampler).keys() <= cls._PARTS and len(cls._processors(sampler)) == 3

    @staticmethod
    def _processors(sampler: Any) -> list[Any]:
        listed = getattr(sampler, "logits_processors", None)
        return listed or [sampler.logit_bias_state, sampler.penalties_state, sampler.bad_words_state]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Draw by a kernel, unless the batch is all greedy, which stays with vLLM."""
        given = self._signature.bind(*args, **kwargs).arguments
        logits, requests = given["logits"], given["idx_mapping_np"]
        if not self._states.temperature.np[requests].any():
            return self._stock(*args, **kwargs)
        is_changed = any(each[requests].any() for each in self._changes)
        if reason := first_reason({_SEEDED: self._states.any_explicit_seed(requests), _CHANGED: is_changed}):
            self._seats.fall_back("sampling", reason, reason)
            return self._stock(*args, **kwargs)
        settings = self._gathered(requests, given["expanded_idx_mapping"])
        tokens = _draw(self._seats, logits, settings, keep=given.get("return_logprobs", False))
        return self._stock(*args, **kwargs) if tokens is None else (tokens, logits)

    def _gathered(self, requests: Any, on_device: Tensor) -> tuple[Tensor, ...]:
        """Return the settings in the batch's order.

        Gathering takes three launches, so it is done only when they change.
        """
        columns = self._states.temperature, self._states.top_k, self._states.top_p
        values = b"".join(each.np[requests].tobytes() for each in columns)
        if values != self._values:
            self._values, self._settings = values, tuple(each.gpu[on_device] for each in columns)
        return self._settings


_SAMPLERS: dict[str, type[_SamplerV1 | _SamplerV2]] = {
    "vllm.v1.sample.sampler": _SamplerV1,
    "vllm.v1.worker.gpu.sample.sampler": _SamplerV2,
}
