"""The client that sends a block's requests to a server."""

import asyncio
import json

import httpx

from kernels.traffic import Event, Request
from runner.engine import completions


def serve(requests, **options):
    """Answer each prompt with its own first token, over and over. Return the prompts of each POST, and the reports."""
    posts, reports = [], []

    def answer(request):
        body = json.loads(request.content)
        posts.append(body["prompt"])
        choices = [
            {"index": index, "text": f" <{prompt[0]}>", "finish_reason": "length" * (left == 1) or None}
            for left in range(body["max_tokens"], 0, -1)
            for index, prompt in reversed(list(enumerate(body["prompt"])))
        ]
        return httpx.Response(200, text="".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in choices))

    http = httpx.AsyncClient(base_url="http://server", transport=httpx.MockTransport(answer))
    asyncio.run(completions.serve(http, {}, requests, reports.append, takes_id_lists=True, **options))
    return posts, reports


def test_requests_that_arrive_together_share_a_post_and_keep_their_own_answers():
    posts, reports = serve([Request(0, [5], 2), Request(0, [6], 3), Request(0, [7, 1], 2), Request(0.01, [8], 2)])
    assert posts == [[[5], [7, 1]], [[6]], [[8]]]
    for index, tokens in enumerate([[5, 5], [6, 6, 6], [7, 7], [8, 8]]):
        own = [each for each in reports if each.request == index]
        assert own == [Event(index, tokens[:1], [0]), Event(index, tokens, [0] * len(tokens))]


def test_requests_that_wait_for_a_slot_go_one_by_one():
    posts, _ = serve([Request(0, [5], 2), Request(0, [6], 2)], at_once=1)
    assert posts == [[[5]], [[6]]]
