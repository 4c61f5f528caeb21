"""Generates the requests that a target's engine is sent, and works out the capacity that it needs for them."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import ceil
from random import Random
from typing import NamedTuple, Self

from kernels.targets import BLOCK_TOKENS, Arrival, Target, Workload

REPLAY_BLOCKS = 4
RAGGED_AT_ONCE = 4
_RAGGED_REQUESTS = 12
_SWEEP_OUTPUT_TOKENS = 32
_STEP_TOKENS = (256, 8192)


class Event(NamedTuple):
    request: int
    tokens: list[int]
    """The tokens generated so far."""
    logits: list[float]
    """The logit that each of those tokens had."""


class Request(NamedTuple):
    seconds: float
    """The time of arrival, from the start of the request's block."""
    prompt: list[int]
    tokens: int

    @property
    def footprint(self) -> int:
        return _footprint(len(self.prompt) + self.tokens)


@dataclass(frozen=True)
class Served:
    prompt: list[int]
    tokens: list[int]
    logits: list[float]


@dataclass(frozen=True)
class EngineCapacity:
    """An engine is started with these limits. A request that would exceed one waits for others to finish."""

    requests: int
    context: int
    tokens: int
    """The tokens that the KV cache holds."""
    step_tokens: int

    @classmethod
    def of(cls, target: Target) -> Self:
        workloads = (target.workload, *target.guards)
        requests = max(RAGGED_AT_ONCE, *(each.concurrency for each in workloads))
        longest, ragged_longest = traffic_context(target), sum(_ragged_lengths(target.workload))
        closed = [
            each.concurrency * _footprint(each.prompt_tokens + each.output_tokens)
            for each in (*workloads, *sweep(target))
        ]
        ragged = RAGGED_AT_ONCE * _footprint(ragged_longest)
        replayed = min(target.cache_tokens, requests * _footprint(longest))
        prefill = max(each.concurrency * each.prompt_tokens for each in workloads)
        return cls(
            requests,
            context=max(longest, ragged_longest, *(each.prompt_tokens + each.output_tokens for each in workloads)) + 1,
            tokens=max(*closed, ragged, replayed, _footprint(longest), requests * _footprint(BLOCK_TOKENS)),
            step_tokens=min(max(prefill, _STEP_TOKENS[0]), _STEP_TOKENS[1]),
        )

    def only_for(self, workload: Workload) -> Self:
        """Return this capacity with no more cache than one workload needs."""
        return replace(self, tokens=workload.concurrency * _footprint(workload.prompt_tokens + workload.output_tokens))


def table_width(context: int) -> int:
    """Return the blocks in a row of the table.

    It is a power of two or midway between two, so a few graphs serve all.
    """
    blocks = ceil(context / BLOCK_TOKENS)
    power = 1 << (blocks - 1).bit_length()
    return 3 * power // 4 if power >= 16 and blocks <= 3 * power // 4 else max(power, 2)


def block(workload: Workload) -> list[Arrival]:
    return [Arrival(0, workload.prompt_tokens, workload.output_tokens)] * workload.concurrency


def sweep(target: Target) -> list[Workload]:
    """Return the workload, shortened as far as its guards are, from one request up to as many as any guard has."""
    alike = [each.output_tokens for each in target.guards if each.prompt_tokens == target.workload.prompt_tokens]
    workload = target.workload.cut_to(max([_SWEEP_OUTPUT_TOKENS, *alike]))
    fitting = target.cache_tokens // _footprint(workload.prompt_tokens + workload.output_tokens)
    most = max(workload.concurrency, min(fitting, max([RAGGED_AT_ONCE, *(each.concurrency for each in target.guards)])))
    levels = {workload.concurrency, most, *(4**power for power in range(most.bit_length()) if 4**power < most)}
    return [replace(workload, concurrency=level) for level in sorted(levels)]


def guards(target: Target) -> list[Workload]:
    """Return every workload that must not regress: the target's guards, and the other points of its sweep."""
    named = {each.label for each in (target.workload, *target.guards)}
    return [*target.guards, *(each for each in sweep(target) if each.label not in named)]


def ragged(workload: Workload, draw: Random) -> list[Arrival]:
    """Draw one long generation, beside which requests of all lengths join and leave."""
    prompt, output = _ragged_lengths(workload)
    prompts = [1, BLOCK_TOKENS - 1, BLOCK_TOKENS, *(draw.randint(2, prompt) for _ in range(_RAGGED_REQUESTS - 4))]
    draw.shuffle(prompts)
    return [Arrival(0, prompt, output), *(Arrival(0, each, draw.randint(2, output // 3)) for each in prompts)]


def draining() -> list[Arrival]:
    """Return requests that finish one by one. Ragged ones may finish together, and so skip a batch size."""
    return [Arrival(0, 2, 3 * (index + 1)) for index in range(RAGGED_AT_ONCE)]


def replay(target: Target, draw: Random) -> list[list[Arrival]]:
    """Split the target's traffic into consecutive blocks, each of which begins with an idle engine."""
    traffic, workload = target.traffic, target.workload
    times = accumulate(draw.expovariate(traffic.rate) for _ in range(traffic.requests))
    arrivals = traffic.trace or [Arrival(at, workload.prompt_tokens, workload.output_tokens) for at in times]
    cuts = [len(arrivals) * index // REPLAY_BLOCKS for index in range(REPLAY_BLOCKS + 1)]
    return [
        [replace(each, seconds=each.seconds - arrivals[start].seconds) for each in arrivals[start:end]]
        for start, end in pairwise(cuts)
    ]


def traffic_context(target: Target) -> int:
    return max(each.prompt_tokens + each.output_tokens for each in target.traffic.trace or block(target.workload))


def _ragged_lengths(workload: Workload) -> tuple[int, int]:
    """Return the longest prompt and output. Both cross several cache blocks, however short the workload's are."""
    return min(max(2 * workload.prompt_tokens, 70), 2048), min(max(2 * workload.output_tokens, 80), 512)


def _footprint(tokens: int) -> int:
    """Return the cache tokens that a request takes up, given that the scheduler allocates ahead."""
    return (tokens // BLOCK_TOKENS + 2) * BLOCK_TOKENS
