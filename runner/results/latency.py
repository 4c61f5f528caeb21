"""The latencies of requests, and the throughput, percentiles and goodput that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Literal

import numpy
from pydantic import BaseModel, ConfigDict, Field

from runner.results.ceiling import Interval, Seconds, t_interval

Latency = Literal["first_token", "per_token"]
LATENCIES: dict[Latency, str] = {"first_token": "time to the first token", "per_token": "time per output token"}


class Latencies(BaseModel):
    """One block, with an entry for each request. A request's clock starts when it arrives, not when it is admitted."""

    model_config = ConfigDict(frozen=True)

    seconds: Seconds
    tokens: int
    first_token: list[float] = Field(min_length=1)
    per_token: list[float] = Field(min_length=1)


def throughput(blocks: Sequence[Latencies]) -> Interval:
    """Return the output tokens per second."""
    return _with_interval(blocks, lambda some: sum(each.tokens for each in some) / sum(each.seconds for each in some))


def percentile(blocks: Sequence[Latencies], latency: Latency, percent: int) -> Interval:
    def of(some: Sequence[Latencies]) -> float:
        return float(numpy.percentile([seconds for each in some for seconds in getattr(each, latency)], percent))

    return _with_interval(blocks, of)


@dataclass(frozen=True)
class LatencyMiss:
    """A latency bar that the candidate does not hold."""

    what: str
    bar: float
    head: Interval
    candidate: Interval
    is_clear: bool
    """True if block after block has more than a tenth of its requests over the bar."""


class Replay(BaseModel):
    """The latencies of the target's traffic, sent open-loop to each side."""

    model_config = ConfigDict(frozen=True)

    label: str
    bars: dict[Latency, Seconds]
    """The limit on each latency's 90th percentile."""
    head: list[Latencies] = Field(min_length=2)
    candidate: list[Latencies] = Field(min_length=2)

    def __add__(self, more: "Replay") -> "Replay":
        return self.model_copy(update={"head": self.head + more.head, "candidate": self.candidate + more.candidate})

    def within_bars(self, block: Latencies) -> int:
        pairs = zip(block.first_token, block.per_token, strict=True)
        return sum(first <= self.bars["first_token"] and each <= self.bars["per_token"] for first, each in pairs)

    def goodput(self, blocks: Sequence[Latencies]) -> Interval:
        """Return the requests per second that met both bars."""
        return _with_interval(
            blocks, lambda some: sum(map(self.within_bars, some)) / sum(each.seconds for each in some)
        )

    @property
    def misses(self) -> list[LatencyMiss]:
        found = []
        for latency, bar in self.bars.items():
            head, candidate = map(partial(percentile, latency=latency, percent=90), (self.head, self.candidate))
            if candidate.value > bar:
                late = [fmean(each > bar for each in getattr(block, latency)) for block in self.candidate]
                found.append(
                    LatencyMiss(LATENCIES[latency], bar, head, candidate, t_interval(fmean(late), late).low > 0.1)
                )
        return found


def _with_interval(blocks: Sequence[Latencies], figure: Callable[[Sequence[Latencies]], float]) -> Interval:
    """Return a figure with an interval from the spread between blocks, as requests in a batch are not independent."""
    return t_interval(figure(blocks), [figure([block]) for block in blocks])
