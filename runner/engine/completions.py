"""Sends requests to an OpenAI-compatible server as streamed completions."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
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
    prompt_of: Callable[[list[int]], object] = tokens_as_text,
) -> None:
    """Send each request when it arrives, and report it twice: at its first token and at its end."""
    start, slots = time.perf_counter(), asyncio.Semaphore(at_once or len(requests))

    async def send(index: int, request: Request) -> None:
        await asyncio.sleep(start + request.seconds - time.perf_counter())
        async with slots:
            await _complete(http, {**fields, "prompt": prompt_of(request.prompt)}, index, request, report)

    await asyncio.gather(*(send(index, request) for index, request in enumerate(requests)))


async def _complete(
    http: httpx.AsyncClient, fields: Mapping[str, Any], index: int, request: Request, report: Callable[[Event], None]
) -> None:
    body = {**fields, "max_tokens": request.tokens, "stream": True}
    text, logprobs, has_begun = "", list[float](), False

    def so_far() -> Event:
        tokens = list(map(int, _TOKEN.findall(text)))
        return Event(index, tokens, logprobs if "logprobs" in fields else [0.0] * len(tokens))

    async with http.stream("POST", "/v1/completions", json=body) as response:
        if not response.is_success:
            raise BadAnswer(f"the server answered {response.status_code}: {(await response.aread())[:300]!r}")
        async for line in response.aiter_lines():
            if not line.startswith("data:") or (data := line.removeprefix("data:").strip()) == "[DONE]":
                continue
            if "error" in (chunk := json.loads(data)):
                raise BadAnswer(f"the server failed in the middle of a request: {chunk['error']}")
            for choice in chunk["choices"]:
                text += choice.get("text") or ""
                logprobs += (choice.get("logprobs") or {}).get("token_logprobs") or []
            if not has_begun and (event := so_far()).tokens and event.logits:
                has_begun = True
                report(Event(index, event.tokens[:1], event.logits[:1]))
    if not has_begun:
        raise BadAnswer(f"a request got no {'log-probabilities' if so_far().tokens else 'tokens'}")
    report(so_far())
