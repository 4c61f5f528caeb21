"""Sends requests to an OpenAI-compatible server as streamed completions."""

import asyncio
import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from kernels.traffic import Event, Request

_TOKEN = re.compile(r"<(\d+)>")


class BadAnswer(Exception):
    pass


def tokens_as_text(tokens: Iterable[int]) -> str:
    return " ".join(f"<{token}>" for token in tokens)


def connect(address: int | str) -> httpx.AsyncClient:
    """Make a client for a port or a Unix socket. It has no timeout, because the supervisor keeps the time limit.

    No connection is kept, as a server drops those that it was paused over.
    """
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    socket, port = (address, 80) if isinstance(address, str) else (None, address)
    transport = httpx.AsyncHTTPTransport(uds=socket, limits=limits)
    return httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=None, transport=transport, trust_env=False)


async def serve(
    http: httpx.AsyncClient,
    fields: Mapping[str, Any],
    requests: Sequence[Request],
    report: Callable[[Event], None],
    at_once: int | None = None,
    *,
    takes_id_lists: bool = False,
) -> None:
    """Send each request when it arrives, and report it twice: at its first token and at its end.

    A server that takes lists of token ids gets requests that arrive together in one POST. Sent one by one, they are
    prefilled in a number of steps that is left to chance.
    """
    start, slots = time.perf_counter(), asyncio.Semaphore(at_once or len(requests))
    batches = defaultdict[object, dict[int, Request]](dict)
    for index, request in enumerate(requests):
        batches[(request.seconds, request.tokens) if takes_id_lists and not at_once else index][index] = request

    async def send(batch: dict[int, Request]) -> None:
        first = batch[min(batch)]
        prompt = [each.prompt for each in batch.values()] if takes_id_lists else tokens_as_text(first.prompt)
        await asyncio.sleep(start + first.seconds - time.perf_counter())
        async with slots:
            await _complete(http, {**fields, "prompt": prompt, "max_tokens": first.tokens}, list(batch), report)

    await asyncio.gather(*map(send, batches.values()))


@dataclass
class _Answer:
    index: int
    has_logprobs: bool
    text: str = ""
    logprobs: list[float] = field(default_factory=list)
    has_begun: bool = False
    has_ended: bool = False

    def add(self, choice: Mapping[str, Any], report: Callable[[Event], None]) -> None:
        self.text += choice.get("text") or ""
        self.logprobs += (choice.get("logprobs") or {}).get("token_logprobs") or []
        if not self.has_begun and (event := self._so_far()).tokens and event.logits:
            self.has_begun = True
            report(Event(self.index, event.tokens[:1], event.logits[:1]))
        if choice.get("finish_reason"):
            self.end(report)

    def end(self, report: Callable[[Event], None]) -> None:
        if not self.has_begun:
            raise BadAnswer(f"a request got no {'log-probabilities' if self._so_far().tokens else 'tokens'}")
        if not self.has_ended:
            self.has_ended = True
            report(self._so_far())

    def _so_far(self) -> Event:
        tokens = list(map(int, _TOKEN.findall(self.text)))
        return Event(self.index, tokens, self.logprobs if self.has_logprobs else [0.0] * len(tokens))


async def _complete(
    http: httpx.AsyncClient, body: Mapping[str, Any], indices: Sequence[int], report: Callable[[Event], None]
) -> None:
    answers = [_Answer(index, "logprobs" in body) for index in indices]
    async with http.stream("POST", "/v1/completions", json={**body, "stream": True}) as response:
        if not response.is_success:
            raise BadAnswer(f"the server answered {response.status_code}: {(await response.aread())[:300]!r}")
        async for line in response.aiter_lines():
            if not line.startswith("data:") or (data := line.removeprefix("data:").strip()) == "[DONE]":
                continue
            if "error" in (chunk := json.loads(data)):
                raise BadAnswer(f"the server failed in the middle of a request: {chunk['error']}")
            for choice in chunk["choices"]:
                answers[choice.get("index", 0)].add(choice, report)
    for answer in answers:
        answer.end(report)
